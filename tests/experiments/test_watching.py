"""What watches a training run."""

import csv
import json

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import mjxshift
from mjxshift.cli import main
from mjxshift.core.recipe import Recipe
from mjxshift.envs.spec import TaskSpec
from mjxshift.evaluation.run.programs import BatchPrograms
from mjxshift.experiments.watching import Watching
from mjxshift.learning import run_folder, train as training
from tests.learning.drift import Drift, DriftingFunction
from tests.learning.toys import GAIN, SMALL, Aim, hosted_slider
from tests.toys import shift

FILES = ["config.json", "learning_curve.png", "policy.safetensors", "progress.csv"]
STEPS = 128 * 10
HALF = {"name": "=half", "shifts": [shift("dynamics", "scale", param="gain", factor=0.5)]}
GRID = {"episodes": 6, "grid": [{"name": "nominal"}, HALF]}
ALL = {"tensorboard": True, "eval_grid": GRID, "eval_every": 500, "keep_every": 384}


@pytest.fixture(autouse=True, scope="module")
def no_curve():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_folder, "_curve", lambda *_: b"")
        yield


@pytest.fixture(scope="module")
def watch():
    job = training.Training(TaskSpec.read(Aim, shifts=GAIN), None, Drift, STEPS, 3, {})

    def finish(out=None, overwrite=False, **options):
        return job.finish(out, overwrite, watchers=Watching(**options).watchers(job, out))

    return finish


@pytest.fixture(scope="module")
def whole(watch, tmp_path_factory):
    """A run that is watched in every way, and what its callback was given."""
    seen = {}

    def note(now):
        seen[now.steps] = now.row, now.policy, now.evaluations

    return watch(tmp_path_factory.mktemp("whole"), callback=note, **ALL), seen


@pytest.fixture
def traces(monkeypatch):
    lowered, calls = BatchPrograms._lowered, []
    monkeypatch.setattr(BatchPrograms, "_lowered", lambda *a: calls.append(1) or lowered(*a))
    return calls


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "tfevents" not in path.name)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def points(folder):
    """Every point of every file, by TensorBoard's own reader, which here drops none."""
    found = {}
    for path in sorted((folder / "tensorboard").iterdir()):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def at(steps, act):
    return lambda now: act(now) if now.steps == steps else None


def assert_same(one, other):
    jax.tree.map(np.testing.assert_array_equal, one, other)


def test_watching_changes_no_number_and_no_file(watch, whole, tmp_path):
    assert watch(tmp_path).evaluations == {}
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES
    assert contents(tmp_path).items() <= contents(whole[0].folder).items()


def test_the_callback_gets_each_row_and_the_policies_that_are_kept(whole):
    run, seen = whole
    assert [row["gap"] for row, *_ in seen.values()] == list(run.progress["gap"])
    kept = {int(path.name): path for path in (run.folder / "checkpoints").iterdir()}
    assert sorted(kept) == [384, 768, 1152, STEPS]
    for steps, folder in kept.items():
        assert_same(mjxshift.load_policy(folder / "policy.safetensors"), seen[steps][1])
    assert not np.array_equal(seen[384][1].weights[0], run.policy.weights[0])
    assert [steps for steps, (*_, rows) in seen.items() if rows] == [512, 1024, STEPS]


def test_an_evaluation_is_that_of_the_policy_of_its_step(whole):
    run, seen = whole
    rows = table(run.folder / "evaluations.csv")
    assert [(row["condition"], row["nominal"], row["score"]) for row in rows] == [
        ("nominal", "1", ""),
        ("'=half", "0", ""),
    ] * 3
    draw = jax.jit(lambda seed: jax.random.uniform(jax.random.key(seed), (2,), minval=-1))
    goals = np.array([draw(10000 + episode) for episode in range(6)])
    for number, (row, gain) in enumerate(zip(rows, [1, 0.5] * 3, strict=True)):
        actions = np.clip(goals @ np.asarray(seen[int(row["steps"])][1].weights[0]), -1, [1, 2])
        returns = -4 * np.square(gain * actions - goals).sum(1)
        assert float(row["mean_return"]) == pytest.approx(returns.mean(), 1e-5)
        assert run.evaluations["std_return"][number] == pytest.approx(returns.std(), 1e-4)


