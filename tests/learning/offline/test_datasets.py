"""Every form of a data set gives the same transitions, and a faulty one names its fault."""

import json
import shutil
import warnings

import gymnasium
import jax
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from mjxshift.cli import main
from mjxshift.learning.networks.moments import Moments
from tests.learning.offline.logs import joined, putt, putts, reader
from tests.learning.toys import GAIN, Aim

EPISODES = putts(6)
ARRAYS = joined(EPISODES)


def without(arrays, *names):
    return {name: array for name, array in arrays.items() if name not in names}


def changed(name, place, value):
    array = np.array(ARRAYS[name], float)
    array[place] = value
    return ARRAYS | {name: array}


def batch_of(learner):
    rows = np.arange(len(learner.read_only))
    batch = jax.device_get(jax.jit(learner.batch)(rows, Moments(0.0, 100.0, 1.0)))
    return batch._replace(obs=10 * batch.obs, next_obs=10 * batch.next_obs)


def test_episodes_arrays_and_an_npz_file_give_one_table(tmp_path):
    np.savez(tmp_path / "log.npz", **ARRAYS)
    d4rl = without(ARRAYS, "terminations") | {"terminals": ARRAYS["terminations"], "infos/x": "?"}
    columns = {name: np.reshape(array, (12, -1)).tolist() for name, array in ARRAYS.items()}
    forms = EPISODES, ARRAYS, np.load(tmp_path / "log.npz"), d4rl, columns
    facts = [reader(form).dataset_facts for form in forms]
    assert len({one["digest"] for one in facts}) == 1
    assert facts[0]["mean_return"] == pytest.approx(ARRAYS["rewards"].sum() / 6)
    assert reader(changed("rewards", 3, 0.5)).dataset_facts["digest"] != facts[0]["digest"]


def test_a_look_ahead_stops_at_the_end_of_an_episode_and_only_a_termination_ends_the_value():
    def episode(first, rewards, terminated):
        steps = len(rewards)
        obs = np.repeat(first + np.arange(steps + 1.0), 3).reshape(-1, 3)
        ends = np.arange(steps) == steps - 1
        flags = {"terminations": ends & terminated, "truncations": ends & (not terminated)}
        return {"observations": obs, "actions": np.full(steps, 3), "rewards": rewards} | flags

    episodes = [episode(0, [1, 2, 4], False), episode(10, [8, 16], True), episode(20, [3], False)]
    size = np.sqrt(np.mean(np.square([1, 2, 4, 8, 16, 3])))
    batch = batch_of(reader(episodes, n_step=2, gamma=0.5))
    np.testing.assert_allclose(batch.reward * size, [2, 4, 4, 16, 16, 3], rtol=1e-6)
    np.testing.assert_allclose(batch.next_obs[:, 0], [2, 3, 3, 12, 12, 21], rtol=1e-5)
    np.testing.assert_array_equal(batch.discount, [0.25, 0.25, 0.5, 0, 0, 0.5])
    np.testing.assert_array_equal(batch.action, 0.5)

    shuffled = {name: array[::-1] for name, array in joined(episodes).items()}
    batch = batch_of(reader(shuffled, n_step=2, gamma=0.5))
    np.testing.assert_allclose(batch.reward * size, [3, 16, 8, 4, 2, 1], rtol=1e-6)

    # What a truncated step has led to is not in such a log, so that step is left out.
    batch = batch_of(reader(without(joined(episodes), "next_observations"), n_step=1, gamma=0.5))
    np.testing.assert_allclose(batch.obs[:, 0], [0, 1, 10, 11], atol=1e-5)
    np.testing.assert_allclose(batch.next_obs[:3, 0], [1, 2, 11], rtol=1e-5)
    np.testing.assert_array_equal(batch.discount, [0.5, 0.5, 0.5, 0])

    # With one more observation, the last step has its next.
    log = without(joined(episodes), "next_observations")
    log["observations"] = np.vstack([log["observations"], [21] * 3])
    batch = batch_of(reader(log, n_step=3))
    np.testing.assert_allclose(batch.obs[:, 0], [0, 1, 10, 11, 20], atol=1e-5)
    np.testing.assert_allclose(batch.next_obs[[0, 1, 4], 0], [2, 2, 21], rtol=1e-5)


