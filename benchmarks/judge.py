"""Plays a policy in Gymnasium's own environment, on C MuJoCo."""

from typing import Any

import gymnasium
import jax
import numpy as np

EPISODES = 50


def gymnasium_return(task: str, policy: Any) -> float:
    """The mean return of `EPISODES` episodes."""
    envs, act = gymnasium.make_vec(task, EPISODES, "sync"), jax.jit(jax.vmap(policy))
    obs, _ = envs.reset(seed=0)
    returns, running = np.zeros(EPISODES), np.ones(EPISODES, bool)
    while running.any():
        obs, reward, terminated, truncated, _ = envs.step(np.asarray(act(obs)))
        returns += reward * running
        running &= ~(terminated | truncated)
    return float(returns.mean())
