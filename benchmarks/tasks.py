"""Each native task beside its original: the engines that take it, its error and its speed.

    python benchmarks/tasks.py [PATTERN ...] [--write]

A pattern is an id with wildcards, as in 'dmc:*'; by default one task of each suite is measured.
`--write` puts the rows into the table of docs/task-figures.md and keeps its other rows. Both
sides play random actions on one core, for 100 steps from each reset, and never stop at a fall.
"""

import argparse
import contextlib
import fnmatch
import importlib.metadata
import os
import platform
import re
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import cpu_seconds, pin, show

pin()
ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
os.environ.setdefault("MUJOCO_GL", "disable")

import gymnasium  # noqa: E402
import jax  # noqa: E402
import numpy as np  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.physics.mjx import coverage  # noqa: E402
from mjxshift.tasks.registry import entries, is_installed  # noqa: E402
from tests.tasks import originals  # noqa: E402
from tests.tasks.manipulation import originals as manipulation  # noqa: E402

PAGE = ROOT / "docs" / "task-figures.md"
BEGIN, END = "<!-- benchmarks/tasks.py writes from here -->", "<!-- to here -->"
COLUMNS = ["Task", "Status", "Engines", "Error: median / p99", "Steps/s", "Over original"]
DEFAULT = ["CartPole-v1", "Ant-v5", "PointMaze_UMaze-v3", "dmc:walker-walk", "FetchReach-v4"]
STEPS, STATES = 100, 128
BATCH = {"analytic": 1024, "fused": 256, "mujoco": 16}


def suite_of(task_id: str) -> str:
    return str(entries()[task_id].factory).split(".")[2]


def step_based_ids() -> list[str]:
    return [
        task_id
        for task_id, entry in entries().items()
        if str(entry.factory).startswith("mjxshift.tasks.") and not entry.alias
    ]


def engines_of(env: Any) -> str:
    """The one that `auto` takes on a CPU comes first."""
    pytrees, names = env.task_info.pytrees, [env.engine]
    if pytrees is not None:
        exact = not (
            coverage.unsupported(pytrees, env.task_info.writes.model)
            or coverage.approximated(pytrees.mj_model)
        )
        names += ["mujoco", *["mjx"] * exact]
    return ", ".join(dict.fromkeys(names))


def compared(task_id: str, env: Any) -> tuple[np.ndarray, Any] | None:
    """Returns the error of each visited state and the original, if one can be installed."""
    if task_id in originals.native_ids():
        source = originals.original(task_id)
        starts, actions, expected = originals.visit(source, STATES)
        if task_id == "dmc:quadruped-escape":
            # Each reset would open OpenGL, to upload the terrain.
            kind = type(source.physics)
            source.physics.__class__ = type(kind.__name__, (kind,), {"contexts": None})
        return originals.errors(originals.replay(env, starts, actions)[0], expected), source.env
    if suite_of(task_id) == "metaworld":
        arm: Any = manipulation.MetaWorld(task_id.removeprefix("metaworld:").removesuffix("-v3"))
    elif suite_of(task_id) == "fetch":
        arm = manipulation.Fetch(task_id)
    else:
        return None
    starts, actions, expected = manipulation.visit(arm, 3, 80)
    return originals.errors(manipulation.Native(env).replay(starts, actions)[1], expected), arm.env


def random_actions(space: gymnasium.Space, episodes: int) -> np.ndarray:
    if isinstance(space, gymnasium.spaces.Box) and np.max(space.high) > 1e6:
        # The bounds of `lqr` only stand for none, and such actions would blow it up.
        space = gymnasium.spaces.Box(-1, 1, space.shape)
    batch = gymnasium.vector.utils.batch_space(space, episodes * STEPS)
    batch.seed(0)
    return batch.sample().reshape(episodes, STEPS, *space.shape)


def native_player(env: Any, episodes: int) -> Callable[[], Any]:
    def step(state: Any, action: Any) -> Any:
        state = env.step(state, action)
        return state, jax.tree.map(lambda part: part.sum(), (state.obs, state.reward, state.done))

    def episode(key: jax.Array, actions: jax.Array) -> Any:
        return jax.lax.scan(step, env.reset(key), actions)[1]

    keys = jax.random.split(jax.random.key(0), episodes)
    inputs = keys, jax.device_put(random_actions(env.action_space, episodes))
    play = jax.jit(jax.vmap(episode)).lower(*inputs).compile()
    return lambda: jax.block_until_ready(play(*inputs))


