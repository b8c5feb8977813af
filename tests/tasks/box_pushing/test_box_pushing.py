"""BoxPushing against what Fancy Gym's own code did on this MuJoCo; see the README."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp

import mjxshift
from mjxshift.tasks.registry import built_in_entries
from tests.tasks.fancy_gym import needs_models
from tests.toys import grid_of

pytestmark = needs_models

ORIGINAL = dict(np.load(Path(__file__).with_name("original.npz")))
REWARDS = ("Dense", "TemporalSparse", "TemporalSpatialSparse")
FIGURES = ("box_goal_pos_dist", "box_goal_rot_dist", "episode_energy")
FLAGS = ("episode_end", "is_success", "num_steps")
BLACK_BOXES = [name.removesuffix("/params") for name in ORIGINAL if name.endswith("/params")]
KEY = jax.random.key(0)


def recorded(prefix):
    names = (name for name in ORIGINAL if name.startswith(f"{prefix}/"))
    return {name.removeprefix(f"{prefix}/"): ORIGINAL[name] for name in names}


def last_steps(env, steps):
    """Returns the states after the last actions of each recorded episode."""

    def replay(start, actions):
        state = env.reset(KEY, start).replace(t=jnp.int32(100 - len(actions)))
        return jax.lax.scan(lambda s, action: (env.step(s, action),) * 2, state, actions)[1]

    starts = {name: steps[name] for name in ("qpos", "qvel", "goal")}
    return jax.jit(jax.vmap(replay))(starts, steps["actions"])


def test_every_id_of_the_original_is_here_in_both_spellings():
    ours = {name: entry for name, entry in built_in_entries().items() if "BoxPushing" in name}
    assert {name for name in ours if name.startswith("fancy")} == set(ORIGINAL["ids"])
    assert sum(not entry.alias for entry in ours.values()) == len(ORIGINAL["ids"]) == 33


@pytest.mark.slow
def test_every_id_has_the_originals_sizes():
    for task, sizes in zip(ORIGINAL["ids"], ORIGINAL["sizes"], strict=True):
        env = mjxshift.load(str(task), engine="mujoco")
        assert (*env.observation_space.shape, *env.action_space.shape) == tuple(sizes), task


@pytest.mark.slow_except("Dense-mujoco")
@pytest.mark.parametrize(
    ("reward", "engine"), [("Dense", "fused"), *((reward, "mujoco") for reward in REWARDS)]
)
def test_steps_match(reward, engine):
    steps = recorded("steps")
    assert steps["touches"].sum() > 40
    assert 5 < steps["terminated"].sum() < 59
    with jax.enable_x64():
        states = last_steps(mjxshift.load(f"BoxPushing{reward}-v0", engine=engine), steps)
    assert_allclose(states.obs, steps["obs"], atol=1e-5)
    assert_allclose(states.reward, steps["rewards"][:, REWARDS.index(reward)], 1e-6, 1e-5)
    assert_array_equal(states.terminated, steps["terminated"])
    assert_array_equal(states.truncated, steps["episode_end"])
    for name in FIGURES:
        assert_allclose(states.info[name], steps[name], 1e-6, 1e-6)
    for name in FLAGS:
        assert_array_equal(states.info[name], steps[name])


@pytest.mark.slow
def test_the_default_engine_is_fused_and_close_in_float32():
    steps, env = recorded("steps"), mjxshift.load("BoxPushingDense-v0")
    assert env.engine == "fused"
    errors = np.abs(last_steps(env, steps).obs - steps["obs"]).max((1, 2))
    assert np.median(errors) < 1e-4
    assert np.quantile(errors, 0.9) < 1e-2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Dense", "RandomInitDense"])
def test_starts_match_in_distribution(name):
    env = mjxshift.load(f"BoxPushing{name}-v0", engine="mujoco")
    theirs = ORIGINAL[f"starts/{name}"]
    ours = np.asarray(jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 1000)).obs)
    varies = theirs.std(0) > 1e-5
    assert_allclose(ours[:400, ~varies], theirs[:, ~varies], atol=1e-6)
    assert ks_2samp(ours[:, varies], theirs[:, varies]).pvalue.min() > 1e-3
    pushes = [np.linalg.norm(obs[:, 14:16] - obs[:, 21:23], axis=1) for obs in (ours, theirs)]
    assert pushes[0].min() > 0.3 - 1e-6
    assert ks_2samp(*pushes).pvalue > 1e-3


@pytest.mark.slow
def test_the_arm_reaches_into_a_given_box_as_the_original_does():
    env = mjxshift.load("BoxPushingDense-v0", engine="mujoco")
    theirs = ORIGINAL["starts/RandomInitDense"]
    starts = {"box": theirs[:, 14:21], "goal": theirs[:, 21:]}
    assert_allclose(jax.jit(jax.vmap(env.reset, (None, 0)))(KEY, starts).obs, theirs, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("task", BLACK_BOXES)
def test_black_box_episodes_match(task):
    plans = recorded(task)
    # The original plans in float32, and contacts amplify that rounding by a measured amount.
    play = 1e-4 + 3 * plans["play"]
    with jax.enable_x64():
        env = mjxshift.make(task, black_box_kwargs={"verbose": 2})
        context, _ = env.reset(seed=0, options={name: plans[name] for name in ("box", "goal")})
        results = [env.step(params) for params in plans["params"]]
    assert context.dtype == plans["context"].dtype
    assert_allclose(context, plans["context"], atol=1e-7)
    for number, (obs, reward, *flags, info) in enumerate(results):
        assert flags == plans["flags"][number].tolist()
        for name in ("positions", "velocities"):
            assert_allclose(info[name][::5], plans[name][number], atol=1e-4)
        for name in ("step_actions", "step_observations"):
            assert_allclose(info[name][::5], plans[name][number], atol=play)
        for name in (*FIGURES, "step_rewards"):
            assert_allclose(info[name], plans[name][number], play, play)
        for name in (*FLAGS, "trajectory_length"):
            assert_array_equal(info[name], plans[name][number])
        assert_allclose(obs, plans["obs"][number], atol=play)
        assert_allclose(reward, plans["reward"][number], 1e-3)


@pytest.mark.slow
def test_the_torques_that_hold_the_arm_follow_its_shifted_mass():
    heavy = {"param": "body_mass", "index": "panda_hand", "factor": 4.0}
    env = mjxshift.load(
        "BoxPushingDense-v0", [mjxshift.ShiftSpec("dynamics", "scale", heavy)], engine="mujoco"
    )
    first = jax.jit(env.reset)(KEY)
    later = jax.jit(env.step)(first, jnp.zeros(7))
    # Unheld, those 2 kg would turn the joints at tenths of a radian a second.
    assert np.abs(later.obs[7:14]).max() < 1e-3
    assert env.model(first).body_mass[env.mj_model.body("panda_hand").id] > 2.6


@pytest.mark.slow
def test_a_box_slides_as_far_as_its_shifted_friction_allows():
    drawn = {"param": "geom_friction", "index": "box_floor", "low": 0.3, "high": 1.5}
    env = mjxshift.load("BoxPushingDense-v0", [mjxshift.ShiftSpec("dynamics", "uniform", drawn)])
    qpos = np.r_[0, 0, 0, -1.5, 0, 1.5, 0, 0.01, 0.01, 0.5, 0, -0.0091, 1, 0, 0, 0]
    start, speed = {"qpos": qpos, "qvel": 0.5 * np.eye(15)[10]}, 0.5

    def slide(key):
        state = env.reset(key, start)
        state = jax.lax.fori_loop(0, 40, lambda _, s: env.step(s, jnp.zeros(7)), state)
        return state.obs[15], env.model(state).geom_friction[env.mj_model.geom("box_floor").id, 0]

    distances, frictions = jax.jit(jax.vmap(slide))(jax.random.split(KEY, 16))
    assert frictions.max() > 2 * frictions.min()
    assert_allclose(distances, speed**2 / (2 * 9.81 * frictions), rtol=0.1)


@pytest.mark.slow
def test_the_bundled_policy_pushes_the_box_to_unseen_goals():
    result = mjxshift.evaluate("BoxPushingDenseProMP-v0", grid=grid_of(), episodes=256)
    assert result["nominal"].successes.mean() > 0.6


@pytest.mark.slow
def test_a_random_box_keeps_its_distance_from_a_given_goal():
    env = mjxshift.load("BoxPushingRandomInitDense-v0", engine="mujoco")
    start = {"goal": np.array([0.45, 0, -0.01, 1, 0, 0, 0])}
    obs = jax.jit(jax.vmap(lambda key: env.reset(key, start).obs))(jax.random.split(KEY, 50))
    assert np.linalg.norm(obs[:, 14:16] - start["goal"][:2], axis=1).min() > 0.2999
