"""What the classic control tasks add to plain parity: shifted constants and reset options."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.errors import UsageError

KEY = jax.random.key(0)

# Our name of each constant, and the attribute that holds it in Gymnasium.
ATTRIBUTES = {
    "CartPole-v1": {n: n for n in ("gravity", "masscart", "masspole", "length", "force_mag")},
    "Pendulum-v1": {"gravity": "g", "mass": "m", "length": "l", "max_torque": "max_torque"},
    "Acrobot-v1": {
        name: name.upper()
        for name in (
            "link_length_1",
            "link_mass_1",
            "link_mass_2",
            "link_com_pos_1",
            "link_com_pos_2",
            "link_moi",
        )
    },
    "MountainCar-v0": {"gravity": "gravity", "force": "force"},
    "MountainCarContinuous-v0": {"power": "power"},
}


def scaled(param, factor):
    return {"target": "dynamics", "mode": "scale", "params": {"param": param, "factor": factor}}


@pytest.mark.parametrize("task_id", ATTRIBUTES)
def test_shifted_constants_act_as_gymnasiums_attributes(task_id):
    original = gymnasium.make(task_id).unwrapped
    factors = dict(zip(ATTRIBUTES[task_id], (0.7, 1.3, 0.8, 1.2, 0.6, 1.4), strict=False))
    for name, attribute in ATTRIBUTES[task_id].items():
        setattr(original, attribute, getattr(original, attribute) * factors[name])
    if task_id == "CartPole-v1":
        original.total_mass = original.masscart + original.masspole
        original.polemass_length = original.masspole * original.length
    env = mjxshift.load(task_id, [scaled(*pair) for pair in factors.items()])
    step = jax.jit(lambda state, action: env.step(env.reset(KEY, {"state": state}), action))

    original.reset(seed=0)
    original.action_space.seed(0)
    for _ in range(200):
        action = original.action_space.sample()
        state = step(np.array(original.state), action)
        obs, reward, terminated, _, _ = original.step(action)
        np.testing.assert_allclose(state.obs, obs, rtol=1e-5, atol=2e-6)
        np.testing.assert_allclose(state.reward, reward, rtol=1e-5)
        assert state.terminated == terminated
        if terminated:
            original.reset()


@pytest.mark.parametrize("task_id", ["MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"])
def test_pumping_energy_ends_the_episode_when_gymnasium_does(task_id):
    original, env = gymnasium.make(task_id), mjxshift.load(task_id)
    obs, _ = original.reset(seed=1)
    step = jax.jit(lambda state, action: env.step(env.reset(KEY, {"state": state}), action))
    terminated = truncated = False
    while not (terminated or truncated):
        push = np.sign(obs[-1:])
        action = push if "Continuous" in task_id else int(push[0]) + 1
        state = step(np.array(original.unwrapped.state), action)
        obs, reward, terminated, truncated, _ = original.step(action)
        np.testing.assert_allclose(state.obs, obs, rtol=1e-5, atol=1e-5)
        assert (state.terminated, state.reward) == (terminated, pytest.approx(reward))
    assert terminated


@pytest.mark.filterwarnings("ignore:.*already returned terminated")
@pytest.mark.parametrize("sutton_barto_reward", [False, True])
def test_cartpole_rewards_up_to_the_fall_and_past_it(sutton_barto_reward):
    original = gymnasium.make("CartPole-v1", sutton_barto_reward=sutton_barto_reward).unwrapped
    env = mjxshift.load("CartPole-v1", sutton_barto_reward=sutton_barto_reward)
    original.reset(seed=0)
    state, step = env.reset(KEY, {"state": original.state}), jax.jit(env.step)
    for _ in range(15):
        state = step(state, 1)
        assert (state.reward, state.terminated) == original.step(1)[1:3]
    assert state.terminated


@pytest.mark.parametrize(
    ("task_id", "start", "low", "high"),
    [
        ("CartPole-v1", {"low": 0.1, "high": 0.2}, [0.1] * 4, [0.2] * 4),
        ("MountainCar-v0", {"low": -1, "high": 0}, [-1, 0], [0, 0]),
        ("Pendulum-v1", {"x_init": 0.5, "y_init": 2}, [-0.5, -2], [0.5, 2]),
    ],
)
def test_reset_options_bound_the_draw(task_id, start, low, high):
    env = mjxshift.load(task_id)
    draws = jax.vmap(lambda key: env.data(env.reset(key, start))["state"])(
        jax.random.split(KEY, 2000)
    )
    np.testing.assert_allclose([draws.min(0), draws.max(0)], [low, high], atol=0.01)


def test_reversed_reset_bounds_are_refused():
    with pytest.raises(UsageError, match="is above 'high'"):
        mjxshift.load("CartPole-v1").reset(KEY, {"low": 1.0})
    with pytest.raises(UsageError, match="is above 'high'"):
        mjxshift.make("CartPole-v1").reset(options={"low": 1.0})


@pytest.mark.slow
def test_a_drawn_constant_differs_between_episodes_and_reaches_the_model():
    shift = {"target": "dynamics", "mode": "uniform", "params": {"param": "length"}}
    env = mjxshift.load("Pendulum-v1", [shift])
    states = jax.vmap(env.reset)(jax.random.split(KEY, 500))
    lengths = jax.vmap(env.model)(states)["length"]
    np.testing.assert_allclose([lengths.min(), lengths.max()], [0.8, 1.2], atol=0.01)
    steps = mjxshift.rollout(env, lambda obs: jnp.zeros(1), KEY, 200)
    assert steps.truncated[-1] and not steps.truncated[-2]
