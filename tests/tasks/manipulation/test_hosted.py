"""Meta-World's own tasks as they are hosted, the Adroit door, and the repairs that they need."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.tasks import workarounds
from mjxshift.tasks.metaworld import hosted
from mjxshift.tasks.metaworld.ids import NATIVE
from mjxshift.tasks.registry import entries
from tests.tasks.manipulation import originals
from tests.toys import scale


def play(env, act, obs, steps):
    """Returns each step's observation, reward and success, up to the first success."""
    rows = []
    while len(rows) < steps and not (rows and rows[-1][-1]):
        obs, reward, _, _, info = env.step(act(obs))
        rows.append([*obs, reward, info["success"]])
    return np.array(rows)


def test_every_task_of_the_package_has_its_ids():
    tasks = pytest.importorskip("metaworld.env_dict")
    assert {f"{name}-v3" for name in NATIVE} == set(tasks.ALL_V3_ENVIRONMENTS)
    for name in NATIVE:
        older, newer = (entries()[f"metaworld:{name}-v{version}"] for version in (2, 3))
        assert (older.factory, older.kwargs) == (newer.factory, newer.kwargs)
        assert not newer.hosted and older.alias and not newer.alias


@pytest.mark.slow_except("basketball", "door-unlock", "hammer")
@pytest.mark.parametrize("name", sorted({*NATIVE} - {*originals.MT10}))
def test_a_hosted_task_is_its_original_and_its_script_solves_it(name):
    pytest.importorskip("metaworld")
    env, source = mjxshift.make(f"original:metaworld:{name}-v2"), originals.MetaWorld(name)
    # Some of the scripts fail now and then in the original too.
    for seed in range(3):
        first = env.reset(seed=seed)[0]
        episode = play(env, source.act, first, 200)
        if episode[-1, -1]:
            break
    assert episode[-1, -1]

    source.env._last_rand_vec = env.unwrapped._last_rand_vec
    expected = source.env.reset()[0]
    np.testing.assert_array_equal(first, expected)
    np.testing.assert_array_equal(episode[:5], play(source.env, source.act, expected, 5))

    # Neither earlier episodes nor the refresh that follows a physical shift leave a trace.
    model = env.unwrapped.model
    assert not np.array_equal(env.reset(seed=9)[0], first)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    np.testing.assert_allclose(env.reset(seed=seed)[0], first, atol=1e-6)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    np.testing.assert_allclose(play(env, source.act, first, 5), episode[:5], atol=1e-4)


def test_a_hosted_task_hides_its_goal_and_ends_on_time():
    pytest.importorskip("metaworld")
    env = mjxshift.make("original:metaworld:hammer-v3", goal_observable=False, max_episode_steps=2)
    assert not env.reset(seed=0)[0][36:].any() and env.spec.max_episode_steps == 2
    assert [env.step(np.zeros(4, np.float32))[3] for _ in range(2)] == [False, True]
    with pytest.raises(mjxshift.UsageError, match="takes no options: goal"):
        env.reset(options={"goal": np.zeros(3)})
    with pytest.raises(mjxshift.UsageError, match="hammer"):
        hosted.make("hamer")


def test_a_shift_decides_whether_the_script_solves_a_hosted_task():
    pytest.importorskip("metaworld")
    stuck = [scale("dof_damping", 1e6, index="btnbox_joint")]
    grid = {"grid": [{"name": "nominal"}, {"name": "stuck", "shifts": stuck}]}
    result = mjxshift.evaluate(
        "original:metaworld:button-press-v2", None, grid, 2, max_episode_steps=90
    )
    assert result["nominal"].successes.all() and not result["stuck"].successes.any()


def test_only_metaworld_has_scripts():
    with pytest.raises(mjxshift.UsageError, match="metaworld:reach-v3"):
        mjxshift.scripted_policy("metaworld:reach-v4")


def weaken(model):
    model.actuator_gear[:, 0] *= 0.5


def loosen(model):
    model.dof_frictionloss[model.joint("latch").dofadr] *= 0.01


@pytest.mark.parametrize(
    ("shift", "edit"),
    [
        (scale("actuator_gear", 0.5, index="all"), weaken),
        (scale("dof_frictionloss", 0.01, index="latch"), loosen),
    ],
)
def test_the_door_under_a_shift_is_the_original_edited_by_hand(shift, edit):
    pytest.importorskip("gymnasium_robotics")
    shifted = mjxshift.make_robust("AdroitHandDoor-v1", [shift])
    edited, nominal = (gymnasium.make("AdroitHandDoor-v1") for _ in range(2))
    edit(edited.unwrapped.model)

    def run(env):
        env.reset(seed=3)
        env.unwrapped.data.joint("latch").qvel = 5.0
        return np.array([env.step(np.full(28, 0.3, np.float32))[0] for _ in range(10)])

    np.testing.assert_allclose(run(shifted), run(edited), atol=1e-6)
    assert np.abs(run(shifted) - run(nominal)).max() > 0.01
    assert shifted.spec.max_episode_steps == 200


def test_a_metaworld_that_needs_no_repair_gets_none(monkeypatch):
    base = pytest.importorskip("metaworld.sawyer_xyz_env").SawyerMocapBase
    before = base.reset_mocap_welds
    monkeypatch.setattr("importlib.metadata.version", lambda name: "3.1.2")
    workarounds.repair_metaworld.__wrapped__()
    assert base.reset_mocap_welds is before


def test_native_tasks_leave_both_packages_alone():
    pytest.importorskip("metaworld")
    pytest.importorskip("gymnasium_robotics")
    code = """if True:
        import sys
        from mjxshift.envs.resolve import resolve
        for task_id in ("metaworld:reach-v3", "FetchReach-v4"):
            resolve(task_id).task.make_model()
        print({"metaworld", "gymnasium_robotics"} & set(sys.modules))
    """
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("set()\n", "")
