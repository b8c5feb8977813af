"""`evaluate` on Playground's robots with its ONNX policies, beside EnvPool's bare stepping.

Run `python benchmarks/robots.py FOLDER [command] [warm] [imported]`; by default all three. FOLDER
is `mujoco_playground/experimental/sim2sim/onnx` in a clone of Playground. It needs the extras
`playground` and `onnx`, `envpool`, and `MENAGERIE_ROOT`.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import cpu_seconds, pin, show

ROBOTS = {"Go1JoystickFlatTerrain": "go1_policy.onnx", "G1JoystickFlatTerrain": "g1_policy.onnx"}
GO1 = "Go1JoystickFlatTerrain"
NOMINAL = {"grid": [{"name": "nominal"}]}


def evaluation(task: str, policy: Any, episodes: int) -> tuple[Any, int]:
    """Returns a function that evaluates, once it is warm, and the live steps that it takes."""
    import mjxshift

    run = functools.partial(mjxshift.evaluate, task, policy, NOMINAL, episodes)
    return run, int(run()["nominal"].lengths.sum())


def envpool_stepping(name: str) -> tuple[Any, int]:
    import envpool
    import numpy as np

    env = envpool.make_gymnasium(f"{name}-v1", num_envs=16, num_threads=1)
    env.reset()
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (200, 16, *env.action_space.shape))
    return lambda: [env.step(action) for action in actions], 200 * 16


def rates(*sides: tuple[Any, int]) -> list[float]:
    """The sides take turns, so that a slow minute of the machine meets them all."""
    turns = [[steps / cpu_seconds(run) for run, steps in sides] for _ in range(3)]
    return [max(side) for side in zip(*turns, strict=True)]


def warm(folder: Path) -> None:
    rows = []
    for name, file in ROBOTS.items():
        sides = evaluation(f"playground:{name}", folder / file, 512), envpool_stepping(name)
        ours, peer = rates(*sides)
        rows.append([name, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.1f}x", "15x / 30x"])
    columns = ["task", "evaluate", "EnvPool, no policy", "ratio", "floor / aim"]
    show("Live steps a second on one core, warm, 512 episodes", columns, rows)


def command(folder: Path) -> None:
    pin(2)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        variables = os.environ | {"MJXSHIFT_NO_CACHE": "", "MJXSHIFT_CACHE_DIR": f"{scratch}/cache"}
        for run, limit in (("first", "90 s"), ("second", "45 s")):
            words = ["evaluate", f"playground:{GO1}", "--policy", str(folder / ROBOTS[GO1])]
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, "-m", "mjxshift", *words, "--out", f"{scratch}/{run}"],
                stdout=subprocess.DEVNULL,
                env=variables,
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit("The command failed.")
            seconds = time.perf_counter() - start
            rows.append([run, f"{seconds:.0f}", f"{usage.ru_maxrss / 2**20:.2f}", f"{limit}, 2 GB"])
    pin()
    show("Go1's default grid and report, on two cores", ["run", "seconds", "GB", "limit"], rows)


def imported(folder: Path) -> None:
    """The same weights as a native policy, and after a trip through an ONNX file."""
    import mjxshift
    from mjxshift.policies.bundled import bundled_policies

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for task, episodes in (("Hopper-v5", 4096), (f"playground:{GO1}", 512)):
            native = mjxshift.load_policy(bundled_policies(task)["default"])
            mjxshift.export_onnx(native, f"{scratch}/policy.onnx", overwrite=True)
            policies = mjxshift.import_policy(f"{scratch}/policy.onnx"), native
            ours, peer = rates(*(evaluation(task, policy, episodes) for policy in policies))
            rows.append([task, f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.0%}", "90%"])
    show("Live steps a second, warm", ["task", "imported", "native", "ratio", "floor"], rows)


if __name__ == "__main__":
    pin()
    # A child's peak memory starts at its parent's, so the command runs while this one is small.
    parts = {part.__name__: part for part in (command, warm, imported)}
    for name in sorted(sys.argv[2:] or parts, key=list(parts).index):
        parts[name](Path(sys.argv[1]))
