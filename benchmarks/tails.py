"""EPOpt, the curricula and PPO-Lagrangian on Hopper, with their defaults, on one core.

    python benchmarks/tails.py [ppo_lagrangian] [ppo] [epopt] [adr] [plr] [--seeds 3] [--steps N]

`ppo_lagrangian` learns the nominal task under a limit on the steps that it runs too fast. The
others learn under the bundled randomisation. Each final policy plays 1,024 fresh episodes of what
it was trained under, and as many of the nominal task. A method's seeds share one compilation,
whose time is part of the first's.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

from common import pin, show

pin()

import jax  # noqa: E402
import numpy as np  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.envs.shift_files import read_shifts  # noqa: E402
from mjxshift.machine import XLA_CPU_OPTIONS  # noqa: E402
from mjxshift.policies.bundled import RANDOMIZATION  # noqa: E402

warnings.filterwarnings("ignore", ".*moves the root body")

TASK, EPISODES = "Hopper-v5", 1024
SHIFTS = list(read_shifts(RANDOMIZATION))
COSTS, COST_LIMIT = [mjxshift.VelocityCost(limit=2.0)], 100
NOMINAL = {"name": "nominal"}


def trained(algo: str, seeds: int, **settings: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Yields each seed's policy, and the beginning of its row."""
    learner = mjxshift.learner(TASK, algo, **settings)
    learn = jax.jit(learner, compiler_options=XLA_CPU_OPTIONS)
    for seed in range(seeds):
        began = time.process_time()
        policy, _ = jax.block_until_ready(learn(jax.random.key(seed)))
        yield policy, [seed, f"{learner.steps:,}", f"{time.process_time() - began:.0f}"]


def constrained(seeds: int, steps: int | None) -> None:
    rows, settings = [], {"steps": steps, "transforms": COSTS, "cost_limit": COST_LIMIT}
    for policy, row in trained("ppo_lagrangian", seeds, **settings):
        result = mjxshift.evaluate(TASK, policy, {"grid": [NOMINAL]}, EPISODES, transforms=COSTS)
        returns, costs = result["nominal"].returns, result["nominal"].columns["cost"]
        rows.append([*row, f"{returns.mean():,.0f}", f"{costs.mean():.1f}", COST_LIMIT])
    columns = ["seed", "steps", "CPU s", "return (2,200)", "cost", "limit (within 10%)"]
    show(f"ppo_lagrangian under {COSTS[0]}", columns, rows)


def randomised(algo: str, seeds: int, steps: int | None) -> None:
    grid, rows = {"grid": [NOMINAL, {"name": "shifted", "shifts": SHIFTS}]}, []
    for policy, row in trained(algo, seeds, shifts=SHIFTS, steps=steps):
        result = mjxshift.evaluate(TASK, policy, grid, EPISODES)
        shifted = np.sort(result["shifted"].returns)
        parts = result["nominal"].returns, shifted, shifted[: EPISODES // 10]
        rows.append([*row, *(f"{part.mean():,.0f}" for part in parts)])
    columns = ["seed", "steps", "CPU s", "nominal (2,200)", "shifted", "its worst tenth"]
    show(f"{algo} under the bundled randomisation", columns, rows)


if __name__ == "__main__":
    methods = ["ppo_lagrangian", "ppo", "epopt", "adr", "plr"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=methods, help=", ".join(methods))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, help="in place of each method's default")
    options = parser.parse_args()
    for name in options.methods:
        if name == "ppo_lagrangian":
            constrained(options.seeds, options.steps)
        else:
            randomised(name, options.seeds, options.steps)
