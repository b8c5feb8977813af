"""`evaluate` beside a Gymnasium loop, on 25 conditions of gravity, morphology and gear.

Run `python benchmarks/evaluate.py [warm] [cold] [cores] [memory] [sweep]`; by default all five.
Both sides run the bundled 64 x 64 `sb3` policy, on one core unless the part says otherwise.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import ALL_CORES, pin, show

TASKS = {"Hopper-v5": "30x / 80x", "Walker2d-v5": "25x / 60x", "HalfCheetah-v5": "12x / 30x"}
AXES = {
    "gravity": ({"param": "gravity"}, lambda model: model.opt.gravity),
    "morphology": ({"param": "body_pos_xyz", "index": "all"}, lambda model: model.body_pos),
    "gear": ({"param": "actuator_gear", "index": "all"}, lambda model: model.actuator_gear),
}
POINTS = [(axis, f) for axis in AXES for f in (0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3, 1.4)]


def scale(axis: str, factor: Any) -> dict[str, Any]:
    return {"target": "dynamics", "mode": "scale", "params": {**AXES[axis][0], "factor": factor}}


GRID = {
    "grid": [
        {"name": "nominal"},
        *(
            {"name": f"{a}_{f}", "axis": a, "severity": f, "shifts": [scale(a, f)]}
            for a, f in POINTS
        ),
    ]
}
_RANGE = {"range": [0.6, 1.4], "steps": 50}
SWEEP = {"grid": [{"name": "plane", "shifts": [scale("gravity", _RANGE), scale("gear", _RANGE)]}]}


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def live_steps(result: Any) -> int:
    return sum(int(one.lengths.sum()) for one in result.values())


@functools.cache
def gymnasium_loop(task: str, episodes: int) -> tuple[int, float]:
    """Returns the steps and the seconds of the grid, one episode at a time, with a NumPy policy."""
    import gymnasium
    import jax
    import mujoco
    import numpy as np

    import mjxshift
    from mjxshift.policies.bundled import bundled_policies

    policy = jax.tree.map(np.asarray, mjxshift.load_policy(bundled_policies(task)["sb3"]))
    (w0, w1, w2), (b0, b1, b2) = policy.weights, policy.biases
    steps, start = 0, time.perf_counter()
    for axis, factor in [("gravity", 1.0), *POINTS]:
        env: Any = gymnasium.make(task)
        AXES[axis][1](env.unwrapped.model)[:] *= factor
        mujoco.mj_setConst(env.unwrapped.model, env.unwrapped.data)
        for episode in range(episodes):
            (obs, _), done = env.reset(seed=episode), False
            while not done:
                x = ((obs - policy.obs_mean) / policy.obs_std).clip(-10, 10).astype(np.float32)
                action = (np.tanh(np.tanh(x @ w0 + b0) @ w1 + b1) @ w2 + b2).clip(-1, 1)
                obs, _, terminated, truncated, _ = env.step(action)
                steps, done = steps + 1, terminated or truncated
    return steps, time.perf_counter() - start


def warm_rate(task: str, episodes: int) -> tuple[float, float]:
    """Returns live steps a second, and the seconds that the first call took beyond a later one."""
    import mjxshift

    run = functools.partial(mjxshift.evaluate, task, "sb3", GRID, episodes)
    (result, first), *later = (timed(run) for _ in range(3))
    seconds = min(seconds for _, seconds in later)
    return live_steps(result) / seconds, first - seconds


def command(grid: Any, episodes: int, out: bool) -> tuple[float, float]:
    """Returns the seconds and the peak gigabytes of the whole command on Hopper, with no cache."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "grid.json")
        path.write_text(json.dumps(grid))
        arguments = ["Hopper-v5", "--policy", "sb3", "--grid", path, "--episodes", str(episodes)]
        arguments += ["--out", Path(folder, "out")] * out
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "mjxshift", "evaluate", *arguments], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("The command failed.")
        return time.perf_counter() - start, usage.ru_maxrss / 2**20


def warm() -> None:
    rows = []
    for task, target in TASKS.items():
        steps, seconds = gymnasium_loop(task, 2)
        rate, compiling = warm_rate(task, 200)
        peer = steps / seconds
        ratio = f"{rate / peer:.0f}x"
        rows.append([task, f"{rate:,.0f}", f"{peer:,.0f}", ratio, target, f"{compiling:.1f} s"])
    columns = ["task", "evaluate", "Gymnasium loop", "ratio", "floor / aim", "compile"]
    show("Live steps a second, warm, 200 episodes a condition", columns, rows)


def cold() -> None:
    _, peer = gymnasium_loop("Hopper-v5", 20)
    rows = []
    for out in (False, True):
        seconds = min(command(GRID, 20, out)[0] for _ in range(2))
        what = "with files and report" if out else "table only"
        rows.append([what, f"{seconds:.1f}", f"{peer:.1f}", f"{peer / seconds:.1f}x", "4x / 10x"])
    columns = ["output", "command", "Gymnasium loop", "ratio", "floor / aim"]
    show("Seconds for Hopper, cold, 20 episodes a condition", columns, rows)


def cores() -> None:
    code = "import evaluate; print(evaluate.warm_rate('Hopper-v5', 400)[0])"
    rates = []
    for count in (1, 2):
        pin(count)
        rates.append(float(subprocess.check_output([sys.executable, "-c", code], cwd=sys.path[0])))
    pin()
    row = [*(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.2f}x", "1.6x"]
    show("Hopper steps a second, warm", ["one core", "two cores", "ratio", "floor"], [row])


def memory() -> None:
    runs = [("25 conditions", GRID, 200, 1.5), ("25 conditions", GRID, 2000, 1.5)]
    rows = [
        [name, episodes, f"{command(grid, episodes, True)[1]:.2f}", limit]
        for name, grid, episodes, limit in [*runs, ("50 x 50 sweep", SWEEP, 20, 2)]
    ]
    show("Peak memory of the command on Hopper", ["grid", "episodes", "GB", "limit"], rows)


def sweep() -> None:
    import mjxshift
    from mjxshift.evaluation.evaluate import write_folder

    plain, _ = warm_rate("Hopper-v5", 200)
    run = functools.partial(mjxshift.evaluate, "Hopper-v5", "sb3", SWEEP, 20)
    (_, first), (result, seconds) = timed(run), timed(run)
    with tempfile.TemporaryDirectory() as folder:
        _, writing = timed(lambda: write_folder(result, Path(folder)))
    rate = live_steps(result) / seconds
    rows = [
        ["steps a second", f"{rate:,.0f}", f"{plain:,.0f}", f"{rate / plain:.0%}", "80% or more"],
        [
            "statistics, files, report",
            f"{writing:.1f} s",
            f"{seconds:.1f} s",
            f"{writing / seconds:.0%}",
            "under 10%",
        ],
    ]
    title = f"A 50 x 50 sweep on Hopper, 20 episodes each (compile {max(first - seconds, 0):.1f} s)"
    show(title, ["", "sweep", "beside", "ratio", "target"], rows)


if __name__ == "__main__":
    pin()
    parts = {part.__name__: part for part in (warm, cold, cores, memory, sweep)}
    for name in sys.argv[1:] or parts:
        if name != "cores" or len(ALL_CORES) > 1:
            parts[name]()