def test_a_dict_is_read_by_its_names_and_a_log_may_hold_just_the_entry():
    goals = ARRAYS["observations"][:, :2]
    bare = {"observations": goals, "next_observations": goals, "actions": np.zeros((12, 2))}
    named = {"goal": goals, "a clock": np.ones(12)}
    logs = ARRAYS | bare, ARRAYS | bare | {"observations": named, "next_observations": named}
    assert len({reader(log, Aim).dataset_facts["digest"] for log in logs}) == 1
    with pytest.raises(UsageError, match=r"lack the task's entries \['goal'\]"):
        reader(ARRAYS | bare | {"observations": {"aim": goals}}, Aim)


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (changed("observations", (4, 1), np.nan), "observations hold NaN, first at step 4"),
        (changed("next_observations", (11, 0), np.nan), "next observations hold NaN"),
        (changed("actions", 2, np.nan), "actions hold NaN, first at step 2"),
        (changed("rewards", 7, 1e300), "rewards hold an infinite number"),
        (changed("terminations", 0, np.nan), "terminations hold NaN"),
        ([*EPISODES, EPISODES[0] | {"rewards": [0, np.nan]}], "step 1 of episode 6"),
        (ARRAYS | {"actions": ARRAYS["actions"][:9]}, "'actions' is cut short: it has 9 rows"),
        (ARRAYS | {"rewards": ARRAYS["rewards"][:9]}, "'rewards' is cut short"),
        ([EPISODES[0] | {"observations": np.zeros((2, 3))}], "episode 0: 'observations' is cut"),
        (ARRAYS | {"actions": np.zeros((12, 2))}, r"actions have the shape \(2,\), and the task's"),
        (ARRAYS | {"observations": np.zeros((12, 4))}, r"observations have the shape \(4,\)"),
        (ARRAYS | {"observations": {"a": np.zeros((12, 3))}}, "are a dict of"),
        (ARRAYS | {"rewards": ["one"] * 12}, "'rewards' is not an array of numbers"),
        (without(ARRAYS, "terminations"), "has no 'terminations'"),
        (without(ARRAYS, "next_observations", "truncations"), "has no 'truncations'"),
        ({name: array[:0] for name, array in ARRAYS.items()}, "holds no steps"),
        ([], "holds no steps"),
        (["one-v0", "two-v0"], "list all their episodes"),
        (np.zeros((12, 3)), "a dict of arrays"),
        (None, "learns from a data set. Give"),
    ],
)
def test_a_faulty_log_is_refused_with_its_cause(dataset, words):
    with pytest.raises(UsageError, match=words):
        reader(dataset)


def test_actions_that_were_logged_before_their_clipping_are_clipped_with_a_warning():
    with pytest.warns(UserWarning, match="beyond the task's bounds in 1 of 12 steps"):
        assert batch_of(reader(changed("actions", 0, 9))).action[0] == 1