def test_tensorboard_has_every_column(whole):
    run, found = whole[0], points(whole[0].folder)
    for name in run.progress.keys() - {"steps"}:
        expected = np.stack([run.progress["steps"], run.progress[name]], 1)
        np.testing.assert_allclose(found[f"train/{name}"], expected, 1e-6)
    expected = np.stack([run.evaluations[name][1::2] for name in ("steps", "mean_return")], 1)
    np.testing.assert_allclose(found["eval_mean_return/=half"], expected, 1e-6)
    assert "eval_score/nominal" not in found


def kill(watch, folder, monkeypatch, **options):
    """Leaves a run that has lost its steps from 640 to 1,152."""
    save = run_folder.RunFolder.save

    def save_some(folder, state, rows):
        if len(rows) == 9:
            raise KeyboardInterrupt
        if len(rows) <= 5:
            save(folder, state, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(training, "_CHECKPOINT_SHARE", np.inf)
        patch.setattr(run_folder.RunFolder, "save", save_some)
        watch(folder, **options)


@pytest.mark.slow
def test_a_resumed_run_ends_as_a_whole_one_and_traces_its_grid_once(
    watch, whole, tmp_path, monkeypatch, traces
):
    kill(watch, tmp_path, monkeypatch, **ALL)
    steps = []
    traces.clear()
    run = watch(tmp_path, callback=lambda now: steps.append(now.steps), **ALL)
    assert steps == [768, 896, 1024, 1152, STEPS] and len(traces) == 1
    assert contents(tmp_path) == contents(whole[0].folder)
    assert points(tmp_path) == points(whole[0].folder)
    assert_same(run.evaluations, whole[0].evaluations)


@pytest.mark.slow
def test_nothing_of_the_lost_steps_outlives_a_resume_with_other_options(
    watch, tmp_path, monkeypatch
):
    kill(watch, tmp_path, monkeypatch, **ALL)
    watch(tmp_path, callback=at(768, lambda now: now.stop()))
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["384"]
    assert {row["steps"] for row in table(tmp_path / "evaluations.csv")} == {"512"}
    found = points(tmp_path)
    assert [step for step, _ in found["train/gap"]] == list(range(128, 769, 128))
    assert [step for step, _ in found["eval_mean_return/nominal"]] == [512]

    kill(watch, tmp_path / "other", monkeypatch, **ALL)
    with pytest.warns(UserWarning, match="Up to step 512 this run was evaluated on another grid"):
        run = watch(tmp_path / "other", **ALL, eval_episodes=3)
    assert list(run.evaluations["episodes"]) == [6, 6, 3, 3, 3, 3]


@pytest.mark.slow
def test_a_stopped_run_is_a_finished_one_that_says_where_it_ended(watch, whole, tmp_path):
    run = watch(tmp_path, callback=at(640, lambda now: now.stop()), **ALL)
    assert_same(mjxshift.load_policy(tmp_path / "policy.safetensors"), whole[1][640][1])
    assert json.loads((tmp_path / "config.json").read_text())["stopped_at"] == 640
    assert run.progress["steps"][-1] == run.evaluations["steps"][-1] == 640
    assert points(tmp_path)["eval_mean_return/nominal"][-1][0] == 640
    assert (tmp_path / "checkpoints/640/state.safetensors").exists()
    assert not (tmp_path / run_folder.CHECKPOINT).exists()


@pytest.mark.parametrize("steps", [640, STEPS])
def test_an_exception_in_the_callback_loses_nothing(watch, whole, tmp_path, steps):
    with pytest.raises(ZeroDivisionError) as raised:
        watch(tmp_path, callback=at(steps, lambda now: 1 / 0))
    assert_same(raised.value.training_run.policy, whole[1][steps][1])
    later = []
    watch(tmp_path, callback=later.append)
    assert [now.steps for now in later] == list(range(steps + 128, STEPS + 1, 128))
    assert contents(tmp_path).items() <= contents(whole[0].folder).items()
    for now in later:
        with pytest.raises(mjxshift.UsageError, match="inside the callback"):
            _ = now.policy


def test_overwriting_removes_an_older_runs_files_and_none_of_the_users(watch, tmp_path):
    (tmp_path / "evaluations.csv").write_text("mine")
    with pytest.raises(mjxshift.UsageError, match=r"evaluations\.csv exists"):
        watch(tmp_path, eval_grid=GRID)
    watch(tmp_path, tensorboard=True, keep_every=640)
    assert (tmp_path / "evaluations.csv").read_text() == "mine"
    (tmp_path / "checkpoints/640/notes.txt").touch()
    watch(tmp_path, overwrite=True)
    left = sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*"))
    assert left == ["checkpoints", "checkpoints/640", "checkpoints/640/notes.txt", *FILES]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tensorboard": True}, "give one as `out`"),
        ({"keep_every": 10}, "give one as `out`"),
        ({"eval_every": 0}, "must be at least 1"),
        ({"eval_every": 0.5}, "must be a whole number"),
        ({"eval_episodes": 3}, "needs something to evaluate"),
        ({"eval_grid": "absent.yaml"}, "Cannot read absent.yaml"),
        ({"eval_grid": {"grid": [{"name": "x", "shifts": [{"target": "gain"}]}]}}, "mode"),
        ({"callback": lambda: None}, "a function of one argument"),
        ({"callback": "absent:function"}, "Cannot import"),
    ],
)
def test_a_mistake_is_refused_before_the_training(watch, monkeypatch, options, message):
    monkeypatch.setattr(training.Training, "_advance", None)
    with pytest.raises(mjxshift.UsageError, match=message):
        watch(**options)


