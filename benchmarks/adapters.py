"""The Gymnasium adapters beside Gymnasium's own environments and EnvPool, on one core.

Actions are random, so episodes are short and the resets count. EnvPool is used if it is installed.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

from common import cpu_seconds, pin, show

pin()

import gymnasium  # noqa: E402
import numpy as np  # noqa: E402

import mjxshift  # noqa: E402

TASK, LANES, REPEATS = "Hopper-v5", 1024, 3
COMPOSITION = [
    mjxshift.ShiftSpec("dynamics", "scale", {"param": "gravity", "factor": 1.2}),
    mjxshift.ShiftSpec(
        "dynamics", "scale", {"param": "actuator_gear", "index": "all", "factor": 0.8}
    ),
    mjxshift.ShiftSpec("latency", "fixed", {"steps": 1}),
    mjxshift.ShiftSpec("observation", "gauss", {"sigma": 0.05}),
]


def measure(make: Callable[[], Any], lanes: int | None, steps: int) -> tuple[float, float]:
    """Returns the steps per CPU second, and the CPU seconds up to the end of the first step."""
    shape = (steps, 3) if lanes is None else (steps, lanes, 3)
    actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    made = []

    def start() -> None:
        made.append(make())
        made[0].reset()
        made[0].step(actions[0])

    def run() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = made[0].step(action)
            if lanes is None and (terminated or truncated):
                made[0].reset()

    setup = cpu_seconds(start)
    run()  # The lanes of a batch begin in step, and drift apart.
    return steps * (lanes or 1) / cpu_seconds(run, REPEATS), setup


def table(title: str, figures: dict[str, tuple[float, float]], peers: dict[str, float]) -> None:
    """`peers` gives the ratio that is the target against each."""
    columns = ["", "steps/s", "setup, s", *(f"x {p} (target {t:g})" for p, t in peers.items())]
    rows: list[list[object]] = [
        [name, f"{rate:,.0f}", f"{setup:.1f}", *(f"{rate / figures[p][0]:.1f}" for p in peers)]
        for name, (rate, setup) in figures.items()
    ]
    show(title, columns, rows)


def main() -> None:
    singles = {
        "make": lambda: mjxshift.make(TASK, seed=0),
        "make_robust, four shifts": lambda: mjxshift.make_robust(TASK, COMPOSITION, seed=0),
        "make, mujoco engine": lambda: mjxshift.make(TASK, seed=0, engine="mujoco"),
        "Gymnasium": lambda: gymnasium.make(TASK),
    }
    figures = {name: measure(make, None, 4000) for name, make in singles.items()}
    table(f"One {TASK}", figures, {"Gymnasium": 1})

    batches = {
        "make_vec": lambda: mjxshift.make_vec(TASK, LANES, seed=0),
        "make_vec, same_step": lambda: mjxshift.make_vec(TASK, LANES, autoreset_mode="same_step"),
        "make_vec, four shifts": lambda: mjxshift.make_vec(TASK, LANES, COMPOSITION, seed=0),
    }
    figures = {name: measure(make, LANES, 200) for name, make in batches.items()}
    # Its cost per step does not depend on the batch size, and its memory does.
    figures["SyncVectorEnv of 64"] = measure(lambda: gymnasium.make_vec(TASK, 64, "sync"), 64, 100)
    peers = {"SyncVectorEnv of 64": 25.0}
    if importlib.util.find_spec("envpool"):
        import envpool

        figures["EnvPool"] = measure(
            lambda: envpool.make_gymnasium(TASK, num_envs=LANES, num_threads=1), LANES, 20
        )
        peers["EnvPool"] = 15
    table(f"{LANES:,} of {TASK}", figures, peers)


if __name__ == "__main__":
    main()
