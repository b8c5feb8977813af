"""What `train` reads, refuses and writes."""

import csv
import json

import numpy as np
import pytest
import safetensors.numpy

import mjxshift
from mjxshift.cli import main
from mjxshift.envs.spec import TaskSpec
from mjxshift.learning import train as training
from mjxshift.learning.run_folder import CHECKPOINT, RunFolder
from tests.learning.toys import GAIN, SMALL, Aim

NOISE = "{target: reward, mode: gauss, params: {sigma: 5e-1}}"
ARMS = f"noisy:\n- {NOISE}\nclean: []\n"
FILES = ["config.json", "learning_curve.png", "policy.safetensors", "progress.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Pendulum-v1 --algo dqn", "These fit: ppo, sac. --discretize N"),
        ("CartPole-v1 --algo sac", "Discrete(2). These fit: ppo, dqn."),
        ("CartPole-v1 --algo CMA-ES", "cmaes needs a black-box task"),
        ("CartPole-v1 --algo pop", "ppo"),
        ("FrozenLake-v1", "FlattenObservation"),
        ("gymnasium:CartPole-v1 --set ramp=0.5", "cannot be ramped"),
        ("CartPole-v1 --algo absent:Mine", "Cannot import"),
        ("CartPole-v1 --algo json:JSONDecoder", "a subclass of mjxshift.Learner"),
        ("CartPole-v1 --algo mjxshift:Learner", "must define init, policy, update"),
        ("CartPole-v1 --set network=json:JSONDecoder", "must be a Flax module"),
        ("CartPole-v1 --set critic_draws=true", "no shift draws a value"),
        ("CartPole-v1 --set recurrent=gru --set num_envs=12", "must divide 'num_envs'"),
        ("CartPole-v1 --algo dqn --set recurrent=gru", "cannot train a recurrent"),
        ("CartPole-v1 --set learning_rat=1e-3", "'learning_rate'"),
        ("CartPole-v1 --set gamma=1.5", "'gamma' must be from 0 to 1"),
        ("CartPole-v1 --set epochs=two", "'epochs' must be a whole number"),
        ("CartPole-v1 --set minibatches=7", "must divide 'unroll'"),
        ("CartPole-v1 --set num_envs=1e9", "the limit is"),
        ("CartPole-v1 --algo dqn --steps 1e10 --set buffer_size=1e10", "Lower 'buffer_size'"),
        ("CartPole-v1 --steps 0", "'steps' must be at least 1"),
        ("CartPole-v1 --seed -1", "The seed must be"),
        ("CartPole-v1 --start gaol=1", "start key"),
        ("CartPole-v1 --shifts absent.yaml", "Cannot read absent.yaml"),
        ("CartPole-v1 --shifts arms.yaml", "several arms: noisy, clean"),
        ("CartPole-v1 --shifts arms.yaml --arm noisey", "'noisy'"),
        ("CartPole-v1 --shifts typo.yaml", "typo.yaml, line 2"),
    ],
)
def test_a_mistake_ends_in_one_message_and_writes_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arms.yaml").write_text(ARMS)
    (tmp_path / "typo.yaml").write_text(f"- {NOISE}\n- {{target: reward, mode: gaus}}")
    with pytest.raises(SystemExit) as ended:
        main(["train", *arguments.split(), "--out", "run"])
    assert ended.value.code == 2 and message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_command_trains_a_policy_that_evaluate_runs(tmp_path, capsys):
    (tmp_path / "arms.yaml").write_text(ARMS)
    out = tmp_path / "run"
    for command in (
        f"train CartPole-v1 --steps 3e5 --shifts {tmp_path}/arms.yaml:noisy --out {out}",
        f"evaluate CartPole-v1 --policy {out} --episodes 8 --out {tmp_path}/result --grid {out}/g",
    ):
        if out.exists():
            assert sorted(path.name for path in out.iterdir()) == FILES
            (out / "g").write_text("grid: [{name: nominal}]")
        with pytest.raises(SystemExit) as ended:
            main(command.split())
        assert ended.value.code == 0
    assert "of 303,104 steps, return" in capsys.readouterr().err
    assert mjxshift.load_result(tmp_path / "result")["nominal"].returns.mean() > 475
    assert json.loads((out / "config.json").read_text())["shifts"][0]["params"] == {"sigma": 0.5}
    rows = list(csv.DictReader((out / "progress.csv").read_text().splitlines()))
    assert rows[-1]["steps"] == "303104" and float(rows[0]["mean_return"]) < 50


