"""Several devices, several processes and a kill, each beside one undisturbed device."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import mjxshift
from tests.toys import Countdown, countdown_lengths, grid_of, idle, shift

GRID = grid_of(drawn=[shift("dynamics", "uniform", param="gravity", low=0.5, high=1.5)])
TOY_GRID = grid_of(drawn=[shift("dynamics", "uniform", param="pay", low=1, high=2)])
PRELUDE = f"""
import os, sys, jax
import mjxshift
from mjxshift.evaluation import evaluate
from mjxshift.evaluation.results import files
from tests.toys import *
GRID, TOY_GRID, out = {GRID}, {TOY_GRID}, sys.argv[1]
evaluate.write_folder = files.write_results
"""
JOIN = """
jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2],
    heartbeat_timeout_seconds=int(sys.argv[4]), shutdown_timeout_seconds=int(sys.argv[4]))
"""


@pytest.fixture
def start():
    started = []

    def start(code, *arguments, **variables):
        command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
        environment = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[3], env=environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def pair(start, code, folder, patience):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [start(JOIN + code, folder, address, rank, patience) for rank in range(2)]
    return [process.wait(500) for process in processes]


def assert_same_episodes(found, expected, rtol=0.0):
    for name, one in expected.items():
        np.testing.assert_allclose(np.float32(found[name].returns), one.returns, rtol=rtol)
        assert found[name].drawn.keys() == one.drawn.keys()
        for label, values in one.drawn.items():
            np.testing.assert_array_equal(np.float32(found[name].drawn[label]), values)


def test_four_devices_agree_with_one(start, tmp_path):
    code = """
assert jax.device_count() == 4
mjxshift.evaluate("Hopper-v5", "sb3", GRID, 50, out=out, max_episode_steps=10)
"""
    assert start(code, tmp_path, JAX_NUM_CPU_DEVICES="4").wait(500) == 0
    expected = mjxshift.evaluate("Hopper-v5", "sb3", GRID, 50, max_episode_steps=10)
    assert_same_episodes(mjxshift.load_result(tmp_path), expected, rtol=1e-5)


@pytest.mark.slow
def test_two_processes_share_the_episodes_and_one_writes_them(start, tmp_path):
    code = """
result = mjxshift.evaluate(Countdown, idle, TOY_GRID, 51, 0, out=out)
assert (result["nominal"].lengths == countdown_lengths(0, 51)).all()
"""
    assert pair(start, code, tmp_path, patience=200) == [0, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]
    expected = mjxshift.evaluate(Countdown, idle, TOY_GRID, 51, 0)
    assert_same_episodes(mjxshift.load_result(tmp_path), expected)


@pytest.mark.slow
def test_a_process_that_dies_ends_the_job_with_an_error_and_no_result(start, tmp_path):
    code = """
if jax.process_index() == 1:
    evaluate.gather = lambda table: os._exit(9)
mjxshift.evaluate(Countdown, idle, TOY_GRID, 51, 0, out=out)
"""
    survivor, dead = pair(start, code, tmp_path, patience=10)
    assert dead == 9 and survivor != 0
    assert not (tmp_path / "results.json").exists()


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_results_of_an_undisturbed_one(start, tmp_path, monkeypatch):
    code = "mjxshift.evaluate(Countdown, idle, TOY_GRID, 1000, 0, out=out, batch_size=2)"
    process, journal = start(code, tmp_path), tmp_path / "journal.jsonl"
    while process.poll() is None and not (journal.exists() and journal.stat().st_size > 5000):
        time.sleep(0.002)
    process.kill()
    assert process.wait() != 0 and journal.exists()
    monkeypatch.setattr("mjxshift.evaluation.evaluate.write_folder", lambda *_: None)
    resumed = mjxshift.evaluate(Countdown, idle, TOY_GRID, 1000, 0, out=tmp_path, batch_size=2)
    np.testing.assert_array_equal(resumed["nominal"].returns, countdown_lengths(0, 1000))
    assert_same_episodes(resumed, mjxshift.evaluate(Countdown, idle, TOY_GRID, 1000, 0), 1e-6)
