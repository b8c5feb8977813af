"""Steps per second of the native Meta-World and Fetch tasks, beside the originals.

    python benchmarks/manipulation.py [TASK ...] [--batch 128]

Both sides play whole episodes of random actions, resets included. The originals are made by
`gymnasium.make`, as their manuals say. The figure for all cores needs a quiet machine.
"""

import argparse
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

from common import ALL_CORES, cpu_seconds, pin, show

TASKS = (
    "metaworld:reach-v3",
    "metaworld:pick-place-v3",
    "metaworld:drawer-open-v3",
    "FetchReach-v4",
    "FetchPickAndPlace-v4",
)
ORIGINAL_STEPS = 2000
ROUNDS = 3


def original(task_id: str) -> Callable[[], None]:
    """Returns a function that plays `ORIGINAL_STEPS` steps."""
    import gymnasium
    import numpy as np

    from mjxshift.tasks.workarounds import repair_metaworld, repair_robotics

    if task_id.startswith("metaworld:"):
        repair_metaworld()
        env = gymnasium.make("Meta-World/MT1", env_name=task_id.partition(":")[2], seed=0)
    else:
        repair_robotics()
        env = gymnasium.make(task_id)
    actions = np.random.default_rng(0).uniform(-1, 1, (ORIGINAL_STEPS, 4)).astype(np.float32)

    def play() -> None:
        done = True
        for action in actions:
            if done:
                env.reset()
            done = any(env.step(action)[2:4])

    return play


def native(task_id: str, batch: int) -> tuple[Callable[[], Any], int]:
    """Returns a compiled function that plays a batch of episodes, and their steps in all."""
    import jax

    import mjxshift

    env = mjxshift.load(task_id, engine="mujoco")

    def step(state: Any, action: Any) -> Any:
        state = env.step(state, action)
        return state, jax.tree.map(lambda part: part.sum(), (state.obs, state.reward, state.info))

    def episode(key: jax.Array) -> Any:
        actions = jax.random.uniform(key, (env.task.max_episode_steps, 4), minval=-1)
        return jax.lax.scan(step, env.reset(key), actions)[1]

    keys = jax.random.split(jax.random.key(0), batch)
    play = jax.jit(jax.vmap(episode)).lower(keys).compile()
    return lambda: jax.block_until_ready(play(keys)), batch * env.task.max_episode_steps


def measure(task_id: str, batch: int, cores: int) -> dict[str, float]:
    pin(cores)
    warnings.simplefilter("ignore")
    import mjxshift.envs.load  # noqa: F401

    began = time.process_time()
    play, steps = native(task_id, batch)
    compile_seconds = time.process_time() - began
    if cores > 1:
        began = time.perf_counter()
        play()
        return {"native": steps / (time.perf_counter() - began)}
    # Taking turns puts both under the same load from other processes.
    theirs = original(task_id)
    times = [(cpu_seconds(play), cpu_seconds(theirs)) for _ in range(ROUNDS if steps < 1e4 else 1)]
    ours, peer = map(min, zip(*times, strict=True))
    return {"native": steps / ours, "original": ORIGINAL_STEPS / peer, "compile": compile_seconds}


def in_new_process(task_id: str, batch: int, cores: int) -> dict[str, float]:
    """JAX and MuJoCo count the cores once, when they start."""
    command = [sys.executable, __file__, task_id, f"--batch={batch}", f"--cores={cores}"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--cores", type=int, help="measure one task on so many cores, as JSON")
    options = parser.parse_args()
    if options.cores:
        print(json.dumps(measure(options.tasks[0], options.batch, options.cores)))
        return
    rows: list[list[object]] = []
    for task_id in options.tasks:
        one = in_new_process(task_id, options.batch, 1)
        many = in_new_process(task_id, options.batch, len(ALL_CORES))["native"]
        rows.append(
            [
                task_id,
                f"{one['original']:,.0f}",
                f"{one['native']:,.0f}",
                f"{one['native'] / one['original']:.2f}",
                3 if task_id.startswith("metaworld:") else 1.5,
                f"{many:,.0f} ({many / one['native']:.2f}x)",
                f"{one['compile']:.1f} s",
            ]
        )
    columns = ["Task", "Original", "Native", "Ratio", "Target", f"{len(ALL_CORES)} cores"]
    show("Steps per second on one core", [*columns, "Load and compile"], rows)


if __name__ == "__main__":
    main()
