"""The folder of a data set, and what Minari makes of it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import mjxshift
from mjxshift.cli import main
from mjxshift.collecting.environment import NotStorableError, env_spec_of, stored_shifts
from mjxshift.collecting.folder import new_data_folder
from mjxshift.envs.spec import TaskSpec
from tests.collecting.data_sets import assert_replays, minari, record_of
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Countdown, Slope, idle, scale, shift

ROOT = Path(__file__).parents[2]


def python(code, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def fill(folder, version):
    folder.mkdir()
    (folder / "metadata.json").write_text(json.dumps({"minari_version": version}))


def test_old_data_stay_until_the_new_are_complete(tmp_path):
    fill(tmp_path / "data", "old")
    with pytest.raises(mjxshift.UsageError, match="--overwrite"):
        mjxshift.collect(Slope, idle, 1, out=tmp_path)
    with pytest.raises(KeyboardInterrupt), new_data_folder(tmp_path, True) as partial:
        fill(partial, "new")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == ["data"]
    with new_data_folder(tmp_path, True) as partial:
        fill(partial, "new")
        assert "old" in (tmp_path / "data/metadata.json").read_text()
    assert os.listdir(tmp_path) == ["data"]
    assert "new" in (tmp_path / "data/metadata.json").read_text()


@pytest.mark.parametrize("name", ["data/notes.txt", "data/metadata.json", "data.partial/notes.txt"])
def test_what_is_no_data_set_is_never_replaced(tmp_path, name):
    fill((tmp_path / name).parent, "old")
    (tmp_path / name).write_text("{}")
    with pytest.raises(mjxshift.UsageError, match="is not"):
        mjxshift.collect(Slope, idle, 1, out=tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(mjxshift.UsageError, match="needs the extra 'offline'"):
        mjxshift.collect(Slope, idle, 1, out=tmp_path)


class Steep(Slope):
    def __init__(self, grade=1):
        super().__init__()
        object.__setattr__(self, "grade", grade)


@pytest.mark.parametrize(
    ("task", "more", "message"),
    [
        (gymnasium.make("CartPole-v1"), {}, "ready-made"),
        (Steep(3), {}, "other arguments than its fields"),
        (lambda: Slope(), {}, "cannot import"),
        (Slope, {"transforms": [mjxshift.MapObservation(abs)]}, "a transform is your"),
        (Slope, {"shifts": [shift("observation", "adversarial", actor=idle)]}, "holds a function"),
    ],
)
def test_an_environment_that_holds_code_gets_no_spec(task, more, message):
    with pytest.raises(NotStorableError, match=message):
        env_spec_of(TaskSpec.read(task, **more), "analytic")


def test_the_shifts_that_run_are_those_that_come_back_from_the_file():
    stored = stored_shifts([scale("body_mass", 2, index=("foot", "leg"))])
    assert list(stored) == json.loads(json.dumps(stored))


@pytest.mark.slow
def test_a_card_is_recovered_without_its_file(tmp_path):
    card = tmp_path / "card.yaml"
    card.write_text("{env_id: Pendulum-v1, max_episode_steps: 7, score: {min: -9, max: -1}}")
    dataset = mjxshift.collect(card, "random", 10, out=tmp_path / "my data (1)")
    card.unlink()
    assert list(map(len, dataset)) == [7, 7] and dataset.spec.dataset_name == "my-data-1-"
    assert_replays(dataset, atol=1e-5)
    assert minari.get_normalized_score(dataset, -3) == 0.75


@pytest.mark.slow
def test_the_command_writes_what_a_process_with_only_minari_recovers(tmp_path, capsys):
    arms = {"calm": [], "rich": [scale("pay", 4)]}
    (tmp_path / "arms.json").write_text(json.dumps(arms))
    flags = "--policy tests.toys:idle --policy random --steps 1e2 --task-arg longest=5 --arm rich"
    places = ["--shifts", str(tmp_path / "arms.json"), "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="0"):
        main(["collect", "tests.toys:Countdown", *flags.split(), *places])
    assert "random: " in capsys.readouterr().out
    record = record_of(minari.MinariDataset(tmp_path / "data"))
    assert (record["version"], record["task"]) == (1, "tests.toys:Countdown")
    assert (record["task_args"], record["shifts"]) == ({"longest": 5}, arms["rich"])
    code = """
import minari
dataset = minari.MinariDataset("data")
for env in dataset.recover_environment(), dataset.recover_environment(eval_env=True):
    obs, _ = env.reset(seed=next(dataset.storage.get_episode_metadata([0]))["seed"])
    print((obs == dataset[0].observations[0]).all(), env.step([0])[1])
"""
    ended = python(code, tmp_path)
    assert ended.stdout.split() == ["True", "4.0", "True", "1.0"] and not ended.stderr


@pytest.mark.slow
def test_a_new_process_imports_what_registers_the_task_and_its_modes(tmp_path):
    (tmp_path / "own_task.py").write_text("""
import gymnasium
from gymnasium.envs.classic_control import PendulumEnv as Swing
gymnasium.register("Swing-v0", "own_task:Swing", max_episode_steps=3)
""")
    (tmp_path / "own_mode.py").write_text("""
import shifts
class Flat(shifts.Shift):
    def after_step(self, frame, memory, key):
        return frame.replace(reward=0 * frame.reward + 5), memory
shifts.register_mode("reward", "flat")(lambda context: Flat())
""")
    code = """
import mjxshift, own_task, own_mode
mjxshift.collect("Swing-v0", "random", 1, [{"target": "reward", "mode": "flat"}], out=".")
"""
    assert not python(code, tmp_path).stderr
    code = """
import minari
env = minari.MinariDataset("data").recover_environment()
print(env.reset(seed=0)[0].shape, env.step([0.0])[1])
"""
    assert python(code, tmp_path).stdout == "(3,) 5.0\n"


@pytest.mark.slow
def test_minari_loads_lists_shows_and_combines_them(tmp_path, monkeypatch, capsys):
    from minari.cli import list_cmd, show

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    ids = ["toys/countdown/a-v0", "toys/countdown/b-v3"]
    for seed, name in enumerate(ids):
        mjxshift.collect(Countdown, idle, 50, out=tmp_path / name, seed=seed)
    assert list(minari.list_local_datasets()) == ids
    list_cmd("local")
    show(ids[0])
    assert "played by idle" in capsys.readouterr().out
    parts = list(map(minari.load_dataset, ids))
    both = minari.combine_datasets(parts, "both-v0")
    assert both.total_steps == sum(part.total_steps for part in parts)
    assert_replays(both, episodes=len(both))
    with pytest.warns(UserWarning, match="such as 'plain-v0'"):
        mjxshift.collect(Countdown, idle, 50, out=tmp_path / "plain")


@pytest.mark.slow
def test_a_killed_run_leaves_nothing_that_opens_and_the_next_one_clears_it(tmp_path):
    code = """
import os, signal, mjxshift
from mjxshift.collecting.writer import EpisodeWriter
flush = EpisodeWriter._flush
EpisodeWriter._flush = lambda self: (flush(self), os.kill(os.getpid(), signal.SIGKILL))
mjxshift.collect("tests.toys:Slope", "random", 1000, out=".")
"""
    assert python(code, tmp_path).returncode == -signal.SIGKILL
    assert not (tmp_path / "data").exists()
    with pytest.raises(KeyError, match="dataset_id"):
        minari.MinariDataset(tmp_path / "data.partial")
    assert len(mjxshift.collect(Slope, "random", 3, out=tmp_path)) == 3
    assert os.listdir(tmp_path) == ["data"]
