"""The commands as two processes on loopback, beside one process."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from ruamel.yaml import YAML

import mjxshift
from mjxshift.cli import main
from tests.toys import grid_of, shift

pytestmark = pytest.mark.slow
GRID = grid_of(drawn=[shift("dynamics", "uniform", param="body_mass", index="all")])


def job(arguments, second=()):
    """Returns each process's exit status, output and errors."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_PROCESSES": "2"}
    environment |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "mjxshift", *map(str, (*arguments, *own)), "--distributed"],
            env=environment | {"JAX_PROCESS_ID": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, own in enumerate([(), second])
    ]
    try:
        printed = [process.communicate(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [(process.returncode, *text) for process, text in zip(processes, printed, strict=True)]


@pytest.fixture
def grid(tmp_path):
    YAML().dump(GRID, tmp_path / "grid.yaml")
    return tmp_path / "grid.yaml"


def push(obs):
    return jax.numpy.tanh(9 * obs["observation"][6:10])


@pytest.mark.parametrize(
    ("task", "policy", "engine"),
    [
        ("Hopper-v5", "sb3", "fused"),
        ("Hopper-v5", "sb3", "mjx"),
        ("FetchPush-v4", "tests.cli.test_distributed:push", "mujoco"),
    ],
)
def test_two_processes_evaluate_to_the_episodes_of_one(task, policy, engine, grid, tmp_path):
    if task.startswith("Fetch"):
        pytest.importorskip("gymnasium_robotics")
    arguments = {"max_episode_steps": 20} | ({"reward_type": "dense"} if "Fetch" in task else {})
    command = ["evaluate", task, "--policy", policy, "--engine", engine, "--grid", grid]
    command += [f"--task-arg={name}={value}" for name, value in arguments.items()]
    first, second = job([*command, "--episodes", 5, "--out", tmp_path / "out"])
    assert (first[0], second[0]) == (0, 0), first[2] + second[2]
    assert "Wrote" in first[1] and "nominal" not in second[1]
    files = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert files == ["episodes.csv", "figures", "report.html", "results.json"]
    found = mjxshift.load_result(tmp_path / "out")
    for name, one in mjxshift.evaluate(task, policy, GRID, 5, engine=engine, **arguments).items():
        assert len(set(one.returns)) == 5
        np.testing.assert_array_equal(found[name].returns, one.returns)


def test_two_processes_train_hopper_to_the_policy_of_one(tmp_path):
    settings = {"num_envs": 32, "unroll": 8, "minibatches": 2, "width": 8, "optimizer": "adam"}
    command = ["train", "Hopper-v5", "--steps", 512, "--out", tmp_path]
    first, second = job([*command, *(f"--set={name}={value}" for name, value in settings.items())])
    assert (first[0], second[0]) == (0, 0), first[2] + second[2]
    alone = mjxshift.train("Hopper-v5", steps=512, **settings).policy
    found = mjxshift.load_policy(tmp_path / "policy.safetensors")
    for ours, expected in zip(*map(jax.tree.leaves, (found, alone)), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)


def test_two_processes_search_and_compare_as_one_does(tmp_path):
    common = ["--episodes", 6, "--task-arg=max_episode_steps=60", "--out"]
    search = ["search", "CartPole-v1", "--vary", "force_mag=1:0.001", "--threshold", 55, *common]
    compare = ["compare", "default", "--task", "CartPole-v1", *common]
    for command, name in ((search, "search.json"), (compare, "table.csv")):
        first, second = job([*command, tmp_path / "two"])
        assert (first[0], second[0]) == (0, 0) and "Wrote" not in second[1], first[2] + second[2]
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, command), str(tmp_path / "one")])
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


@pytest.mark.parametrize(
    ("second", "message"),
    [(["--policy", "absent"], "no policy file absent"), (["--seed", 1], "differ in: seed")],
)
def test_what_one_process_refuses_ends_both(second, message):
    for status, _, errors in job(["evaluate", "CartPole-v1", "--episodes", 2], second):
        assert status == 2 and message in errors
