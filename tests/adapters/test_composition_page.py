"""The results that RobustRLlib's documentation states for compositions."""

import functools

import numpy as np
import pytest

import mjxshift
from mjxshift import ShiftSpec, ShiftWarning, make_robust

FOUR_SHIFTS = """
env_id: Hopper-v5
seed: 0
shifts:
  - {target: dynamics, mode: scale, params: {param: gravity, factor: 1.2}}
  - {target: dynamics, mode: scale, params: {param: actuator_gear, index: all, factor: 0.8}}
  - {target: latency, mode: fixed, params: {steps: 1}}
  - {target: observation, mode: gauss, params: {sigma: 0.05}}
"""


def gravity(factor):
    return ShiftSpec("dynamics", "scale", {"param": "gravity", "factor": factor})


def noise(seed=None):
    return ShiftSpec("observation", "gauss", {"sigma": 0.05}, seed=seed)


def test_four_shifts_act_and_give_the_episode_of_the_same_grid_condition(tmp_path):
    (tmp_path / "config.yaml").write_text(FOUR_SHIFTS)
    config = mjxshift.load_config(tmp_path / "config.yaml")
    env = config.make()
    obs, _ = env.reset(seed=0)
    labels = ["gravity", "actuator_gear", "latency/fixed", "observation/gauss"]
    assert sorted(labels, key=str(env).index) == labels
    assert env.unwrapped.model.opt.gravity[2] == pytest.approx(-9.81 * 1.2)
    assert env.unwrapped.model.actuator_gear[:, 0] == pytest.approx([160] * 3)

    rewards, done = [], False
    while not done:
        obs, reward, done, _, _ = env.step(obs[2:5])
        rewards.append(reward)
    grid = {"grid": [{"name": "all_four", "shifts": config.shifts}]}
    result = mjxshift.evaluate("Hopper-v5", lambda obs: obs[2:5], grid, episodes=1, seed=0)
    assert result["all_four"].lengths[0] == len(rewards)
    assert result["all_four"].returns[0] == pytest.approx(sum(rewards), rel=1e-4)


@pytest.mark.filterwarnings("ignore:.*changes only pictures")
def test_a_colour_and_a_displacement_cross():
    moved = {"param": "body_pos_xyz", "index": "foot", "offset": [0.06, 0.0, 0.0]}
    crossed = [
        ShiftSpec("appearance", "hue", {"geom": "torso_geom", "degrees": 120}),
        ShiftSpec("dynamics", "translate", moved),
    ]
    env = make_robust("Hopper-v5", shifts=crossed, seed=0)
    model = env.unwrapped.model
    before = model.body("foot").pos.copy()
    env.reset(seed=0)
    np.testing.assert_allclose(model.body("foot").pos - before, [0.06, 0, 0], atol=1e-7)
    np.testing.assert_allclose(model.geom("torso_geom").rgba[:3], [0.4, 0.8, 0.6], atol=1e-6)


def test_of_two_edits_of_one_parameter_the_later_wins():
    with pytest.warns(UserWarning, match="last one wins"):
        env = make_robust("Hopper-v5", shifts=[gravity(1.2), gravity(1.5)], seed=0)
    env.reset(seed=0)
    assert round(float(env.unwrapped.model.opt.gravity[2]), 3) == -14.715


def noisy_at_reset_and_step(env):
    at_reset = not np.allclose(env.reset(seed=0)[0], env.unwrapped._get_obs())
    return at_reset, not np.allclose(env.step(np.zeros(3))[0], env.unwrapped._get_obs())


def test_an_edit_listed_after_noise_takes_it_off_the_first_observation():
    env = make_robust("Hopper-v5", shifts=[gravity(1.3), noise()], seed=0)
    assert noisy_at_reset_and_step(env) == (True, True)
    with pytest.warns(ShiftWarning, match="first observation"):
        env = make_robust("Hopper-v5", shifts=[noise(), gravity(1.3)], seed=0)
    assert noisy_at_reset_and_step(env) == (False, True)


@functools.cache
def traces(pipeline_seed, spec_seed=None):
    """Returns the noise of a first, unseeded episode, and the observations for two reset seeds."""
    env = make_robust("Hopper-v5", shifts=[noise(spec_seed)], seed=pipeline_seed)
    found = {None: env.reset()[0] - env.unwrapped._get_obs()}
    for seed in (7, 8):
        found[seed] = [env.reset(seed=seed)[0], *(env.step(np.zeros(3))[0] for _ in range(5))]
    env.close()
    return found


def test_a_reset_seed_alone_determines_the_rollout():
    assert np.array_equal(traces(0)[7], traces(5)[7])
    assert np.array_equal(traces(0, 5)[7], traces(0)[7])
    assert not np.array_equal(traces(0)[7], traces(0)[8])


def test_without_one_a_shifts_own_seed_overrides_the_pipelines():
    np.testing.assert_allclose(traces(0, 5)[None], traces(5)[None], atol=1e-6)
    assert np.abs(traces(0)[None] - traces(5)[None]).max() > 0.01
