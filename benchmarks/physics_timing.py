"""Times one model of `physics.py`, in a process of its own."""

import faulthandler
import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import mujoco
import numpy as np
from common import cpu_seconds
from mujoco.batch import Batch
from scenes.catalog import SCENES
from scenes.rollout import MOTION, moved_targets, visited_states

from mjxshift.disk_cache import CACHE_DIR, NO_CACHE
from mjxshift.physics.engine import EngineCheckError, UnsupportedModel
from mjxshift.physics.fused.engine import FusedEngine
from mjxshift.physics.pytrees import put
from shifts.model.fields import get_fields, set_fields

EPISODES = 1024

Result = TypeVar("Result")


class Timing(NamedTuple):
    """Speeds are in control steps a second.

    Attributes:
        peak_bytes: of the whole process, from reading the model to stepping it on the fused engine.
        errors: the median and the 99th percentile of the largest error in an episode's `qpos`.
    """

    dofs: int
    fused: float
    peer: float
    bits: int
    compile_seconds: float
    peak_bytes: int
    errors: tuple[float, float]

    @property
    def ratio(self) -> float:
        return self.fused / self.peer


def in_new_process(function: Callable[[str], Result], name: str, cache: Path) -> Result:
    """The process keeps its kernels in `cache`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare, (cache,)) as pool:
        return pool.submit(function, name).result()


def _prepare(cache: Path) -> None:
    faulthandler.enable()
    # Importing `common` has turned the cache off.
    os.environ |= {NO_CACHE: "0", CACHE_DIR: str(cache)}


def released_ratio(checkout: Path, name: str) -> float:
    """Runs the checkout's own benchmark, since the engine's modules move between releases."""
    report = subprocess.check_output(
        [sys.executable, "benchmarks/physics.py", name],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stderr=subprocess.STDOUT,
        text=True,
    )
    return float(re.findall(rf"{re.escape(name)}.*?([\d.]+)x", report)[0])


def measure(name: str) -> Timing | list[str]:
    """Returns the reasons instead if the fused engine does not run the model."""
    rollout = SCENES[name].open()
    states = {field: x for field, x in visited_states(rollout, EPISODES).items() if x.size}
    try:
        engine, compile_seconds = _timed_engine(rollout.model)
    except UnsupportedModel as refusal:
        return list(refusal.features)
    except EngineCheckError as failure:
        return [str(failure)]

    @jax.jit
    @jax.vmap
    def step(state: dict[str, jax.Array]) -> dict[str, jax.Array]:
        data, _ = engine.step(engine.model, set_fields(engine.data, state), rollout.substeps)
        return get_fields(data, (*MOTION, *engine.outputs))

    on_device = jax.device_put(states)

    def in_fused() -> None:
        jax.block_until_ready(step(on_device))

    in_fused()
    peak_bytes = _peak_bytes()

    # As the mujoco engine does, but with nothing of JAX's around it.
    batch = Batch(rollout.model, EPISODES, 1)

    def in_mujoco() -> None:
        for field, values in states.items():
            batch.bind(field)[:] = values
        batch.step(None, rollout.substeps)

    # A shared machine's speed drifts over seconds, so the two take turns. The middle round counts.
    rounds = [(cpu_seconds(in_fused, 2), cpu_seconds(in_mujoco)) for _ in range(5)]
    fused, peer = EPISODES / np.array(sorted(rounds, key=lambda r: r[0] / r[1])[len(rounds) // 2])
    errors = np.abs(step(on_device)["qpos"] - batch.bind("qpos")).max(1)
    median, p99 = np.quantile(errors, [0.5, 0.99])
    dofs, bits = rollout.model.nv, engine.kernels.bits
    return Timing(dofs, fused, peer, bits, compile_seconds, peak_bytes, (median, p99))


def load_seconds(name: str) -> float:
    """The time to make an engine whose kernels an earlier `measure` has left in the cache."""
    rollout = SCENES[name].open()
    # Resets write goals into some models, and `measure` compiled the model as they left it.
    visited_states(rollout, EPISODES)
    return _timed_engine(rollout.model)[1]


def _timed_engine(model: mujoco.MjModel) -> tuple[FusedEngine, float]:
    pytrees, start = put(model), time.process_time()
    # `mj_step` reads the sensors whether or not it is asked to.
    engine = FusedEngine(pytrees, moved_targets(model), ["sensordata"])
    return engine, time.process_time() - start


def _peak_bytes() -> int:
    # `getrusage` would count the parent's memory too, which a new process has until its `exec`.
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])