@pytest.mark.slow
def test_an_attack_aims_at_the_policy_of_its_step_with_one_trace(traces):
    attack = {"name": "attack", "shifts": [shift("observation", "adversarial", eps=0.3, steps=2)]}
    grid = {"episodes": 4, "grid": [attack]}
    run = mjxshift.train(Aim, DriftingFunction, steps=256, eval_grid=grid, eval_every=1)
    assert len(traces) == 1
    expected = mjxshift.evaluate(Aim, run.policy, grid)["attack"].returns.mean()
    assert run.evaluations["mean_return"][-1] == pytest.approx(expected, 1e-6)


@pytest.mark.slow
def test_a_hosted_search_is_watched_and_warm_started(tmp_path):
    def search(**options):
        return mjxshift.train(task, "cmaes", (), 64, draws=2, **options)

    box = mjxshift.BlackBox(mjxshift.RawInterfaceWrapper, "ProMP", basis_kwargs={"num_basis": 2})
    task = Recipe(hosted_slider, (box,))
    options = ALL | {"eval_grid": {"episodes": 1, "grid": [{"name": "nominal"}]}, "eval_every": 32}
    run = search(out=tmp_path, **options)
    assert_same(run.policy, search().policy)
    result = mjxshift.evaluate(task, tmp_path / "checkpoints/64", options["eval_grid"])
    assert run.evaluations["mean_return"][1] == result["nominal"].returns[0]
    again = search(warm_start=tmp_path, initial_std=1e-6)
    np.testing.assert_allclose(again.policy.action, run.policy.action, atol=1e-3)


def stop_at_once(now):
    now.stop()


@pytest.mark.slow
def test_the_command_watches_a_run_whose_checkpoints_compare_opens(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.yaml").write_text("grid: [{name: nominal}]")
    small = " ".join(f"--set {name}={value}" for name, value in SMALL.items())
    watched = "--tensorboard --keep-every 1,024 --eval-grid g.yaml --eval-every 1e3"
    stopped = f"--warm-start a/checkpoints/1024 --callback {__name__}:stop_at_once"
    for command in (
        f"train CartPole-v1 --steps 2048 {small} --out a {watched} --eval-episodes 4",
        f"train CartPole-v1 --steps 2048 {small} --out b {stopped}",
        "compare one=a/checkpoints/1024 two=a --grid g.yaml --episodes 4",
    ):
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        assert ended.value.code == 0
    printed = capsys.readouterr().out
    assert "Also there: evaluations.csv, checkpoints/, tensorboard/" in printed
    assert "stopped after 128 of 2,048 steps" in printed
    assert [row["steps"] for row in table(tmp_path / "a/evaluations.csv")] == ["1024", "2048"]
