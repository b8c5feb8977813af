"""AirHockey through the entry points, and the parts that the recording does not reach."""

import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.envs.resolve import resolve
from mjxshift.errors import UsageError
from mjxshift.tasks.air_hockey.feedforward import feedforward, from_chain
from mjxshift.tasks.air_hockey.robots import IIWA, PLANAR
from tests import quick
from tests.tasks.fancy_gym import needs_models
from tests.toys import shift

DEFEND = "fancy/AirHockey-3dof-defend-v0"
HOLD = np.float32([PLANAR.home, np.zeros(3)])
GOAL = {"puck_pos": [0.9, 0.0], "puck_vel": [2.0, 0.0, 0.0]}


@pytest.mark.parametrize("task_id", ["AirHockey-tournament-v0", "fancy/AirHockey-tournament-v0"])
def test_the_tournament_is_refused_by_name(task_id):
    with pytest.raises(UsageError, match=r"two agents.*AirHockey-7dof-hit-v0"):
        mjxshift.make(task_id, interpolation_order=(3, 3))


@pytest.mark.parametrize(
    ("mode", "name", "value"),
    [
        ("3dof-hit", "interpolation_order", 6),
        ("7dof-hit-airhockit2023", "interpolation_order", 1),
        ("7dof-defend-airhockit2023", "horizon", 0),
        ("7dof-defend", "moving_init", True),
    ],
)
def test_a_bad_argument_is_named(mode, name, value):
    with pytest.raises(UsageError, match=name):
        resolve(f"AirHockey-{mode}-v0", {name: value})


@needs_models
@pytest.mark.slow
@pytest.mark.parametrize("mode", ["3dof-hit", "7dof-hit"])
def test_the_controller_and_the_constraints_know_the_arm_as_its_own_model_has_it(mode):
    task = resolve(f"AirHockey-{mode}-v0").task
    robot, info = task.robot, task.env_info
    model, data = info["robot"]["robot_model"], info["robot"]["robot_data"]
    motion = np.random.default_rng(0).uniform(-1.5, 1.5, (3, robot.joints))
    data.qpos, data.qvel = motion[:2]
    mujoco.mj_forward(model, data)
    inertial, tip = np.zeros(model.nv), data.body(f"{robot.name}/{robot.tip}")
    mujoco.mj_mulM(model, data, inertial, motion[2])
    jacobian = np.zeros((3, model.nv))
    mujoco.mj_jacBody(model, data, jacobian, None, tip.id)

    with jax.enable_x64():
        for route in (feedforward, from_chain):
            torques, axes = quick.jit(route, static_argnums=0)(robot, motion)
            np.testing.assert_allclose(torques, inertial + data.qfrc_bias, atol=1e-9)
            np.testing.assert_allclose(np.ravel(axes), tip.xmat, atol=1e-12)
        slopes = quick.jit(jax.jacfwd(lambda motion: feedforward(robot, motion)[0]))(motion)
        np.testing.assert_allclose(slopes[:, 2] @ motion[2], inertial, atol=1e-9)
    heights = info["constraints"].get("ee_constr").jacobian(*motion[:2])[-1]
    np.testing.assert_allclose(heights, np.append(jacobian[2], 0 * inertial), atol=1e-5)
    assert info["constraints"].fun(*motion[:2])["ee_constr"][2] == pytest.approx(
        tip.xpos[1] - info["table"]["width"] / 2 + info["mallet"]["radius"], abs=1e-5
    )


@needs_models
@pytest.mark.slow
def test_noise_is_on_the_puck_alone_and_new_at_each_step():
    env = mjxshift.load("AirHockey-7dof-hit-airhockit2023-v0", noise=True, engine="mujoco")
    start = {"puck_pos": [-0.3, 0.2], "puck_vel": [0, 0, 0]}

    def both(key):
        state = env.reset(key, start)
        return state.obs, env.step(state, np.zeros(6)).obs

    first, second = quick.jit(jax.vmap(both))(jax.random.split(jax.random.key(0), 400))
    sigmas = np.append([0.001, 0.001, 0.1, 0.1], np.zeros(33))
    np.testing.assert_allclose(np.float64(first).std(0), sigmas, rtol=0.15, atol=1e-9)
    np.testing.assert_allclose(np.float64(second - first).std(0), sigmas * 2**0.5, 0.15, 1e-9)


@needs_models
@pytest.mark.slow
def test_the_controller_starts_from_where_the_arm_was_put_after_the_reset():
    task_id, key = "AirHockey-7dof-hit-airhockit2023-v0", jax.random.key(0)
    env = mjxshift.load(task_id, engine="mujoco")
    angles = IIWA.home + 0.005 * np.eye(7)[0]
    state = quick.jit(env.reset)(key)
    qpos = state.episode.data["qpos"].at[:7].set(angles)
    after = quick.jit(env.step)(env.edited(state, {}, {"qpos": qpos}), np.zeros(6))
    assert after.obs[4] == pytest.approx(0.005, abs=1e-4)
    assert after.obs[16] == pytest.approx(0.005)


@needs_models
@pytest.mark.slow
def test_evaluate_counts_only_stopped_pucks_and_feels_the_actuators():
    grid = [
        {"name": "nominal"},
        {"name": "late", "shifts": [shift("actuator", "delay", seconds=0.003)]},
    ]
    result = mjxshift.evaluate(DEFEND, lambda obs: HOLD, {"grid": grid}, episodes=64)
    # Every shot crosses the zone, so the original's flag would make this 1.
    assert 0.05 < result["nominal"].successes.mean() < 0.7
    assert (result["late"].lengths != result["nominal"].lengths).any()


@needs_models
@pytest.mark.slow
def test_the_gymnasium_environments_report_a_goal():
    env = mjxshift.make("fancy/AirHockey-3dof-hit-v0")
    assert env.unwrapped.pure.engine == "fused" and env.env_info["robot"]["n_joints"] == 3
    obs, _ = env.reset(seed=0, options=GOAL)
    assert obs.dtype == np.float64 and obs in env.observation_space
    assert not env.step(HOLD)[2]
    *_, terminated, _, info = env.step(HOLD)
    assert terminated and info["success"] == 1
    assert info["constraints_value"]["ee_constr"].shape == (5,)

    envs = mjxshift.make_vec("fancy/AirHockey-3dof-hit-v0", 8)
    envs.reset(seed=0, options=GOAL)
    envs.step(np.stack([HOLD] * 8))
    *_, terminated, _, infos = envs.step(np.stack([HOLD] * 8))
    assert terminated.all() and infos["success"].all()
    assert infos["constraints_value"]["ee_constr"].shape == (8, 5)
