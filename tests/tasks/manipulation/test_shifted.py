"""The native manipulation tasks under shifts and transforms, and under Warp."""

import json

import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.cli import main
from tests import quick
from tests.tasks.manipulation import originals
from tests.tasks.originals import errors
from tests.toys import scale, shift

KEY = np.zeros(2, np.uint32)


def first_steps(env, start=None, action=(0.5, -0.3, 0.2, 1.0)):
    def run():
        state = env.reset(KEY, start)
        return state, env.step(state, np.array(action))

    return jax.device_get(jax.jit(run, compiler_options=quick.QUICKEST)())


@pytest.mark.slow
def test_success_falls_as_the_puck_grows_heavy_or_slippery(tmp_path):
    pytest.importorskip("metaworld")
    heavy = scale("body_density", [4, 128], index="obj")
    slippery = scale("geom_friction", [0.3, 0.0001], index="all")
    conditions = [{"name": "mass", "shifts": [heavy]}, {"name": "friction", "shifts": [slippery]}]
    grid = tmp_path / "grid.json"
    grid.write_text(json.dumps({"episodes": 4, "grid": conditions}))
    command = ["evaluate", "metaworld:pick-place-v2", "--task-arg", "max_episode_steps=100"]
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--engine", "mujoco", "--grid", str(grid), "--out", str(tmp_path / "out")])
    found = json.loads((tmp_path / "out/results.json").read_text())["conditions"].values()
    assert [condition["success_rate"] for condition in found] == [1, 0, 1, 0]
    assert [condition["metric/final_success"] for condition in found] == [1, 0, 1, 0]


def test_a_grasp_under_physical_shifts_is_the_original_edited_by_hand():
    pytest.importorskip("metaworld")
    source = originals.MetaWorld("pick-place")
    model = source.env.model
    model.body("obj").mass *= 2
    model.geom_friction[:, 0] *= 0.5
    model.eq_data[:, 11] = 0
    mujoco.mj_setConst(model, mujoco.MjData(model))
    starts, actions, expected = originals.visit(source, 1, 128)
    assert expected.info["grasp_success"].any()

    shifts = [scale("body_mass", 2, index="obj"), scale("geom_friction", 0.5, index="all")]
    with jax.enable_x64():
        env = mjxshift.load("metaworld:pick-place-v3", shifts, engine="mujoco")
        steps = originals.Native(env).replay(starts, actions)[1]
    # The original also settles its arm under the edits, which moves the rewards' margins a little.
    assert errors(steps.obs, expected.obs).max() < 1e-6
    assert errors(steps.reward, expected.reward).max() < 1e-4


def test_a_fixture_follows_the_goal_that_start_gives_and_the_goal_can_be_hidden():
    pytest.importorskip("metaworld")
    env = mjxshift.load("metaworld:window-open-v3", engine="mujoco", goal_observable=False)
    begun, stepped = first_steps(env, {"goal": np.array([0.25, 0.75, 0.16])})
    window = env.mj_model.body("window").id
    np.testing.assert_allclose(env.model(begun).body_pos[window], [0.05, 0.75, 0.16], atol=1e-6)
    assert not stepped.obs[36:].any() and stepped.obs in env.observation_space
    with pytest.raises(mjxshift.UsageError, match=r"shape \(3,\)"):
        env.reset(KEY, {"goal": np.zeros(2)})


def test_a_metaworld_task_refuses_what_it_cannot_honour():
    pytest.importorskip("metaworld")
    with pytest.raises(mjxshift.UsageError, match="v2"):
        mjxshift.load("metaworld:hammer-v3", engine="mujoco", reward_function_version="v1")
    env = mjxshift.load("metaworld:hammer-v3", engine="mujoco", reward_function_version="v2")
    with pytest.raises(mjxshift.UsageError, match="start key 'goal'"):
        env.reset(KEY, {"goal": np.zeros(3)})


@pytest.mark.slow
def test_the_script_runs_natively_and_a_stuck_lever_stops_it():
    pytest.importorskip("metaworld")
    stuck = [scale("dof_damping", 1e6, index="LeverAxis")]
    grid = {"grid": [{"name": "nominal"}, {"name": "stuck", "shifts": stuck}]}
    result = mjxshift.evaluate(
        "metaworld:lever-pull-v2", None, grid, 2, engine="mujoco", max_episode_steps=110
    )
    assert result["nominal"].successes.all() and not result["stuck"].successes.any()


@pytest.mark.parametrize("index", [{}, {"index": "all"}])
def test_fetch_gear_is_the_gain_of_the_command(index):
    pytest.importorskip("gymnasium_robotics")
    source = originals.Fetch("FetchReachDense-v4")
    weak = [scale("actuator_gear", 0.6, **index)]
    env = mjxshift.load("FetchReachDense-v3", weak, engine="mujoco")
    action = np.array([1.0, -0.5, 0.25, 0.0])
    _, stepped = first_steps(env, source.layout(), action)
    expected = originals.step(source, 0.6 * action)
    np.testing.assert_allclose(stepped.obs["observation"], expected.obs["observation"], atol=1e-6)
    assert stepped.reward == pytest.approx(expected.reward, abs=1e-6)


@pytest.mark.parametrize("task_id", ["FetchPush-v4", "FetchPushDense-v4"])
def test_fetch_relabels_batches_of_goals(task_id):
    pytest.importorskip("gymnasium_robotics")
    source, env = originals.Fetch(task_id).env, mjxshift.make(task_id, engine="mujoco")
    achieved, desired = np.random.default_rng(0).uniform(0, 0.08, (2, 5, 7, 3))
    expected = source.compute_reward(achieved, desired, None)
    assert len(np.unique(expected)) > 1

    rewards = env.get_wrapper_attr("compute_reward")(achieved, desired, [{}] * 5)
    assert type(rewards) is np.ndarray and rewards.dtype == expected.dtype
    np.testing.assert_array_equal(rewards, expected)
    task = mjxshift.load(task_id, engine="mujoco").task
    np.testing.assert_allclose(jax.jit(task.compute_reward)(achieved, desired), expected, atol=1e-7)


def test_fetch_takes_noise_on_one_key_and_the_dict_filter():
    pytest.importorskip("gymnasium_robotics")
    noise = shift("observation", "gauss", sigma=0.1, keys=["desired_goal"])
    flat = mjxshift.FlattenObservation(["observation", "desired_goal"])
    with pytest.warns(mjxshift.ShiftWarning, match="first observation"):
        noisy = mjxshift.load("FetchPush-v4", [noise, scale("gravity", 1.0)], [flat], "mujoco")
    ours = first_steps(noisy)[1].obs
    clean = first_steps(mjxshift.load("FetchPush-v4", engine="mujoco"))[1].obs
    np.testing.assert_allclose(ours[:25], clean["observation"], atol=1e-6)
    assert ours.shape == (28,) and 0.01 < np.abs(ours[25:] - clean["desired_goal"]).max() < 0.5
