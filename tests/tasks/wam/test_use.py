"""The corrections of the original, and the tasks under shifts and behind Gymnasium's interface."""

import gymnasium
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxshift
from mjxshift.envs.resolve import resolve
from mjxshift.errors import UsageError
from mjxshift.tasks.wam.ids import PRIMITIVES, TASKS
from mjxshift.tasks.wam.interfaces import BeerPongInterface, TableTennisInterface
from mjxshift.wrappers.fixed_start import FixedStart
from tests.quick import unoptimised  # noqa: F401
from tests.tasks.fancy_gym import needs_models
from tests.tasks.wam.recordings import episodes, part

JITTER = {"target": "latency", "mode": "substep", "params": {}}
DELAY = {"target": "actuator", "mode": "delay", "params": {"seconds": 0.004}}


def play(task_id, kind, recorded_as=None, **arguments):
    episode = episodes(recorded_as or task_id)[kind]
    env = mjxshift.load(task_id, engine="mujoco", **arguments)
    start, params = part(episode, "start."), episode["params"][0]
    return jax.jit(lambda: env.step(env.reset(jax.random.key(0), start), params))()


def test_every_id_of_fancy_gym_is_there_in_both_spellings():
    tennis = [f"TableTennis{form}" for form in ("2D", "4D", "Wind", "GoalSwitching")]
    pong = [f"BeerPong{form}" for form in ("", "StepBased", "FixedRelease")]
    replanned = [f"{name}Replan" for name in tennis]
    names = tennis + replanned + pong
    assert set(TASKS) == {f"{prefix}{name}-v0" for name in names for prefix in ("", "fancy/")}
    variants = [(n, "ProMP") for n in tennis + pong] + [(n, "ProDMP") for n in tennis + replanned]
    assert len(PRIMITIVES) == 2 * len(variants)
    for name, mp_type in variants:
        for task_id in (f"{name}{mp_type}-v0", f"fancy_{mp_type}/{name}-v0"):
            assert task_id in mjxshift.ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS[mp_type]
            options = resolve(task_id).transforms[-1].config["black_box_kwargs"]
            assert options.get("replan_every") == (50 if "Replan" in name else None)


def test_a_callers_schedule_replaces_the_tasks():
    given = {"replanning_schedule": lambda pos, vel, obs, action, t: t % 20 == 0}
    recipe = resolve("TableTennis4DReplanProDMP-v0", {"black_box_kwargs": given})
    assert recipe.transforms[-1].config["black_box_kwargs"] == {"max_planning_times": 3, **given}


@pytest.mark.parametrize(
    ("task_id", "arguments", "message"),
    [
        ("TableTennis4D-v0", {"ctxt_dim": 3}, "must be 2 or 4"),
        ("TableTennis4D-v0", {"goal_switching_step": -1}, "0 or more"),
        ("BeerPong-v0", {"release_step": -1}, "0 or more"),
        ("BeerPongStepBased-v0", {"release_step": 70}, "below 'max_episode_steps'"),
    ],
)
def test_a_bad_argument_is_named(task_id, arguments, message):
    with pytest.raises(UsageError, match=message):
        resolve(task_id, arguments)


@needs_models
@pytest.mark.slow
@pytest.mark.parametrize("wrappers", [[], [gymnasium.Wrapper]], ids=["scan", "loop"])
def test_a_refused_plan_gets_fancy_gyms_results(wrappers):
    env = mjxshift.make_bb("TableTennis4D-v0", [TableTennisInterface, *wrappers], mp_type="ProDMP")
    context, _ = env.reset(seed=0)
    obs, reward, terminated, truncated, info = env.step(np.r_[1.7, 0.04, np.zeros(21)])
    assert_allclose(obs, context)
    assert (reward, terminated, truncated) == (pytest.approx(-3 * 0.21, abs=1e-5), True, False)
    expected = {"hit_ball": [False], "ball_returned_success": [False], "is_success": [False]}
    expected |= {"land_dist_error": [10.0], "num_steps": [1], "trajectory_length": 1}
    assert {name: info[name] for name in expected} == expected
    # The bounds themselves pass, and with its relative goal an empty plan holds the arm still.
    env.reset()
    info = env.step(np.r_[env.action_space.low[0], env.action_space.high[1], np.zeros(21)])[-1]
    assert info["trajectory_length"] > 100
    assert_allclose(env.unwrapped.data.qpos[:7], [0, 0, 0, 1.5, 0, 0, 1.5], atol=0.2)


