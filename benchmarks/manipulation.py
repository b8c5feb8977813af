"""Whole episodes of the manipulation suites, resets included, beside the fastest peer.

    pip install envpool==1.2.5
    python benchmarks/manipulation.py [TASK ...] [--batch 64]

Both sides play random actions on one core, and take turns. The peer is EnvPool's port for
Meta-World and Fetch, and dm_control itself for its tasks. Meta-World's ten are those of MT10.
"""

import argparse
import os
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

from common import cpu_seconds, pin, show

pin()
os.environ.setdefault("MUJOCO_GL", "disable")

import jax  # noqa: E402
import numpy as np  # noqa: E402

import mjxshift  # noqa: E402
from mjxshift.tasks.metaworld.ids import MT10  # noqa: E402

TASKS = [
    *(f"metaworld:{name}-v3" for name in MT10),
    "FetchPickAndPlace-v4",
    "dmc:quadruped-walk",
    "dmc:manipulator-bring_ball",
]
PEER_STEPS, TURNS = 2000, 2

Player = tuple[Callable[[], Any], int]
"""A function that plays episodes, and their steps in all."""


def envpool_player(task_id: str, space: Any, horizon: int) -> Player:
    import envpool

    name = task_id
    if task_id.startswith("metaworld:"):
        name = f"MetaWorld/{task_id[10:-3].title().replace('-', '')}-v3"
    lanes = PEER_STEPS // horizon
    env = envpool.make_gymnasium(name, num_envs=lanes, num_threads=1)
    actions = np.random.default_rng(0).uniform(space.low, space.high, (horizon, lanes, 4))

    def play() -> None:
        env.reset()
        for action in actions:
            env.step(action)

    return play, lanes * horizon


def dm_control_player(task_id: str, space: Any, horizon: int) -> Player:
    from dm_control import suite

    env = suite.load(*task_id.removeprefix("dmc:").split("-"), {"random": 0})
    shape = (PEER_STEPS // horizon, horizon, *space.shape)
    actions = np.random.default_rng(0).uniform(space.low, space.high, shape)

    def play() -> None:
        for episode in actions:
            env.reset()
            for action in episode:
                env.step(action)

    return play, shape[0] * horizon


def native_player(env: Any, batch: int) -> Player:
    space, horizon = env.action_space, env.task.max_episode_steps

    def step(state: Any, action: Any) -> Any:
        state = env.step(state, action)
        return state, jax.tree.map(lambda part: part.sum(), (state.obs, state.reward, state.info))

    def episode(key: jax.Array) -> Any:
        actions = jax.random.uniform(key, (horizon, *space.shape), float, space.low, space.high)
        return jax.lax.scan(step, env.reset(key), actions)[1]

    keys = jax.random.split(jax.random.key(0), batch)
    play = jax.jit(jax.vmap(episode)).lower(keys).compile()
    return lambda: jax.block_until_ready(play(keys)), batch * horizon


def measure(task_id: str, batch: int) -> tuple[float, float, float]:
    """Returns both sides' steps a second, and the seconds of loading and compiling."""
    began = time.process_time()
    env = mjxshift.load(task_id)
    ours = native_player(env, batch)
    compiling = time.process_time() - began
    peer = dm_control_player if task_id.startswith("dmc:") else envpool_player
    sides = ours, peer(task_id, env.action_space, env.task.max_episode_steps)
    turns = [[steps / cpu_seconds(play) for play, steps in sides] for _ in range(TURNS)]
    return *np.max(turns, 0), compiling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows: list[list[object]] = []
    sawyers = []
    for task_id in options.tasks:
        ours, peer, compiling = measure(task_id, options.batch)
        target = "20 / 60" if task_id.startswith("dmc:") else "6 / 15"
        if task_id.startswith("metaworld:"):
            sawyers.append(ours / peer)
            target = ""
        rates = f"{ours:,.0f}", f"{peer:,.0f}", f"{ours / peer:.1f}"
        rows.append([task_id, *rates, target, f"{compiling:.1f} s"])
    if sawyers:
        mean = statistics.geometric_mean(sawyers)
        rows.append(["Meta-World, geometric mean", "", "", f"{mean:.1f}", "6 / 15", ""])
    columns = ["Task", "mjxshift", "Peer", "Ratio", "Floor / aim", "Load and compile"]
    show("Steps a second on one core", columns, rows)


if __name__ == "__main__":
    main()