def original_player(source: Any, space: gymnasium.Space, episodes: int) -> Callable[[], None]:
    actions = random_actions(space, episodes)

    def play() -> None:
        for episode in actions:
            source.reset()
            for action in episode:
                source.step(action)

    return play


def measure(task_id: str) -> tuple[list[str], float]:
    """Returns the task's row, and the seconds that loading and compiling it took."""
    began = time.process_time()
    env = mjxshift.load(task_id)
    episodes = BATCH[env.engine]
    ours = native_player(env, episodes)
    compiling = time.process_time() - began
    row = [f"`{task_id}`", "native", engines_of(env)]
    if (comparison := compared(task_id, env)) is None:
        return [*row, "", f"{_rounded(episodes * STEPS / cpu_seconds(ours, 2)):,}", ""], compiling
    errors, source = comparison
    theirs = original_player(source, env.action_space, 3)
    # Taking turns puts both under the same load from other processes.
    times = np.min([(cpu_seconds(ours), cpu_seconds(theirs)) for _ in range(2)], 0)
    rate, peer = np.array([episodes, 3]) * STEPS / times
    sizes = np.quantile(errors, [0.5, 0.99])
    error = " / ".join(f"{size:.0e}".replace("e-0", "e-") if size else "0" for size in sizes)
    ratio = f"{rate / peer:.1f}x" if rate < 10 * peer else f"{_rounded(rate / peer):,}x"
    return [*row, error, f"{_rounded(rate):,}", ratio], compiling


def _rounded(value: float) -> int:
    return int(float(f"{value:.2g}"))


def write(measured: dict[str, list[str]]) -> None:
    """Hosted tasks are their originals, so a row each would say the same; they share one."""
    before, table, after = re.split(f"{BEGIN}|{END}", PAGE.read_text("utf-8"))
    lines = [line[1:-1].split("|") for line in table.splitlines() if line.startswith("| `")]
    kept = {cells[0].strip(" `"): [cell.strip() for cell in cells] for cells in lines}
    rows, hosted = [], dict[str, list[str]]()
    for task_id in step_based_ids():
        if entries()[task_id].hosted:
            family = re.match(r"dmc:\w+|[A-Za-z][a-z]*", task_id)[0]  # type: ignore[index]
            hosted.setdefault(family, []).append(f"`{task_id}`")
        elif row := measured.get(task_id, kept.get(task_id)):
            rows.append(row)
    rows += [[", ".join(ids), "hosted", "its own code", "", "", ""] for ids in hosted.values()]
    rule = ["---"] * 3 + ["--:"] * 3
    text = "\n".join(f"| {' | '.join(row)} |" for row in [COLUMNS, rule, *rows])
    PAGE.write_text(f"{before}{BEGIN}\n{machine()}\n\n{text}\n{END}{after}", "utf-8")


def machine() -> str:
    processor = platform.processor()
    with contextlib.suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]  # type: ignore[index]
    versions = map(importlib.metadata.version, ("mujoco", "jax"))
    return "Measured on one core of {}, with MuJoCo {} and JAX {}.".format(processor, *versions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=DEFAULT)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    native = [task_id for task_id in step_based_ids() if not entries()[task_id].hosted]
    chosen = []
    for pattern in options.patterns:
        chosen += fnmatch.filter(native, pattern) or sys.exit(f"No native task is {pattern!r}.")
    warnings.simplefilter("ignore")
    rows: list[list[object]] = []
    for task_id in dict.fromkeys(chosen):
        if not is_installed(entries()[task_id].extra):
            print(f"{task_id} is left out: it needs the extra {entries()[task_id].extra}.")
            continue
        row, compiling = measure(task_id)
        rows.append([task_id, *row[2:], f"{compiling:.1f}"])
        if options.write:
            write({task_id: row})
        if len(rows) % 16 == 0:
            jax.clear_caches()
    show("Native tasks on one core", ["Task", *COLUMNS[2:], "Compile s"], rows)


if __name__ == "__main__":
    main()
