"""The bundled policies are good, here and in stock Gymnasium, and say how they were made."""

import gymnasium
import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.files import describe_policy
from tests.toys import grid_of

FLOORS = {
    "Hopper-v5": 2500,
    "Walker2d-v5": 3500,
    "HalfCheetah-v5": 4000,
    "CartPole-v1": 475,
    "Pendulum-v1": -200,
}


@pytest.mark.parametrize("task", FLOORS)
def test_a_bundled_policy_does_as_well_in_gymnasium(task):
    paths = [path for variant, path in bundled_policies(task).items() if variant != "sb3"]
    envs = gymnasium.make_vec(task, 20 if task == "Pendulum-v1" else 3, "sync")
    assert len(paths) == (2 if task.endswith("-v5") else 1)
    for path in paths:
        assert describe_policy(path)["origin"].startswith(f"mjxshift train {task}")
        act, (obs, _) = jax.jit(jax.vmap(mjxshift.load_policy(path))), envs.reset(seed=0)
        returns, running = np.zeros(len(obs)), np.ones(len(obs), bool)
        while running.any():
            obs, reward, terminated, truncated, _ = envs.step(np.asarray(act(obs)))
            returns += reward * running
            running &= ~(terminated | truncated)
        assert np.median(returns) > FLOORS[task]


def test_the_bundled_primitive_reaches_unseen_goals():
    result = mjxshift.evaluate("Reacher5dProMP-v0", grid=grid_of(), episodes=256)
    assert result["nominal"].columns["metric/final_distance"].mean() < 0.02