@pytest.mark.parametrize(
    ("task", "algo", "options", "words"),
    [
        (Aim, "iql", {"shifts": GAIN}, "collect --shifts"),
        (Aim, "iql", {"start": {"goal": [0, 0]}}, "cannot act"),
        (putt, "iql", {"ramp": 0.5}, "'ramp' cannot act"),
        (putt, "rorl", {"recurrent": "gru"}, "'recurrent' cannot act"),
        (putt, "td3_bc", {"trials": 2}, "eval_every"),
        (putt, "ppo", {}, "is for the algorithms iql"),
        ("CartPole-v1", "iql", {}, "needs continuous actions"),
    ],
)
def test_what_cannot_act_on_a_data_set_is_refused(task, algo, options, words):
    with pytest.raises(UsageError, match=words):
        mjxshift.train(task, algo, dataset=ARRAYS, **options)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Minari's own collector around Gymnasium's Pendulum. Its last episode is unfinished."""
    minari, root = pytest.importorskip("minari"), tmp_path_factory.mktemp("minari")
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setenv("MINARI_DATASETS_PATH", str(root))
        env = minari.DataCollector(gymnasium.make("Pendulum-v1", max_episode_steps=20))
        env.action_space.seed(0)
        rewards = []
        for step in range(50):
            if step % 20 == 0:
                env.reset(seed=step)
            rewards.append(env.step(env.action_space.sample())[1])
        dataset = env.create_dataset("lab/swing-v0")
        yield dataset, root / "lab/swing-v0", rewards


def test_minaris_own_data_set_is_found_by_its_id_its_folder_or_itself(stock):
    dataset, folder, rewards = stock
    card = {"env_id": "Pendulum-v1", "dataset": "lab/swing-v0"}
    forms = "lab/swing-v0", folder, folder / "data", folder / "data/main_data.hdf5", dataset
    with warnings.catch_warnings(action="error"):
        facts = [reader(form, "Pendulum-v1").dataset_facts for form in forms]
        facts.append(reader(None, card).dataset_facts)
    assert all(one == facts[0] for one in facts)
    assert (facts[0]["id"], facts[0]["steps"], facts[0]["episodes"]) == ("lab/swing-v0", 50, 3)
    assert facts[0]["mean_return"] == pytest.approx(sum(rewards) / 3)
    whole = dataset.filter_episodes(lambda episode: len(episode) == 20)
    for form in (whole, list(whole)):
        assert reader(form, "Pendulum-v1").dataset_facts["steps"] == 40


def test_the_wrappers_and_the_arguments_of_a_foreign_environment_are_warned_of(stock):
    minari = pytest.importorskip("minari")
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1", g=2.0))
    env = minari.DataCollector(gymnasium.wrappers.RecordEpisodeStatistics(env))
    env.reset(seed=0)
    env.step(np.float32([0]))
    with warnings.catch_warnings(action="ignore"):
        dataset = env.create_dataset("lab/moon-v0")
    with pytest.warns(UserWarning) as said:
        reader(dataset, "Pendulum-v1")
    first, second = (str(one.message) for one in said)
    assert "recorded with g=2.0, and" in first and "through NormalizeObservation, so" in second


@pytest.mark.slow
def test_combined_data_keeps_its_transforms_and_a_samplers_shifts_count_as_unknown(stock):
    minari, given = pytest.importorskip("minari"), {"transforms": ["RescaleAction()"]}
    parts = [
        mjxshift.collect("Pendulum-v1", "random", 1, out=stock[1].with_name(name), **given)
        for name in ("one-v0", "two-v0")
    ]
    combined = minari.combine_datasets(parts, "lab/both-v0")
    with warnings.catch_warnings(action="error"):
        assert reader(combined, "Pendulum-v1", **given).dataset_facts["episodes"] == 2
    assert reader(parts[0], "Pendulum-v1", **given).dataset_facts["shifts"] == []
    sampler = mjxshift.TaskSampler(Aim, [{"goal": [0, 0]}])
    with warnings.catch_warnings(action="ignore"):
        sampled = mjxshift.collect(sampler, "random", 1, out=stock[1].with_name("three-v0"))
    assert "shifts" not in reader(sampled, Aim).dataset_facts


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def noting(**entries):
    def edit(data):
        path = data / "metadata.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | entries))

    return edit


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: cut_in_half(data / "main_data.hdf5"), "cut short"),
        (lambda data: cut_in_half(data / "metadata.json"), "cut short"),
        (lambda data: (data / "main_data.hdf5").unlink(), "cut short"),
        (noting(total_episodes=4, total_steps=70), "episode_3"),
        (noting(total_episodes=2), "lists 50 steps, and holds 40"),
        (noting(total_steps=10**10), "the limit is 16"),
        (noting(mjxshift={"version": 2}), "upgrade mjxshift"),
        (noting(mjxshift={"transforms": ["ClipAction()"]}), "(--transform): ClipAction()"),
        (noting(mjxshift={"transforms": ["ObserveDraws()"]}), "the value without a shift"),
        (lambda data: data.rename(data.with_name("data.partial")), "recording was cut short"),
        (shutil.rmtree, "no finished Minari data set"),
        (lambda data: shutil.rmtree(data.parent), "no such folder"),
    ],
)
def test_a_damaged_folder_ends_in_one_message_and_no_run(damage, words, stock, tmp_path, capsys):
    folder, out = shutil.copytree(stock[1], tmp_path / "copy"), tmp_path / "run"
    damage(folder / "data")
    with pytest.raises(SystemExit, match="2"):
        main(["train", "Pendulum-v1", "--dataset", str(folder), "--out", str(out)])
    assert words in " ".join(capsys.readouterr().err.split()) and not out.exists()


def test_a_data_set_of_another_task_is_refused_or_else_warned_of(stock):
    def other(bound):
        class Rocker(gymnasium.Env):
            observation_space = gymnasium.spaces.Box(-9, 9, (3,))
            action_space = gymnasium.spaces.Box(-bound, bound, (1,))

        return lambda: gymnasium.wrappers.TimeLimit(Rocker(), 5)

    with pytest.warns(UserWarning, match="was recorded on Pendulum-v1, not on"):
        reader(stock[1], other(2))
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(UsageError, match=r"actions are in Box\(-2.0, 2.0"):
            reader(stock[1], other(1))
        with pytest.raises(UsageError, match=r"shape \(3,\), and the task's \(2,\)"):
            reader(stock[1], "MountainCarContinuous-v0")
    with pytest.warns(UserWarning, match="Transforms are not applied"):
        reader(stock[1], "Pendulum-v1", transforms=["ClipAction()"])