@needs_models
@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrappers", "at_tau", "held"),
    [([], True, 30), ([gymnasium.Wrapper], True, 30), ([], False, 62)],
)
def test_the_ball_is_released_at_tau(wrappers, at_tau, held):
    env = mjxshift.make_bb(
        "BeerPong-v0", [BeerPongInterface, *wrappers], release_at_tau=at_tau, max_episode_steps=70
    )
    env.reset(seed=0)
    info = env.step(np.r_[0.3, np.zeros(14)])[-1]
    falls = np.array(info["ball_vel"])[:, 2] < -0.05
    assert falls.argmax() == held


@needs_models
@pytest.mark.slow
def test_the_first_observation_measures_to_this_episodes_cup():
    env = mjxshift.make("BeerPong-v0")
    assert env.unwrapped.pure.engine == "fused"
    first, second = (env.reset(seed=seed)[0] for seed in (0, 1))
    assert_allclose((second - first)[24:26], (first - second)[27:], atol=1e-5)
    assert np.abs(first - second)[27:].min() > 0.01


@needs_models
@pytest.mark.slow
def test_a_hit_is_seen_when_the_control_period_jitters():
    calm = JITTER | {"params": {"lambda_low": 1e6, "lambda_high": 1e6}}
    plain, looped, jittered = (
        play("TableTennis4DProMP-v0", "on_goal", shifts=shifts)
        for shifts in ([], [calm], [JITTER, DELAY])
    )
    assert plain.info["is_success"] and looped.t == plain.t
    assert_allclose(looped.reward, plain.reward, 1e-3)
    assert jittered.terminated and not jittered.diverged and jittered.reward != plain.reward


@needs_models
@pytest.mark.slow
def test_the_rest_of_a_throw_runs_under_a_shift_of_the_actuators():
    """With no effort after the release, one long step and many short ones are the same."""
    ends = []
    for task_id, steps in (("BeerPongStepBased-v0", 63), ("BeerPong-v0", 300)):
        env = mjxshift.load(task_id, [DELAY], engine="mujoco")
        actions = np.where(np.arange(steps)[:, None] < 62, [0, -0.01, 0, 0, 0, 0, 0], 0.0)

        def step(state, action, env=env):
            state = env.step(state, action)
            return state, state.reward

        state, rewards = jax.lax.scan(step, jax.jit(env.reset)(jax.random.key(0)), actions)
        ends.append((state.obs, rewards.sum()))
        assert state.done and rewards[-1] < -2
    jax.tree.map(lambda a, b: assert_allclose(a, b, 1e-4, 1e-4), *ends)


@needs_models
@pytest.mark.slow
@pytest.mark.parametrize(
    ("task_id", "kind"), [("TableTennis4DProMP-v0", "on_goal"), ("BeerPongProMP-v0", "in_cup")]
)
def test_evaluate_reports_success(task_id, kind):
    episode = episodes(task_id)[kind]
    start = FixedStart(part(episode, "start."))
    heavy = {"target": "dynamics", "mode": "scale", "params": {"param": "gravity", "factor": 1.5}}
    grid = {"grid": [{"name": "nominal"}, {"name": "heavy", "shifts": [heavy]}]}
    result = mjxshift.evaluate(task_id, episode["params"][0], grid, episodes=8, transforms=[start])
    assert [result[name].successes.mean() for name in ("nominal", "heavy")] == [1, 0]
    if "Tennis" in task_id:
        assert result["nominal"].columns["metric/ball_returned"].all()


@needs_models
@pytest.mark.slow
def test_a_plan_of_no_numbers_diverges_and_a_ball_overrules_qpos():
    env = mjxshift.load("TableTennis4DProDMP-v0", engine="mujoco", max_episode_steps=200)
    params = np.zeros((3, *env.action_space.shape))
    params[:, :2] = [[np.nan, 0.1], [np.inf, 0.1], [2.5, 0.1]]
    qpos = np.r_[0, 0, 0, 1.5, 0, 0, 1.5, 0, 0, 1.75]
    first = jax.jit(env.reset)(jax.random.key(0), {"qpos": qpos, "ball": np.array([-0.9, 0.5])})
    assert_allclose(first.obs[:2], [-0.9, 0.5], atol=1e-6)
    ends = jax.jit(jax.vmap(env.step, (None, 0)))(first, params)
    assert ends.diverged.tolist() == [True, True, False] and ends.terminated.all()
    assert ends.reward[:2].tolist() == [0, 0] and ends.reward[2] <= -3


@needs_models
@pytest.mark.slow
def test_moving_the_cup_in_the_model_is_refused():
    env = mjxshift.make("BeerPong-v0", engine="mujoco")
    env.reset(seed=0)
    env.model.body("cup_table").pos[:] = 0.5, -2, 0.84
    with pytest.raises(UsageError, match="mocap"):
        env.step(np.zeros(7))
    assert not env.step(np.zeros(7))[2]
