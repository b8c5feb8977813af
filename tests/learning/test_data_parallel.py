"""PPO on two processes of two devices each, beside one device."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.learning.run_folder import CHECKPOINT
from tests.learning.toys import GAIN, SMALL, Aim

JOB = """
import os, sys, time, jax
out, address, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address,
    heartbeat_timeout_seconds=30, shutdown_timeout_seconds=5)
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.experiments.watching import Watching
from mjxshift.learning import run_folder
from mjxshift.learning.train import Training
from tests.learning.toys import *
run_folder._curve = lambda *_: b""
job = Training(TaskSpec.read(Aim, shifts=GAIN), None, "ppo", 256, 0, SMALL)
lanes = job._compiled.init(jax.random.key_data(jax.random.key(0)))[-1]
assert len(lanes.sharding.device_set) == 4 and not lanes.is_fully_replicated
job.finish(out + "/whole")

def watch(callback):
    grid, folder = {"episodes": 3, "grid": [{"name": "nominal"}]}, out + "/watched"
    options = Watching(callback=callback, tensorboard=True, eval_grid=grid, keep_every=1)
    return job.finish(folder, watchers=options.watchers(job, folder))

try:
    watch(lambda now: 1 / 0 if rank else now.policy)
except (ZeroDivisionError if rank else UsageError):
    assert list(watch(None).evaluations["steps"]) == [128, 256]
else:
    sys.exit("The error was lost.")

def stop(*_):
    raise KeyboardInterrupt

def die(leaves):
    # The first process may still be reading what this one sent for the checkpoint.
    while not os.path.exists(f"{out}/killed/{run_folder.CHECKPOINT}"):
        time.sleep(0.05)
    os._exit(9)

def at_second_update(action):
    calls = iter([update, action])
    job._compiled.update = lambda leaves: next(calls)(leaves)

update = job._compiled.update
at_second_update(stop)
try:
    job.finish(out + "/resumed")
except KeyboardInterrupt:
    at_second_update(None)
    job.finish(out + "/resumed")
at_second_update(die if rank else update)
job.finish(out + "/killed")
"""


@pytest.mark.slow
def test_a_job_agrees_with_one_device_resumes_and_fails_when_a_process_dies(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-c", JOB, tmp_path, address]
    processes = [
        subprocess.Popen([*command, rank], cwd=Path(__file__).parents[2], env=environment)
        for rank in "01"
    ]
    try:
        survivor, dead = (process.wait(500) for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert dead == 9 and survivor != 0
    assert not (tmp_path / "killed/policy.safetensors").exists()
    assert (tmp_path / "killed" / CHECKPOINT).exists()
    kept = tmp_path / "watched/checkpoints/256"
    result = mjxshift.evaluate(Aim, kept, {"episodes": 3, "grid": [{"name": "nominal"}]})
    noted = np.genfromtxt(tmp_path / "watched/evaluations.csv", delimiter=",", names=True)
    np.testing.assert_allclose(noted["mean_return"][1], result["nominal"].returns.mean(), 1e-5)
    assert len(list((tmp_path / "watched/tensorboard").iterdir())) == 1

    # One device takes over what the killed job has left, and also runs the whole.
    resumed, alone = (
        mjxshift.train(Aim, "ppo", GAIN, 256, out=tmp_path / name, **SMALL)
        for name in ("killed", "alone")
    )
    saved = [
        mjxshift.load_policy(tmp_path / n / "policy.safetensors") for n in ("whole", "resumed")
    ]
    for expected, *found in zip(
        *map(jax.tree.leaves, [alone.policy, resumed.policy, *saved]), strict=True
    ):
        np.testing.assert_allclose(found, [expected] * 3, atol=2e-6)
        np.testing.assert_array_equal(found[1], found[2])
    np.testing.assert_allclose(resumed.progress["mean_return"], alone.progress["mean_return"], 1e-5)
