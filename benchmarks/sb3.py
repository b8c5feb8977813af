"""Stable-Baselines3's PPO on `make_sb3_vec`, beside its own `DummyVecEnv`, on one core.

`python benchmarks/sb3.py [collect | learn]` needs the extra `sb3`. All times are CPU seconds.
"""

import sys
import time
from typing import Any

from common import cpu_seconds, pin, show

pin()

import numpy as np  # noqa: E402
import torch  # noqa: E402
from stable_baselines3 import PPO  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.vec_env import VecNormalize, sync_envs_normalization  # noqa: E402

import mjxshift  # noqa: E402

TASK, WIDTHS, REPEATS = "Hopper-v5", (16, 64, 256, 1024), 3
SEEDS, LANES, STEPS, EPISODES = (0, 1, 2), 256, 3_000_000, 20
SETTINGS: dict[str, Any] = {
    "n_steps": 64,
    "batch_size": 1024,
    "n_epochs": 5,
    "learning_rate": lambda remaining: 1e-3 * remaining,
    "policy_kwargs": {"log_std_init": -0.5},
}


def collection_rate(envs: Any, steps: int) -> float:
    """Returns the steps per second of `collect_rollouts`, with PPO's default, untrained policy."""
    model = PPO("MlpPolicy", envs, n_steps=steps, seed=0, device="cpu")
    _, callback = model._setup_learn(steps)

    def collect() -> None:
        model.collect_rollouts(envs, callback, model.rollout_buffer, steps)

    collect()  # This compiles, and lets the lanes drift apart.
    seconds = cpu_seconds(collect, REPEATS)
    envs.close()
    return steps * envs.num_envs / seconds


def compare_collection() -> None:
    rows: list[list[object]] = []
    for lanes in WIDTHS:
        ours = collection_rate(mjxshift.make_sb3_vec(TASK, lanes), 256)
        theirs = collection_rate(make_vec_env(TASK, lanes), max(4096 // lanes, 16))
        rows.append([lanes, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"])
    columns = ["environments", "make_sb3_vec, steps/s", "DummyVecEnv, steps/s", "ratio"]
    show(f"PPO's collect_rollouts on {TASK}", columns, rows)


def learn(seed: int) -> list[object]:
    """The time includes compiling. The final policy is scored on Gymnasium's own environment."""
    start = time.process_time()
    envs = VecNormalize(mjxshift.make_sb3_vec(TASK, LANES))
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu", **SETTINGS).learn(STEPS)
    seconds = time.process_time() - start
    stock = VecNormalize(make_vec_env(TASK, EPISODES, seed=1000), training=False)
    sync_envs_normalization(envs, stock)
    mean, deviation = evaluate_policy(model, stock, EPISODES)
    training = np.mean([episode["r"] for episode in model.ep_info_buffer])
    return [seed, f"{seconds:.0f}", f"{training:,.0f}", f"{mean:,.0f} ± {deviation:,.0f}"]


def main() -> None:
    torch.set_num_threads(1)
    parts = sys.argv[1:] or ["collect", "learn"]
    if "collect" in parts:
        compare_collection()
    if "learn" in parts:
        columns = ["seed", "seconds", "ep_rew_mean", f"in Gymnasium, {EPISODES} episodes"]
        show(f"PPO learns {TASK} in {STEPS:,} steps", columns, [learn(seed) for seed in SEEDS])


if __name__ == "__main__":
    main()
