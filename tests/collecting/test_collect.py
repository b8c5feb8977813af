"""Which episodes a data set holds, on tasks whose episodes are known in closed form."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.collecting import native
from mjxshift.evaluation.run import batches
from mjxshift.evaluation.run.programs import BatchPrograms
from mjxshift.policies.policy import ConstantPolicy
from tests.collecting.data_sets import (
    assert_members,
    assert_replays,
    drawn,
    metadata_of,
    record_of,
    seeds_of,
)
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Countdown, Slope, countdown_lengths, idle, scale, shift

PAY = shift("dynamics", "uniform", param="pay", low=1, high=3)


@pytest.fixture(scope="module")
def countdowns(tmp_path_factory):
    out = tmp_path_factory.mktemp("countdowns")
    return mjxshift.collect(Countdown(max_episode_steps=25), idle, 500, [PAY], out=out)


def test_the_data_are_the_first_episodes_that_reach_the_steps(countdowns):
    seeds = seeds_of(countdowns)
    assert seeds == list(range(seeds[0], seeds[0] + len(seeds)))
    lengths = np.minimum(countdown_lengths(seeds[0], len(seeds)), 25)
    assert list(map(len, countdowns)) == list(lengths)
    assert lengths[:-1].sum() < 500 <= lengths.sum() == countdowns.total_steps
    assert_members(countdowns)


def test_an_episode_has_its_final_observation_its_ending_and_its_draws(countdowns):
    endings = set()
    for episode, metadata in zip(countdowns, metadata_of(countdowns), strict=True):
        length, steps = episode.observations[0, 0], np.arange(len(episode) + 1)
        np.testing.assert_array_equal(episode.observations[:, 1], steps)
        endings.add(ending := (episode.terminations[-1], episode.truncations[-1]))
        assert ending == (length <= 25, length >= 25)
        assert set(episode.rewards) == {drawn(metadata, "dynamics/uniform/pay/factor")}
        np.testing.assert_array_equal(episode.infos["success"], steps == 10)
        np.testing.assert_array_equal(episode.infos["cost"], 0.5 * (steps > 20))
    assert endings >= {(True, False), (False, True)}


def test_the_file_keeps_its_episodes_in_order_and_each_array_in_one_piece(countdowns):
    """Otherwise adding an episode takes time for each one before it, and three times the room."""
    with pytest.importorskip("h5py").File(countdowns.storage.data_path / "main_data.hdf5") as file:
        assert list(file) == [f"episode_{n}" for n in range(len(countdowns))]
        assert file["episode_0/rewards"].chunks is None


def test_a_seed_begins_its_episode_in_the_recovered_environment(countdowns):
    assert_replays(countdowns)
    assert countdowns.recover_environment(eval_env=True).spec.kwargs.get("shifts") is None


@pytest.mark.slow
def test_the_data_depend_on_the_seed_and_not_on_the_cores_or_the_batch(tmp_path, monkeypatch):
    def collect(name, seed):
        dataset = mjxshift.collect(Countdown, "random", 1500, [PAY], out=tmp_path / name, seed=seed)
        return seeds_of(dataset), np.concatenate([episode.rewards for episode in dataset])

    one, other = collect("one", 0), collect("other", 1)
    monkeypatch.setattr(batches, "available_cores", lambda: 3)
    monkeypatch.setattr(native, "_lanes", lambda *_: 5)
    again = collect("again", 0)
    assert again[0] == one[0] and not set(one[0]) & set(other[0])
    np.testing.assert_array_equal(again[1], one[1])


@pytest.mark.slow
@pytest.mark.parametrize("longest", [4, 400])
def test_little_more_is_simulated_than_is_kept(tmp_path, monkeypatch, longest):
    simulated, joined = [], native._RecordingPrograms._joined
    monkeypatch.setattr(
        native._RecordingPrograms,
        "_joined",
        lambda self, row: simulated.append(row["length"]) or joined(self, row),
    )
    steps = 100 * longest
    mjxshift.collect(Countdown(longest=longest), idle, steps, out=tmp_path)
    assert steps <= sum(simulated) < 1.25 * steps


@pytest.mark.slow
def test_a_mix_shares_the_steps_and_one_program(tmp_path, monkeypatch):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Chosen(Countdown):
        def step(self, scene, action, physics):
            return scene, mjxshift.Outcome(action[0], scene.t + 1 >= action[0])

    lowered, calls = BatchPrograms._lowered, []
    monkeypatch.setattr(BatchPrograms, "_lowered", lambda *a: calls.append(1) or lowered(*a))
    with pytest.warns(UserWarning, match="not be able to recover.*cannot import"):
        dataset = mjxshift.collect(Chosen, [[3.0], [20.0], [7.0]], 300, out=tmp_path)
    players = np.array([one["policy"] for one in metadata_of(dataset)])
    lengths = np.array(list(map(len, dataset)))
    np.testing.assert_array_equal(lengths, np.array([3, 20, 7])[players])
    assert list(np.bincount(players, lengths)) == [102, 100, 98]
    assert [one["steps"] for one in record_of(dataset)["policies"]] == [102, 100, 98]
    assert len(calls) == 1 and len(set(seeds_of(dataset))) == len(dataset)
    assert dataset.env_spec is None


@pytest.mark.slow
def test_a_folder_of_checkpoints_stands_for_all_of_them_in_order(tmp_path):
    kept = tmp_path / "run" / "checkpoints"
    for steps in (900, 1000, 80):
        policy = ConstantPolicy(jnp.array([steps / 100]))
        mjxshift.save_policy(policy, kept / str(steps) / "policy.safetensors")
    dataset = mjxshift.collect(Slope, [kept, "random"], 4, out=tmp_path / "data")
    np.testing.assert_allclose([one.actions[0, 0] for one in dataset][:3], [0.8, 9, 10])
    names = [one["name"] for one in record_of(dataset)["policies"]]
    assert names == [*(str(kept / name) for name in ("80", "900", "1000")), "random"]


@pytest.mark.slow
def test_diverged_episodes_are_left_out_and_counted(tmp_path):
    with pytest.warns(UserWarning, match=r"\d+ of \d+ episodes diverged"):
        dataset = mjxshift.collect(Countdown, idle, 400, [scale("poison", 2)], out=tmp_path)
    seeds = np.array(seeds_of(dataset))
    first = seeds[-1] + 1 - len(seeds) - record_of(dataset)["diverged"]
    lengths = countdown_lengths(first, seeds[-1] + 1 - first)
    np.testing.assert_array_equal(seeds, first + np.flatnonzero(lengths % 2))
    assert dataset.total_steps >= 400 and "diverged" in dataset.storage.metadata["description"]
    assert all(np.isfinite(episode.observations).all() for episode in dataset)


@pytest.mark.slow
def test_a_return_beyond_belief_counts_as_diverged(tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Spiky(Slope):
        def step(self, scene, action, physics):
            return scene, mjxshift.Outcome(jnp.where(scene.data["luck"] > 20, 1e8, 1.0))

    with pytest.warns(UserWarning):
        dataset = mjxshift.collect(Spiky, idle, 200, out=tmp_path)
    assert record_of(dataset)["diverged"] > 0
    assert {episode.rewards[0] for episode in dataset} == {1}


@pytest.mark.slow
@pytest.mark.parametrize("task", [Countdown, "gymnasium:Pendulum-v1"])
def test_a_policy_that_always_diverges_is_an_error_although_actions_are_clipped(tmp_path, task):
    with pytest.raises(mjxshift.UsageError, match="in a row have diverged"):
        mjxshift.collect(task, lambda obs: jnp.full(1, jnp.inf), 50, out=tmp_path, noise=0.1)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_action_is_the_noisy_clipped_one_before_its_shifts(tmp_path):
    biased = [shift("action", "shift", shift=-7.0)]
    dataset = mjxshift.collect(Countdown, [99.0], 3000, biased, out=tmp_path, noise=2)
    actions = np.concatenate([episode.actions[:, 0] for episode in dataset])
    rewards = np.concatenate([episode.rewards for episode in dataset])
    np.testing.assert_allclose(rewards, 1 + actions - 7, atol=1e-4)
    # The bound lies half a deviation above the mean. Each tolerance is four standard errors.
    assert actions.max() == 100 and abs(np.mean(actions == 100) - 0.3085) < 0.034
    assert abs(np.mean(actions < 97) - 0.1587) < 0.027


@pytest.mark.slow
def test_a_recurrent_stochastic_policy_acts_as_in_a_rollout(tmp_path):
    def act(obs, total, key):
        total += jax.random.uniform(key, (1,))
        return total, total

    policy = mjxshift.with_memory(act, jnp.zeros(1), key=True)
    dataset = mjxshift.collect(Countdown, policy, 600, out=tmp_path)
    key = jax.random.key(seeds_of(dataset)[-1])
    steps = mjxshift.rollout(mjxshift.load(Countdown), policy, key, 30)
    np.testing.assert_allclose(dataset[-1].actions, steps.action[steps.valid], rtol=1e-6)


@pytest.mark.slow
def test_an_agent_that_keeps_its_own_state_plays_one_episode_at_a_time(tmp_path):
    class Counter:
        def reset(self):
            self.calls = 0

        def predict(self, obs, deterministic):
            self.calls += 1
            return np.array([self.calls], float)

    for episode in mjxshift.collect(Countdown, Counter(), 100, out=tmp_path):
        np.testing.assert_array_equal(episode.actions[:, 0], 1 + np.arange(len(episode)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "1 or more"),
        ({"steps": "many"}, "'steps' must be"),
        ({"seed": -1}, "A seed is"),
        ({"noise": -0.1}, "cannot be negative"),
        ({"policy": []}, "is empty"),
        ({"policy": ["random", [1.0, 2.0]]}, "list: The policy returns the shape"),
        ({"shifts": [shift("observation", "adversarial", eps=0.1)]}, "no gradients"),
        ({"transforms": [mjxshift.AutoReset]}, "Leave out AutoReset"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.collect(Slope, **{"policy": "random", "steps": 5} | arguments, out=tmp_path / "a")
    assert not list(tmp_path.iterdir())
