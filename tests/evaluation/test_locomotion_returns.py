"""Whole evaluations beside stock Gymnasium."""

import json
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.bundled import bundled_policies
from tests.toys import grid_of, scale, shift

REFERENCE = json.loads((Path(__file__).parent / "data/gymnasium_returns.json").read_bytes())
AXES = {
    "gravity": {"param": "gravity"},
    "morphology": {"param": "body_pos_xyz", "index": "all"},
    "gear": {"param": "actuator_gear", "index": "all"},
}


def assert_agree(returns, mean, std, episodes, what):
    """Within four standard errors of the difference, plus 1%."""
    error = np.sqrt(returns.var() / len(returns) + std**2 / episodes)
    assert abs(returns.mean() - mean) <= 4 * error + 0.01 * abs(mean), what


@pytest.mark.slow_except("Hopper")
@pytest.mark.filterwarnings("ignore:.*moves the root body")
@pytest.mark.parametrize("task", REFERENCE)
def test_every_condition_has_the_return_that_it_has_in_gymnasium(task):
    named = [name.split("_") for name in REFERENCE[task] if name != "nominal"]
    grid = grid_of(**{f"{a}_{f}": [scale(factor=float(f), **AXES[a])] for a, f in named})
    result = mjxshift.evaluate(task, "sb3", grid, episodes=60)
    assert result.engine == "fused"
    assert result.summary["diverged"] == 0
    for name, reference in REFERENCE[task].items():
        assert_agree(result[name].returns, *reference, name)


def test_the_mujoco_engine_gives_the_returns_of_gymnasium_from_the_same_starts():
    policy, steps = mjxshift.load_policy(bundled_policies("Hopper-v5")["sb3"]), 60
    grid = grid_of(light=[scale("gravity", 0.8)])
    result = mjxshift.evaluate("Hopper-v5", policy, grid, 3, 5, "mujoco", max_episode_steps=steps)
    env, act = mjxshift.load("Hopper-v5", engine="mujoco"), jax.jit(policy)
    starts = jax.jit(lambda seed: env.data(env.reset(jax.random.key(seed))))
    for name, gravity in (("nominal", 1), ("light", 0.8)):
        original = gymnasium.make("Hopper-v5").unwrapped
        original.model.opt.gravity *= gravity
        for episode, found in enumerate(result[name].returns):
            original.reset()
            start, total = starts(5 + episode), 0
            original.set_state(np.array(start.qpos), np.array(start.qvel))
            for _ in range(steps):
                total += original.step(np.array(act(original._get_obs())))[1]
            assert found == pytest.approx(total, rel=1e-4)


def test_draws_and_first_steps_do_not_depend_on_the_batch_size():
    drawn = shift("dynamics", "uniform", param="gravity", low=0.5, high=1.5)
    grid = {"grid": [{"name": "drawn", "shifts": [drawn]}]}
    one, seven, again = (
        mjxshift.evaluate("Hopper-v5", "sb3", grid, 20, batch_size=size, max_episode_steps=10)
        for size in (1, 7, 7)
    )
    (name,) = one["drawn"].drawn
    np.testing.assert_array_equal(one["drawn"].drawn[name], seven["drawn"].drawn[name])
    np.testing.assert_allclose(one["drawn"].returns, seven["drawn"].returns, rtol=1e-5)
    np.testing.assert_array_equal(seven["drawn"].returns, again["drawn"].returns)
