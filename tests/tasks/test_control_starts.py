"""Starts that depend on contacts, and what else random play in `test_parity.py` cannot show."""

import contextlib

import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.core.scene import Scene
from mjxshift.envs.resolve import resolve
from mjxshift.physics.pytrees import put
from mjxshift.tasks.dmc.poses import is_clear, random_pose
from tests import quick
from tests.tasks import originals
from tests.tasks.test_parity import columns, distribution_gap
from tests.toys import scale

pytest.importorskip("dm_control")
pytestmark = pytest.mark.filterwarnings("ignore:::(dm_control|glfw)", "ignore::DeprecationWarning")


def resets(env, count):
    """A small batch waits for fewer draws."""
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(lambda keys: jax.lax.map(env.reset, keys, batch_size=10))(keys))


def touches(model, data, qpos):
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return data.ncon > 0


@pytest.mark.slow
@pytest.mark.parametrize("task_id", ["dmc:stacker-stack_4", "dmc:humanoid_CMU-run"])
def test_a_pose_is_clear_when_mujoco_finds_no_contact(task_id):
    model = resolve(task_id).task.make_model()
    pytrees, data = put(model), mujoco.MjData(model)
    scene, keys = Scene(pytrees.model, pytrees.data), jax.random.split(jax.random.key(0), 2000)
    poses = np.array(quick.jit(jax.vmap(lambda key: random_pose(scene, key)))(keys))
    if "stacker" in task_id:
        places = np.random.default_rng(0).uniform([0.1, 0, 0], [0.3, 0.7, 6], (len(keys), 4, 3))
        poses[:, 8:] = places.reshape(len(keys), -1)
    touching, xpos, xmat = originals.stacked(
        [
            (touches(model, data, q), data.xpos.copy(), data.xmat.reshape(-1, 3, 3) * 1)
            for q in poses
        ]
    )
    found = jax.jit(jax.vmap(lambda x, m: is_clear(scene.with_data(xpos=x, xmat=m))))(xpos, xmat)
    assert 0.05 < touching.mean() < 0.95
    np.testing.assert_array_equal(found, ~touching)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["walk", "fetch", "escape"])
def test_the_quadruped_starts_at_the_first_centimetre_without_contact(task):
    env = mjxshift.load(f"dmc:quadruped-{task}", engine="fused" if task == "escape" else "mujoco")
    episode, model = resets(env, 100).episode, env.task.make_model()
    data = mujoco.MjData(model)
    for number, qpos in enumerate(episode.data["qpos"].astype(float)):
        if task == "escape":
            model.hfield_data[:] = episode.model["hfield_data"][number]
        if task == "fetch":
            qpos[-7:] = model.qpos0[-7:]
        assert not touches(model, data, qpos)
        assert 100 * qpos[2] == pytest.approx(round(100 * qpos[2]), abs=1e-3)
        for height in np.arange(0, qpos[2] - 0.005, 0.01):
            assert touches(model, data, np.r_[qpos[:2], height, qpos[3:]])


@pytest.mark.slow
def test_the_manipulators_rare_starts_are_as_common_as_the_suites():
    """A prop in the hand or at the target may keep the speed of a draw that was rejected."""
    task_id, count = "dmc:manipulator-insert_peg", 3000
    source = originals.original(task_id, flat_observation=False)
    theirs = originals.stacked([jax.tree.map(np.copy, source.reset().obs) for _ in range(count)])
    ours = resets(mjxshift.load(task_id, flat_observation=False, engine="fused"), count).obs
    assert distribution_gap(columns(ours), columns(theirs)) < np.sqrt(-np.log(1e-6 / 2) / count)

    def shares(obs):
        def is_at(name, distance):
            apart = np.linalg.norm((obs["object_pos"] - obs[name])[:, :2], axis=1)
            return np.abs(apart - distance) < 1e-5

        places, moves = [is_at("hand_pos", 0.065), is_at("target_pos", 0)], obs["object_vel"].any(1)
        return np.mean([place & (moves == flag) for place in places for flag in (True, False)], 1)

    expected = shares(theirs)
    assert (expected > 0.01).all()
    assert (np.abs(shares(ours) - expected) < 4 * np.sqrt(2 * expected / count)).all()


@pytest.mark.slow
@pytest.mark.parametrize("task_id", ["dmc:dog-run", "dmc:quadruped-walk", "AdroitHandDoor-v1"])
def test_under_shifts_an_episode_begins_as_the_hosted_one_does(task_id):
    pytest.importorskip("gymnasium_robotics")
    shifts = [scale("body_density", 1.3, index="all"), scale("actuator_strength", 0.7, index="all")]
    native = mjxshift.make_robust(task_id, shifts, engine="mujoco")
    with contextlib.closing(mjxshift.make_robust(f"original:{task_id}", shifts)) as hosted:
        first, _ = hosted.reset(seed=0)
        if "Door" in task_id:
            options = {"initial_state_dict": hosted.unwrapped.get_env_state()}
        else:
            options = {n: getattr(hosted.unwrapped.data, n).copy() for n in ("qpos", "qvel", "act")}
        np.testing.assert_allclose(native.reset(options=options)[0], first, rtol=1e-4, atol=1e-4)
        for action in np.random.default_rng(0).uniform(-1, 1, (4, *native.action_space.shape)):
            (obs, reward, *_), (seen, earned, *_) = native.step(action), hosted.step(action)
            assert np.abs(obs - seen).max() < 1e-3 * np.abs(seen).max()
            assert reward == pytest.approx(earned, rel=1e-4)


def test_the_chain_ends_its_episode_when_the_original_does():
    source, env = originals.original("dmc:lqr-lqr_2_1"), mjxshift.load("dmc:lqr-lqr_2_1")
    qpos = np.geomspace(1e-7, 1e-5, 12)[:, None] * [1, -1]
    starts, expected = {"qpos": qpos, "qvel": 0 * qpos}, []
    for one in qpos:
        source.restart({"qpos": one, "qvel": 0 * one})
        expected.append(source.step(np.zeros(1)).terminated)
    steps, _ = originals.replay(env, starts, np.zeros((len(qpos), 1, 1)))
    assert env.engine == "fused" and any(expected) and not all(expected)
    np.testing.assert_array_equal(steps.terminated[:, 0], expected)


@pytest.mark.parametrize(
    ("task_id", "name", "value"),
    [
        ("dmc:stacker-stack_2", "n_boxes", 5),
        ("dmc:lqr-lqr_2_1", "n_actuators", 3),
        ("dmc:quadruped-walk", "desired_speed", 0),
        ("dmc:dog-walk", "move_speed", -1),
    ],
)
def test_an_argument_out_of_range_is_named(task_id, name, value):
    with pytest.raises(mjxshift.UsageError, match=name):
        mjxshift.load(task_id, **{name: value})
