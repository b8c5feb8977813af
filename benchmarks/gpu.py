"""Every check and measurement of an accelerator, in at most ten minutes.

Run `python benchmarks/gpu.py [CHECK ...]`. Each check has a process of its own, so that a kernel
that crashes or hangs fails only that one. On a CPU the same checks run in a small size.
"""

import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from common import show
from composition import shift
from mjx_engine import TASKS, measure, on_cpu, shifted_grid, timed, use_device

SECONDS = 590
SECONDS_A_CHECK = 240
SKIPPED = 77
# Of a control step's `qpos`: the median and the 99th percentile.
# MJX works in world coordinates, which float32 rounds to 1e-5 by the end of HalfCheetah's run.
PARITY = {"fused": (1e-6, 1e-4), "mjx": (1e-5, 1e-4), "mjx-warp": (1e-5, 1e-4)}


def step_rows(engine: str, tasks: tuple[str, ...], batch: int) -> bool:
    found = {task: measure(task, engine, batch) for task in (tasks[:1] if on_cpu() else tasks)}
    columns = ["task", "steps/s", "compile", "qpos error: median / p99 / worst"]
    rows = [[task, *measured.cells()] for task, measured in found.items()]
    show(f"A control step on {engine}, batch {batch}; parity is {PARITY[engine]}", columns, rows)
    return all((measured.errors[:2] < PARITY[engine]).all() for measured in found.values())


def mjx() -> bool:
    return step_rows("mjx", TASKS, 64 if on_cpu() else 8192)


def fused() -> bool:
    return step_rows("fused", TASKS, 256 if on_cpu() else 65_536)


def warp() -> bool:
    if importlib.util.find_spec("warp") is None:
        raise SystemExit(SKIPPED)
    return step_rows("mjx-warp", TASKS[:1], 32 if on_cpu() else 8192)


def grid() -> bool:
    return shifted_grid("mjx", 4 if on_cpu() else 2048)[1]


def speed() -> bool:
    """`evaluate` on `fused` must be 20 times as fast as stock MJX's bare physics."""
    rate, agrees = shifted_grid("fused", 200 if on_cpu() else 65_536)
    stock = measure("Hopper-v5", "stock", 64 if on_cpu() else 8192)
    row = [f"{rate:,.0f}", f"{stock.rate:,.0f}", f"{rate / stock.rate:.0f}x", "20x"]
    show("Hopper steps a second", ["evaluate on fused", "stock MJX", "ratio", "target"], [row])
    return agrees and rate >= 20 * stock.rate


def primitive() -> bool:
    """A ProMP's plan, return and gradient in float32, beside C MuJoCo's in float64."""
    import jax

    import mjxshift

    heavy = shift("dynamics/scale", param="body_mass", index="all", factor=1.2)

    def episode(engine: str) -> tuple[Any, Callable[[Any], Any]]:
        env = mjxshift.load("Reacher5dProMP-v0", [heavy], engine=engine)
        start = {"qpos": np.zeros(7), "qvel": np.zeros(7), "goal": np.array([0.1, 0.2])}

        def run(weights: Any) -> tuple[Any, Any]:
            plan, _ = env.generator(weights, np.zeros(5), np.zeros(5), 0.0)
            return env.step(env.reset(jax.random.key(0), start), weights).reward, plan

        return env.action_space.shape, run

    shape, run = episode("mjx")
    weights, direction = np.random.default_rng(0).normal(size=(2, *shape))
    (value, plan), gradient = jax.jit(jax.value_and_grad(run, has_aux=True))(weights)
    with jax.enable_x64(True):
        exact = jax.jit(episode("mujoco")[1])
        (below, _), (middle, exact_plan), (above, _) = jax.device_get(
            [exact(weights + step * direction) for step in (-1e-3, 0, 1e-3)]
        )
    errors = {
        "plan": (abs(np.asarray(plan) - exact_plan).max() / abs(exact_plan).max(), 1e-5),
        "return": (abs(float(value) / middle - 1), 1e-4),
        "gradient": (abs(np.asarray(gradient) @ direction * 2e-3 / (above - below) - 1), 1e-2),
    }
    rows = [[name, f"{error:.0e}", f"{limit:.0e}"] for name, (error, limit) in errors.items()]
    show("Reacher5dProMP-v0 on mjx", ["", "relative error", "limit"], rows)
    return all(error < limit for error, limit in errors.values())


def train() -> bool:
    import mjxshift

    steps, drawn = 100_000 if on_cpu() else 300_000, shift("dynamics/uniform", param="gravity")
    run, seconds = timed(lambda: mjxshift.train("InvertedPendulum-v5", "ppo", [drawn], steps))
    row = [f"{steps:,}", f"{seconds:.0f}", f"{run.recent_return:.0f}", "over 50"]
    show(
        "PPO on InvertedPendulum-v5",
        ["steps", "seconds, compile included", "return", "target"],
        [row],
    )
    return run.recent_return > 50


CHECKS = {check.__name__: check for check in (fused, mjx, speed, grid, primitive, train, warp)}


def outcome(name: str, seconds: float) -> str:
    if seconds <= 0:
        return "NOT RUN: no time was left"
    try:
        status = subprocess.run(
            [sys.executable, __file__, "--run", name], timeout=seconds
        ).returncode
    except subprocess.TimeoutExpired:
        return "STOPPED: it ran out of time"
    return {0: "passed", SKIPPED: "skipped: it needs the extra warp"}.get(status, "FAILED")


def main(names: list[str]) -> None:
    if unknown := set(names).difference(CHECKS):
        raise SystemExit(
            f"There is no check {', '.join(unknown)}. Choose from: {', '.join(CHECKS)}."
        )
    # Starting JAX here would claim the card's memory, and leave the checks none.
    code = "import jax; print(jax.device_count(), 'x', jax.devices()[0].device_kind)"
    deadline, rows = time.monotonic() + SECONDS, []
    devices = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    for name in names:
        start = time.monotonic()
        result = outcome(name, min(SECONDS_A_CHECK, deadline - start))
        rows.append([name, result, f"{time.monotonic() - start:.0f}"])
    show(f"On {devices}", ["check", "result", "seconds"], rows)
    raise SystemExit(any(not result.startswith(("passed", "skipped")) for _, result, _ in rows))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        use_device()
        raise SystemExit(not CHECKS[sys.argv[2]]())
    main(sys.argv[1:] or list(CHECKS))
