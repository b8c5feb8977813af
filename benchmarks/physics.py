"""The fused engine's physics beside `mujoco.batch`, both on one core, from the same states.

    python benchmarks/physics.py [--ptx] [MODEL ...]

The states come from rollouts of random actions in the original suite, shuffled, so that the lanes
of a vector are as unlike as they get. A step is one control step of the task. With `--ptx`, each
GPU kernel is assembled by NVIDIA's `ptxas` instead, which takes no GPU.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from common import cpu_seconds, pin, show

from mjxshift.physics.fused.kernels import ModelKernels

pin()
os.environ.setdefault("MUJOCO_GL", "disable")
os.environ["JAX_PLATFORMS"] = "cpu"

import gymnasium  # noqa: E402
import jax  # noqa: E402
import mujoco  # noqa: E402
import numpy as np  # noqa: E402
from mujoco.batch import Batch  # noqa: E402

from mjxshift.physics.fused.codegen.cuda import CudaKernel  # noqa: E402
from mjxshift.physics.fused.engine import FusedEngine  # noqa: E402
from mjxshift.physics.pytrees import put  # noqa: E402
from mjxshift.physics.quiet import quiet_mujoco  # noqa: E402
from shifts.model.fields import Writes, get_fields, set_fields  # noqa: E402

EPISODES = 1024
EPISODE_LENGTH = 256
STATE = ("qpos", "qvel", "qacc_warmstart", "ctrl")
COMPILE_SECONDS = 10
ARCHITECTURE = "sm_90"

# The least speed over `mujoco.batch` that each model must reach.
TARGETS = {
    "Hopper-v5": 25,
    "Walker2d-v5": 25,
    "HalfCheetah-v5": 25,
    "Ant-v5": 15,
    "Humanoid-v5": 5,
    "Swimmer-v5": 20,
    "Reacher-v5": 20,
    "InvertedPendulum-v5": 20,
    "InvertedDoublePendulum-v5": 20,
    "PointMaze_UMaze-v3": 20,
    "PointMaze_Large-v3": 20,
    "dmc:cartpole-swingup": 20,
    "dmc:cheetah-run": 20,
    "dmc:hopper-hop": 20,
    "dmc:walker-walk": 20,
    "dmc:reacher-easy": 20,
    "dmc:ball_in_cup-catch": 20,
}


class Rollout(NamedTuple):
    """`advance` yields once after each control step, with `data` at the state reached."""

    model: mujoco.MjModel
    data: mujoco.MjData
    substeps: int
    advance: Iterator[None]


def gymnasium_rollout(name: str) -> Rollout:
    module = "gymnasium_robotics:" if name.startswith("PointMaze") else ""
    env = gymnasium.make(module + name, max_episode_steps=EPISODE_LENGTH)
    simulation: Any = getattr(env.unwrapped, "point_env", env.unwrapped)
    env.reset(seed=0)
    env.action_space.seed(0)

    def advance() -> Iterator[None]:
        while True:
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            yield

    return Rollout(simulation.model, simulation.data, simulation.frame_skip, advance())


def dm_control_rollout(name: str) -> Rollout:
    from dm_control import suite

    env = suite.load(*name.removeprefix("dmc:").split("-"), task_kwargs={"random": 0})
    physics, random = env.physics, np.random.default_rng(0)

    def advance() -> Iterator[None]:
        while True:
            env.reset()
            for _ in range(EPISODE_LENGTH):
                env.step(random.uniform(-1, 1, physics.model.nu))
                yield

    substeps = round(env.control_timestep() / physics.timestep())
    return Rollout(physics.model.ptr, physics.data.ptr, substeps, advance())


def visited_states(rollout: Rollout) -> dict[str, np.ndarray]:
    states: dict[str, list[np.ndarray]] = {name: [] for name in STATE}
    for _ in zip(range(EPISODES), rollout.advance, strict=False):
        for name, values in states.items():
            values.append(getattr(rollout.data, name).copy())
    order = np.random.default_rng(0).permutation(EPISODES)
    return {name: np.stack(values)[order] for name, values in states.items()}


def original(name: str) -> Rollout:
    with quiet_mujoco():
        return dm_control_rollout(name) if name.startswith("dmc:") else gymnasium_rollout(name)


def measure(name: str) -> list[object]:
    rollout = original(name)
    states, batch = visited_states(rollout), Batch(rollout.model, EPISODES, 1)

    def in_mujoco() -> None:
        for field, values in states.items():
            batch.bind(field)[:] = values
        batch.step(None, rollout.substeps)

    pytrees, start = put(rollout.model), time.process_time()
    engine = FusedEngine(pytrees, Writes())
    compile_seconds = time.process_time() - start

    @jax.jit
    @jax.vmap
    def step(state: dict[str, jax.Array]) -> dict[str, jax.Array]:
        data, _ = engine.step(engine.model, set_fields(engine.data, state), rollout.substeps)
        return get_fields(data, STATE[:3])

    on_device = jax.device_put(states)
    fused = EPISODES / cpu_seconds(lambda: jax.block_until_ready(step(on_device)), 30)
    peer = EPISODES / cpu_seconds(in_mujoco, 3)
    errors = np.abs(step(on_device)["qpos"] - batch.bind("qpos")).max(1)
    return [
        name,
        f"{fused:,.0f}",
        f"{peer:,.0f}",
        f"{fused / peer:.1f}x ({TARGETS[name]}x)",
        f"{compile_seconds:.1f} ({COMPILE_SECONDS})",
        "{:.0e} / {:.0e}".format(*np.quantile(errors, [0.5, 0.99])),
    ]


def assemble(name: str) -> list[object]:
    cpu = FusedEngine(put(original(name).model), Writes()).kernels
    kernel: Any = ModelKernels(
        cpu.mj_model, cpu.varying, (), (), cpu.dtype, cpu.bits, CudaKernel
    ).step
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "step.ptx").write_text(kernel.ptx)
        command = ["ptxas", "-v", f"-arch={ARCHITECTURE}", "step.ptx"]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    units = ("registers", "bytes spill stores", "bytes stack frame")
    return [name, kernel.operations, *(re.findall(rf"(\d+) {u}", report.stderr)[0] for u in units)]


def installed(name: str) -> bool:
    suites = {"dmc:": "dm_control", "PointMaze": "gymnasium_robotics"}
    return all(find_spec(package) for prefix, package in suites.items() if name.startswith(prefix))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=", ".join(TARGETS))
    parser.add_argument("--ptx", action="store_true")
    arguments = parser.parse_args()
    names = arguments.models or list(TARGETS)
    if unknown := [name for name in names if name not in TARGETS]:
        parser.error(f"Unknown model {unknown[0]!r}. The models are: {', '.join(TARGETS)}.")
    if arguments.ptx and not shutil.which("ptxas"):
        parser.error("--ptx needs ptxas on the PATH. It comes with the CUDA toolkit.")
    if arguments.ptx:
        title, row = f"The step kernel as assembled for {ARCHITECTURE}", assemble
        columns = ["Operations", "Registers", "Spill stores B", "Local memory B"]
    else:
        title, row = "Control steps per second on one core", measure
        columns = ["fused", "mujoco.batch", "Ratio (target)", "Compile s (limit)"]
        columns.append("qpos error: median / p99")
    show(title, ["Model", *columns], [row(name) for name in names if installed(name)])
    if missing := [name for name in names if not installed(name)]:
        print(f"Left out, for want of the extras dmc and robotics: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
