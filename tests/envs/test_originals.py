"""Ids that a release had as hosted tasks, and the ids of the originals."""

import json
from importlib.metadata import version

import gymnasium
import numpy as np
import pytest

import mjxshift
from mjxshift.envs.identity import task_digests
from mjxshift.envs.spec import TaskSpec
from mjxshift.learning.run_folder import RunFolder
from mjxshift.tasks.originals.ids import ONCE_HOSTED, TASKS
from mjxshift.tasks.registry import entries

LQR, BUTTON = "dmc:lqr-lqr_2_1", "metaworld:button-press-v3"
NOMINAL = {"grid": [{"name": "nominal"}]}


def is_hosted(task, *arguments, **keywords):
    return TaskSpec.read(task, *arguments, **keywords).recipe.hosted


def test_each_such_id_is_native_and_has_an_original():
    table = entries()
    # Two spellings of 20 and two of the door; four of 40, and three primitives in five spellings.
    assert len(ONCE_HOSTED) >= 2 * 20 + 2 + 40 * (4 + 3 * 5)
    assert not [task for task in ONCE_HOSTED if table[task].hosted]
    assert all(TASKS[f"original:{task}"].hosted for task in ONCE_HOSTED)


def test_one_environment_is_the_originals_unless_an_engine_is_named():
    suite = pytest.importorskip("dm_control.suite")
    env = mjxshift.make("dmc:manipulator-bring_ball", flat_observation=False)
    theirs = suite.load("manipulator", "bring_ball", {"random": 3}).reset().observation
    np.testing.assert_equal(env.reset(seed=3)[0], dict(theirs))
    assert env.unwrapped.physics.named.data.qpos["ball_x"] == theirs["object_pos"][0]
    assert not is_hosted(LQR) and not is_hosted(LQR, engine="mujoco", original="first")
    assert is_hosted(LQR, engine="hosted") and is_hosted(f"original:{LQR}")
    assert not is_hosted(LQR, {"n_bodies": 3}, original="first")
    assert not is_hosted("dmc:cheetah-run", original="first")
    with pytest.raises(mjxshift.UsageError, match="gymnasium:Hopper-v5"):
        TaskSpec.read("Hopper-v5", engine="hosted")


@pytest.mark.slow_except(LQR)
@pytest.mark.parametrize("task", [LQR, "dmc:quadruped-walk", BUTTON, "AdroitHandDoor-v1"])
def test_both_have_the_same_spaces_and_info_and_take_a_state(task):
    if not mjxshift.tasks.registry.is_installed(entries()[task].extra):
        pytest.skip("Its extra is not installed.")
    original, native = mjxshift.make(task), mjxshift.make(task, engine="mujoco")
    assert original.observation_space == native.observation_space
    assert original.action_space == native.action_space
    original.reset(seed=0)
    data = original.unwrapped.data
    start = {"qpos": data.qpos.copy(), "qvel": np.full_like(data.qvel, 0.01)}
    infos = []
    for env in (original, native):
        env.reset(seed=1, options=start)
        np.testing.assert_allclose(env.unwrapped.data.qpos, start["qpos"], atol=1e-6)
        np.testing.assert_allclose(env.unwrapped.data.qvel, 0.01, atol=1e-6)
        infos.append(env.step(np.zeros(env.action_space.shape))[4])
    assert infos[0].keys() <= infos[1].keys()
    with pytest.raises(mjxshift.UsageError, match="engine='mujoco'"):
        original.reset(options={"goal": [0, 0, 0]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "digest"), [("push", "5c2f023d672a8b53"), ("pick-place", "f9a692bebac1f6fb")]
)
def test_stored_runs_still_know_the_models_that_have_added_sensors(name, digest):
    pytest.importorskip("metaworld")
    if (version("metaworld"), version("mujoco")) != ("3.0.0", "4.2.0"):
        pytest.skip("The digests are those of other versions.")
    assert task_digests([TaskSpec.read(f"metaworld:{name}-v3")], [])["model"] == digest


@pytest.mark.slow
def test_a_batch_of_a_primitive_variant_has_the_originals_spaces():
    pytest.importorskip("metaworld")
    native, original = (
        mjxshift.make_vec("AssemblyProMP-v2", 2, engine=engine) for engine in ("auto", "hosted")
    )
    assert native.observation_space == original.observation_space
    assert native.action_space == original.action_space
    assert native.reset(seed=0)[0].dtype == np.float64


def test_what_only_the_original_takes_runs_on_it():
    pytest.importorskip("metaworld")

    class OnlyHosted:
        wrap_hosted = gymnasium.wrappers.ClipAction

    assert is_hosted(BUTTON, transforms=[OnlyHosted])
    with pytest.warns(UserWarning, match=f"original:{BUTTON} runs instead"):
        assert is_hosted(BUTTON, {"reward_function_version": "v1"})
    with pytest.raises(mjxshift.UsageError, match="reward_function_version"):
        mjxshift.load(BUTTON, reward_function_version="v1")
    with pytest.raises(mjxshift.UsageError, match="goal_observable"):
        TaskSpec.read(BUTTON, {"goal_observabel": False})


@pytest.mark.slow
def test_a_run_that_began_hosted_goes_on_hosted(tmp_path, monkeypatch):
    pytest.importorskip("metaworld")
    given = {"steps": 12, "population": 4, "task_kwargs": {"max_episode_steps": 20}}
    whole = mjxshift.train("ButtonPressProMP-v2", "cmaes", engine="hosted", **given)

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "finish", stop)
        mjxshift.train("ButtonPressProMP-v2", "cmaes", out=tmp_path, engine="hosted", **given)
    resumed = mjxshift.train("ButtonPressProMP-v2", "cmaes", out=tmp_path, **given)
    assert json.loads((tmp_path / "config.json").read_text())["engine"] == "hosted"
    np.testing.assert_equal(resumed.progress, whole.progress)


@pytest.mark.slow
def test_policies_meet_a_hosted_result_on_the_original():
    pytest.importorskip("metaworld")
    given = {"episodes": 2, "max_episode_steps": 80}
    stored = mjxshift.evaluate(BUTTON, None, NOMINAL, engine="hosted", **given)
    named = mjxshift.evaluate(f"original:{BUTTON}", None, NOMINAL, **given)
    assert stored.engine == named.engine == "hosted"
    np.testing.assert_equal(stored["nominal"].returns, named["nominal"].returns)
    both = mjxshift.compare({"stored": stored, "again": mjxshift.scripted_policy(BUTTON)})
    assert {tasks[BUTTON][0].engine for tasks in both.runs.values()} == {"hosted"}
