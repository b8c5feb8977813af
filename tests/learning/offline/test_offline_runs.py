"""An offline run resumes, has seeds, and stands in a benchmark like any other."""

import json
import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.cli import main
from mjxshift.envs.spec import TaskSpec
from mjxshift.experiments.seeds import read_run
from mjxshift.learning.run_folder import CHECKPOINT
from mjxshift.learning.train import Training
from tests.learning.offline.logs import SMALL, joined, putt, putts
from tests.learning.test_train import interrupt
from tests.toys import grid_of, scale, shift

pytestmark = pytest.mark.slow

HEAVY = shift("dynamics", "uniform", param="mass", low=0.8, high=1.2)


def test_a_run_goes_on_with_the_same_data_only_and_keeps_no_copy_of_it(tmp_path, monkeypatch):
    def job(log):
        settings = {"dataset": log, "width": 8, "gradient_steps": 3}
        return Training(TaskSpec.read(putt), None, "td3_bc", 120, 0, settings)

    log = {name: np.repeat(array, 1000, 0) for name, array in joined(putts(50)).items()}
    cut = interrupt(job(log), tmp_path / "cut", monkeypatch)
    assert (cut / CHECKPOINT).stat().st_size < log["rewards"].nbytes
    with pytest.raises(mjxshift.UsageError, match="differs in: dataset"):
        job(log | {"rewards": log["rewards"] + 1}).finish(cut)
    again = job(log)
    again.finish(cut)
    again.finish(tmp_path / "whole")
    for path in cut.iterdir():
        assert path.read_bytes() == (tmp_path / "whole" / path.name).read_bytes()


def test_a_network_of_ones_own_is_saved_and_a_policy_is_a_warm_start(tmp_path):
    log, obs = putts(50), np.float32([0, 2, 0])
    body = nn.Sequential([nn.Dense(8), nn.LayerNorm()])
    run = mjxshift.train(putt, "iql", steps=100, dataset=log, network=body, out=tmp_path, **SMALL)
    assert mjxshift.load_policy(tmp_path / "policy.safetensors")(obs) == run.policy(obs)
    first = mjxshift.train(putt, "bc", steps=100, dataset=log, **SMALL)
    frozen = SMALL | {"learning_rate": 0, "warm_start": first}
    later = mjxshift.train(putt, "td3_bc", steps=100, dataset=putts(9), **frozen)
    np.testing.assert_allclose(later.policy(obs), first.policy(obs), atol=1e-6)


def test_collected_data_trains_seeds_and_a_benchmark_that_knows_its_shifts(tmp_path, capsys):
    pytest.importorskip("minari")
    stacked = {"transforms": ["StackFrames(count=2)"]}
    data = tmp_path / "logs"
    mjxshift.collect("Pendulum-v1", "random", 1000, [HEAVY], out=data, **stacked)
    settings = {"steps": 20, "gradient_steps": 10, "width": 8, "trials": 64}
    command = ["train", "Pendulum-v1", "--dataset", str(data), "--seeds", "2", "--jobs", "1"]
    command += ["--steps", "20", "--out", str(tmp_path / "paper/runs/Pendulum-v1/iql")]
    command += [f"--set={name}={value}" for name, value in settings.items() if name != "steps"]
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "StackFrames(count=2" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--transform", *stacked["transforms"]])
    assert "in the last trials; the data's is -" in capsys.readouterr().out

    run = read_run(tmp_path / "paper/runs/Pendulum-v1/iql/0")
    assert run.recent_return == pytest.approx(run.progress["mean_return"][-1])

    shutil.move(data, tmp_path / "moved")
    grid = grid_of(near=[scale("mass", 1.1)], far=[scale("mass", 2)])
    method = settings | stacked | {"dataset": "moved"}
    content = {"tasks": ["Pendulum-v1"], "seeds": 2, "grid": grid, "methods": {"iql": method}}
    (tmp_path / "paper.json").write_text(json.dumps(content))
    result = mjxshift.benchmark(tmp_path / "paper.json", tmp_path / "paper", jobs=1)
    table = (tmp_path / "paper/table.md").read_text("utf-8")
    assert not result.failed and "20 gradient" in table and "0.8\N{EN DASH}1.2" in table


def test_the_trials_are_the_policys_first_episodes_and_a_run_can_be_vmapped():
    """Full force tips the pole within a few steps, so a lane has time for hundreds of episodes."""
    log = {"observations": np.zeros((8, 4)), "actions": np.full(7, 3), "rewards": np.ones(7)}
    log["terminations"] = np.zeros(7)
    learner = mjxshift.learner("InvertedPendulum-v5", "bc", steps=200, dataset=log, **SMALL)
    policies, progress = jax.jit(jax.vmap(learner))(jax.random.split(jax.random.key(0), 2))
    np.testing.assert_array_equal(progress.episodes, 8)
    policy = jax.tree.map(lambda leaf: leaf[0], policies)
    result = mjxshift.evaluate("InvertedPendulum-v5", policy, {"grid": [{"name": "nominal"}]})
    assert progress.mean_return[0, -1] == pytest.approx(result["nominal"].returns.mean(), abs=1)
