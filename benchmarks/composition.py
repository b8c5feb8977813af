"""Composed and per-step shifts on Hopper, beside the same shifts around a Gymnasium loop.

Run `python benchmarks/composition.py [warm] [cold]`; by default both. Each side has one core and
the bundled 64 x 64 `sb3` policy, and times are CPU seconds.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import cpu_seconds, pin, show
from gymnasium_shifts import NumpyPolicy, play


def shift(name: str, schedule: Any = None, **params: Any) -> dict[str, Any]:
    target, mode = name.split("/")
    return {"target": target, "mode": mode, "params": params, "schedule": schedule}


def gear(factor: float, **schedule: Any) -> dict[str, Any]:
    params = {"param": "actuator_gear", "index": "all", "factor": factor}
    return shift("dynamics/scale", schedule or None, **params)


FOUR_SHIFTS = [
    shift("dynamics/scale", param="gravity", factor=1.2),
    gear(0.8),
    shift("latency/fixed", steps=1),
    shift("observation/gauss", sigma=0.05),
]


def channels(obs_std: list[float]) -> dict[str, list[dict[str, Any]]]:
    """Five conditions each on the observation, the action, the dynamics and the timing."""
    shifts = [
        shift("observation/relative", frac=0.1, ref_std=obs_std),
        shift("observation/uniform", range=0.1),
        shift("observation/gauss", sigma=0.1),
        *(shift("observation/adversarial", eps=eps, steps=10) for eps in (0.02, 0.05)),
        shift("action/uniform", range=0.1),
        shift("action/gauss", sigma=0.1),
        shift("action/shift", shift=0.05),
        *(shift("action/oppose", eps=eps) for eps in (0.1, 0.2)),
        gear(0.8),
        gear(1.0, type="linear", start=1.0, end=0.8, t1=1000),
        gear(1.0, type="sine", start=0.8, end=1.2, period=500),
        shift("dynamics/push", interval=250, duration=12, force=60.0, direction="random_x"),
        shift("transition/gauss", q_sigma=0.001, v_sigma=0.01),
        *(shift("latency/interp", low=high / 2, high=high) for high in (0.004, 0.008, 0.016)),
        shift("latency/fixed", steps=1),
        shift("latency/buffer", low=0, high=1),
    ]
    return {"nominal": []} | {f"{s['target']}_{s['mode']}_{n}": [s] for n, s in enumerate(shifts)}


def grid_of(conditions: dict[str, Any]) -> dict[str, Any]:
    return {"grid": [{"name": name, "shifts": shifts} for name, shifts in conditions.items()]}


def numpy_policy() -> NumpyPolicy:
    import mjxshift
    from mjxshift.policies.bundled import bundled_policies

    return NumpyPolicy(mjxshift.load_policy(bundled_policies("Hopper-v5")["sb3"]))


def disagreement(ours: Any, theirs: Any) -> float:
    """The gap between two mean returns, as a share of four standard errors plus 1%."""
    error = np.sqrt(np.var(ours) / len(ours) + np.var(theirs) / len(theirs))
    return abs(np.mean(ours) - np.mean(theirs)) / (4 * error + 0.01 * abs(np.mean(theirs)))


def warm(episodes: int = 5000) -> None:
    import mjxshift

    policy, start = numpy_policy(), time.process_time()
    returns, steps = play(FOUR_SHIFTS, policy, 150)
    peer, results = steps / (time.process_time() - start), []

    def run() -> None:
        results.append(
            mjxshift.evaluate("Hopper-v5", "sb3", grid_of({"four": FOUR_SHIFTS}), episodes)
        )

    first, seconds = cpu_seconds(run), cpu_seconds(run, 2)
    ours = results[-1]["four"]
    rate = ours.lengths.sum() / seconds
    show(
        f"Live steps a second under gravity, gear, delay and noise; warm, {episodes} episodes",
        ["evaluate", "Gymnasium loop", "ratio", "target", "compile", "mean return", "the loop's"],
        [
            [
                *(f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.0f}x", "25x"),
                *(
                    f"{first - seconds:.1f} s",
                    f"{ours.returns.mean():.0f}",
                    f"{returns.mean():.0f}",
                ),
            ]
        ],
    )


def cold(episodes: int = 20) -> None:
    import mjxshift

    policy = numpy_policy()
    conditions = channels(policy.std.tolist())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "grid.json")
        path.write_text(json.dumps(grid_of(conditions)))
        arguments = ["Hopper-v5", "--policy", "sb3", "--grid", path, "--episodes", str(episodes)]
        command = [sys.executable, "-m", "mjxshift", "evaluate", *arguments]
        uncached = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        start = sum(os.times()[2:4])
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=uncached)
        seconds = sum(os.times()[2:4]) - start
    start = time.process_time()
    theirs = {name: play(shifts, policy, episodes)[0] for name, shifts in conditions.items()}
    peer = time.process_time() - start
    ours = mjxshift.evaluate("Hopper-v5", "sb3", grid_of(conditions), episodes)
    agreeing = sum(disagreement(ours[name].returns, theirs[name]) <= 1 for name in conditions)
    show(
        f"Seconds for {len(conditions)} conditions with attacks; cold, {episodes} episodes each",
        ["whole command", "Gymnasium loop", "share", "target", "mean returns that agree"],
        [[f"{seconds:.1f}", f"{peer:.1f}", f"{seconds / peer:.0%}", "under 25%", agreeing]],
    )


if __name__ == "__main__":
    pin()
    for part in sys.argv[1:] or ["warm", "cold"]:
        {"warm": warm, "cold": cold}[part]()