@pytest.fixture(scope="module")
def job():
    spec = TaskSpec.read(Aim, shifts=GAIN)
    return training.Training(spec, None, "ppo", 128 * 40, 3, SMALL | {"ramp": 0.8})


def interrupt(job, folder, monkeypatch):
    """Returns a folder whose run was interrupted after 20 of its 40 updates."""
    save = RunFolder.save

    def save_until_interrupted(folder, leaves, rows):
        if len(rows) > 20:
            raise KeyboardInterrupt
        save(folder, leaves, rows)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(training, "_CHECKPOINT_SHARE", np.inf)
        patch.setattr(RunFolder, "save", save_until_interrupted)
        job.finish(folder)
    return folder


@pytest.fixture
def cut_short(job, tmp_path, monkeypatch):
    return interrupt(job, tmp_path / "cut", monkeypatch)


@pytest.mark.slow
def test_a_run_that_began_on_mujoco_goes_on_there(tmp_path, monkeypatch):
    spec = TaskSpec.read("InvertedPendulum-v5", engine="mujoco")
    interrupt(training.Training(spec, None, "ppo", 128 * 40, 3, SMALL), tmp_path, monkeypatch)
    run = mjxshift.train("InvertedPendulum-v5", "ppo", (), 128 * 40, 3, out=tmp_path, **SMALL)
    assert run.config["engine"] == "mujoco"


def test_an_interrupted_run_goes_on_to_the_same_files(job, cut_short, tmp_path, capsys):
    job.finish(cut_short, progress=True)
    assert "going on from step 2,560" in capsys.readouterr().err
    job.finish(tmp_path / "whole")
    assert sorted(path.name for path in cut_short.iterdir()) == FILES
    for name in FILES:
        assert (cut_short / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    with pytest.raises(mjxshift.UsageError, match="exists"):
        job.finish(cut_short)
    job.finish(cut_short, overwrite=True)


def test_another_run_leaves_an_unfinished_one_alone(cut_short):
    before = (cut_short / CHECKPOINT).read_bytes()
    with pytest.raises(mjxshift.UsageError, match=r"differs in: seed, shifts, ramp\."):
        mjxshift.train(Aim, steps=128 * 40, out=cut_short, **SMALL)
    assert (cut_short / CHECKPOINT).read_bytes() == before


def test_a_damaged_checkpoint_is_named(job, cut_short):
    (cut_short / CHECKPOINT).write_bytes((cut_short / CHECKPOINT).read_bytes()[:-9])
    with pytest.raises(mjxshift.UsageError, match=f"Cannot go on from .*{CHECKPOINT}"):
        job.finish(cut_short)


def test_a_file_of_the_users_is_not_overwritten(job, tmp_path):
    (tmp_path / "config.json").write_text("[1]")
    with pytest.raises(mjxshift.UsageError, match=r"config\.json exists"):
        job.finish(tmp_path)
    assert (tmp_path / "config.json").read_text() == "[1]"


def test_a_checkpoint_names_its_arrays_and_one_of_a_later_format_is_kept(job, cut_short):
    tensors = safetensors.numpy.load_file(cut_short / CHECKPOINT)
    assert tensors[".updates"] == 20 and tensors[".params['log_std']"].shape == (2,)
    safetensors.numpy.save_file(tensors, cut_short / CHECKPOINT, {"version": "3"})
    with pytest.raises(mjxshift.UsageError, match="format 3; upgrade mjxshift"):
        job.finish(cut_short)


def test_a_run_whose_reward_was_edited_goes_on_only_if_vouched_for(cut_short, monkeypatch):
    def train(**options):
        mjxshift.train(Aim, "ppo", GAIN, 128 * 40, 3, out=cut_short, ramp=0.8, **SMALL, **options)

    step = Aim.step
    monkeypatch.setattr(Aim, "step", lambda *given: (step(*given)[0], mjxshift.Outcome(1.0)))
    with pytest.raises(mjxshift.UsageError, match=r"differs in: task code\..*--resume"):
        train()
    train(resume=True)
    returns = np.genfromtxt(cut_short / "progress.csv", delimiter=",", names=True)["mean_return"]
    assert returns[19] < 0 and returns[-1] == 4
