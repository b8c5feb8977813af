"""The tasks and their variants beside episodes recorded from Fancy Gym."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxshift
from mjxshift.envs.resolve import resolve
from tests.wrappers.black_box.running import DATA, arrays_of, cases, compiled, episode, nth, run

EPISODES, STEP_EPISODES = np.load(DATA / "episodes.npz"), np.load(DATA / "step_episodes.npz")


def named(name, key="name"):
    return pytest.mark.parametrize("case", cases(name), ids=lambda case: case[key])


def via_point_rewards(case, prefix):
    """The original pays minus infinity unless the arm collides, so these are the meant rewards."""
    tips, start = EPISODES[prefix + "end_effector"], case["initial_state"]
    rewards = -5e-8 * np.sum(EPISODES[prefix + "step_actions"] ** 2, 1)
    rewards[100] -= np.sum((tips[100] - start["via_point"]) ** 2)
    rewards[-1] -= np.sum((tips[-1] - start["goal"]) ** 2)
    recorded = EPISODES[prefix + "step_rewards"]
    return np.where(np.isfinite(recorded), recorded, rewards)


@functools.cache
def loaded(task, *options):
    env = mjxshift.load(task, black_box_kwargs=dict(options))
    return env, compiled(episode(env), usual_emitters="ProDMP" in task)


@pytest.mark.slow_except("reacher5d_promp", "reacher5d_dmp", "reacher5d_prodmp")
@named("episodes")
def test_a_black_box_episode_matches(case):
    """Only `black_box_kwargs` is passed on, so the id's own defaults are under test too."""
    env, play = loaded(case["env_id"], *case["black_box_kwargs"].items())
    params = np.array([plan["params"] for plan in case["plans"]])
    first, states = play(params, arrays_of(case["initial_state"]))
    assert env.engine in ("fused", "analytic")
    assert_allclose(first.obs, case["context"], atol=1e-6)
    # A fallen hopper's bounces amplify the rounding of its state to float32.
    bounces = "Hopper" in case["env_id"]
    for index, plan in enumerate(case["plans"]):
        state, prefix = nth(states, index), f"{case['name']}.{index}."
        info = env.to_gymnasium_info(state.info)
        assert info["trajectory_length"] == plan["trajectory_length"]
        assert (state.terminated, state.truncated) == (plan["terminated"], plan["truncated"])
        for name in ("positions", "velocities"):
            rows = EPISODES[prefix + name][: len(info[name])]
            assert_allclose(info[name], rows, atol=1e-4 * np.abs(rows).max())
        rewards = EPISODES[prefix + "step_rewards"]
        if "ViaPoint" in case["env_id"]:
            rewards = via_point_rewards(case, prefix)
        assert_allclose(state.reward, rewards.sum(), rtol=1e-3 if bounces else 1e-5)
        steps = np.s_[: 100 if bounces else None]
        assert_allclose(info["step_rewards"][steps], rewards[steps], rtol=1e-4, atol=1e-4)
        for name in ("step_actions", "step_observations"):
            assert_allclose(info[name][steps], EPISODES[prefix + name][steps], atol=2e-4)
        assert_allclose(state.obs, plan["observation"], atol=2e-2 if bounces else 2e-4)
        for name, last in plan["last_info"].items():
            assert len(info[name]) == plan["trajectory_length"]
            assert_allclose(info[name][-1], last, rtol=1e-4, atol=1e-2 if bounces else 1e-4)


def stepped(case):
    env = mjxshift.load(case["env_id"])
    assert env.engine == "fused"
    return run(env, STEP_EPISODES[f"{case['name']}.step_actions"], arrays_of(case["initial_state"]))


@pytest.mark.slow_except("Reacher7d", "HopperThrow")
@named("step_episodes")
def test_a_step_based_episode_matches(case):
    name = case["name"]
    # In float32 this ball meets the thigh one Runge-Kutta stage earlier, and lands a step sooner.
    with jax.enable_x64(name == "HopperThrowInBasket"):
        first, states = stepped(case)
    observations, rewards = (STEP_EPISODES[f"{name}.step_{k}"] for k in ("observations", "rewards"))
    assert_allclose(first.obs[-1], observations[0, -1], atol=1e-6)
    assert not states.done[:-1].any()
    assert (states.terminated[-1], states.truncated[-1]) == (case["terminated"], case["truncated"])
    assert_allclose(states.reward[:-1], rewards[:-1], atol=1e-5)
    assert set(states.info) == set(case["last_info"])
    if name == "AntJump":  # The two versions of MuJoCo turn the ant a little differently.
        assert_allclose(states.obs[:5], observations[:5], atol=4e-4)
        assert_allclose(
            states.reward[-1], -10 * (first.obs[-1] - states.info["height"].max()), 1e-6
        )
        return
    assert_allclose(states.obs[:40], observations, atol=1e-4)
    assert_allclose(states.obs[-1], case["last_observation"], atol=2e-3)
    for key, last in case["last_info"].items():
        assert_allclose(states.info[key][-1], last, atol=1e-4)
    if name == "HopperThrowInBasket":  # The original aims beyond the basket, by 0.35.
        assert_allclose(states.reward[-1], rewards[-1] + 3.5, rtol=1e-5)
    else:
        assert_allclose(states.reward.sum(), case["return"], rtol=1e-5)


@pytest.mark.slow
@named("variations", "env_id")
def test_other_arguments_and_configurations_match(case):
    is_black_box, rows = case["override"] is not None, case["episodes"]
    override = {"mp_config_override": case["override"]} if is_black_box else {}
    env = mjxshift.load(case["env_id"], **case["kwargs"], **override)
    column = {
        name: np.array([row[name] for row in rows], float) for name in rows[0].keys() - {"start"}
    }
    starts = {name: np.array([row["start"][name] for row in rows]) for name in rows[0]["start"]}
    first, states = compiled(jax.vmap(episode(env)))(column["actions"], starts)

    assert states.t[:, -1].tolist() == column["length"].tolist()
    assert states.terminated[:, -1].tolist() == column["terminated"].tolist()
    if "ViaPoint" not in case["env_id"]:
        assert_allclose(states.reward, column["rewards"], rtol=1e-3, atol=1e-5)
    if is_black_box:
        assert_allclose(first.obs, column["context"], atol=1e-5)
        assert_allclose(states.obs[:, -1], column["observation"], atol=1e-3)


@named("models")
def test_the_model_matches(case):
    model = resolve(f"{case['name']}-v0").task.make_model()
    assert [model.body(i).name for i in range(model.nbody)] == case["body_names"]
    assert [model.joint(i).name for i in range(model.njnt)] == case["joint_names"]
    fields = "body_mass body_inertia body_pos body_ipos dof_armature dof_damping jnt_axis jnt_pos"
    for field in [*fields.split(), "qpos0"]:
        assert_allclose(getattr(model, field), case[field], atol=1e-9, err_msg=field)
    # The Reacher's target has no limits here.
    robot = [not name.startswith("target") for name in case["joint_names"]]
    assert_allclose(model.jnt_range[robot], np.array(case["jnt_range"])[robot], atol=1e-5)
    assert_allclose(model.actuator_gear[:, 0], case["gear"])
