"""The hosted DeepMind Control tasks beside the suite's own environments."""

import contextlib
import ctypes.util
import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mjxshift
from mjxshift.envs.resolve import resolve
from mjxshift.envs.spec import TaskSpec
from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.dmc.hosted import _require_opengl
from mjxshift.tasks.originals.ids import was_hosted
from mjxshift.tasks.registry import entries

pytest.importorskip("dm_control")
pytestmark = pytest.mark.filterwarnings("ignore:::(dm_control|glfw)", "ignore::DeprecationWarning")

IDS = [task_id for task_id in entries() if task_id.startswith("dmc:")]
HOSTED = [task_id for task_id in IDS if entries()[task_id].hosted or was_hosted(task_id)]
DAMPED = {
    "target": "dynamics",
    "mode": "set",
    "params": {"param": "dof_damping", "index": "all", "value": 0.25},
}


def hosted(task_id, shifts=(), **kwargs):
    return contextlib.closing(TaskSpec.read(f"original:{task_id}", kwargs, shifts).hosted())


def original(task_id, seed):
    """Returns the suite's environment and the generator from which it draws, freshly seeded."""
    from dm_control import manipulation, suite

    domain, task = task_id.removeprefix("dmc:").split("-")
    random = np.random.RandomState(0)
    if domain == "manipulation":
        env = manipulation.load(task, random)
    else:
        env = suite.load(domain, task, {"random": random})
    random.seed(seed)
    return env


def flat(step):
    return np.hstack([np.ravel(part) for part in step.observation.values()])


@pytest.fixture(autouse=True)
def no_log_file():
    with quiet_mujoco():
        yield


def test_every_task_of_the_suite_has_an_id():
    from dm_control import manipulation, suite

    expected = [*suite.ALL_TASKS, *(("manipulation", name) for name in manipulation.ALL)]
    assert sorted(IDS) == sorted(f"dmc:{domain}-{task}" for domain, task in expected)


@pytest.mark.slow_except("dmc:stacker-stack_2")
@pytest.mark.parametrize("task_id", [name for name in HOSTED if not name.endswith("_vision")])
def test_a_shifted_hosted_task_is_the_original_under_the_same_edit(task_id, monkeypatch):
    source = original(task_id, seed=7)
    with monkeypatch.context() as patch:
        patch.setattr("dm_control.mujoco.Physics.contexts", None)
        first = source.reset()
    source.physics.model.dof_damping[:] = 0.25
    source.physics.after_reset()

    with hosted(task_id, [DAMPED]) as env:
        # An earlier episode leaves no trace.
        env.reset(seed=1)
        obs, _ = env.reset(seed=7)
        assert obs.shape == flat(first).shape and obs in env.observation_space
        np.testing.assert_array_equal(env.unwrapped.data.qpos, source.physics.data.qpos)
        for action in np.random.default_rng(0).uniform(-0.5, 0.5, (3, *env.action_space.shape)):
            obs, reward, terminated, truncated, info = env.step(action)
            expected = source.step(action)
            np.testing.assert_allclose(obs, flat(expected), rtol=1e-6, atol=1e-6)
            assert reward == pytest.approx(expected.reward)
            assert not (terminated or truncated or info["diverged"])


@pytest.mark.parametrize("task_id", ["dmc:stacker-stack_2", "dmc:manipulation-reach_site_features"])
def test_an_episode_is_cut_when_the_original_ends(task_id):
    source, steps = original(task_id, seed=0), 1
    action = np.zeros(source.action_spec().shape)
    source.reset()
    while not source.step(action).last():
        steps += 1
    with hosted(task_id) as env:
        env.reset(seed=0)
        flags = [env.step(action)[2:4] for _ in range(steps)]
    assert flags == [(False, False)] * (steps - 1) + [(False, True)]


@pytest.mark.parametrize("task_id", ["dmc:lqr-lqr_2_1", "dmc:manipulation-reach_site_features"])
def test_a_lengthened_step_observes_its_end(task_id):
    params = {"dt0": 0.06, "lambda_low": 1e9, "lambda_high": 1e9}
    shift = {"target": "latency", "mode": "substep", "params": params}
    with hosted(task_id, [shift], flat_observation=False) as env:
        env.reset(seed=0)
        for _ in range(3):
            obs, *_ = env.step(np.full(env.action_space.shape, 0.3))
        data = env.unwrapped.data
        assert data.time == pytest.approx(3 * 0.06)
        speeds = obs.get("velocity", obs.get("jaco_arm/joints_vel")).ravel()
        np.testing.assert_array_equal(speeds, data.qvel[: len(speeds)])


def test_a_blow_up_is_flagged_and_the_next_episode_is_sound():
    with hosted("dm_control/stacker-stack_2-v0") as env:
        env.reset(seed=0)
        env.unwrapped.data.qvel[:] = 10 * mujoco.mjMAXVAL
        _, reward, terminated, _, info = env.step(np.zeros(5))
        assert (reward, terminated, info["diverged"]) == (0.0, True, True)
        assert env.reset()[0] in env.observation_space
        assert not env.step(np.zeros(5))[4]["diverged"]


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("task_id", ["dmc:stacker-stack_2", "dm_control/reach_site_features-v0"])
def test_gymnasiums_checker_accepts_a_hosted_task(task_id):
    check_env(mjxshift.make(task_id), skip_render_check=True)


def test_evaluate_runs_a_hosted_task_on_paired_seeds():
    grid = {"grid": [{"name": "a"}, {"name": "b"}, {"name": "damped", "shifts": [DAMPED]}]}
    result = mjxshift.evaluate(
        "original:dmc:lqr-lqr_2_1", lambda obs: -obs[:1], grid, episodes=2, max_episode_steps=20
    )
    assert list(result["a"].lengths) == [20, 20]
    np.testing.assert_array_equal(result["a"].returns, result["b"].returns)
    assert (result["a"].returns != result["damped"].returns).all()


def test_without_opengl_a_vision_task_says_how_to_get_it(monkeypatch):
    from dm_control import _render

    monkeypatch.setattr(_render, "Renderer", _render._no_renderer())
    _require_opengl.cache_clear()
    with pytest.raises(mjxshift.UsageError, match="set MUJOCO_GL=egl"):
        resolve("dmc:manipulation-reach_site_vision")


@pytest.mark.slow
@pytest.mark.parametrize("task_id", [name for name in HOSTED if name.endswith("_vision")])
def test_every_vision_task_steps_and_takes_a_shift(task_id, monkeypatch):
    """Drawing takes seconds without a GPU, so here the picture only shows the model's damping."""

    def draw(physics, height, width, *_, **__):
        return np.full((height, width, 3), 100 * physics.model.dof_damping[0], np.uint8)

    monkeypatch.setattr("mjxshift.tasks.dmc.hosted._require_opengl", lambda: None)
    monkeypatch.setattr("dm_control.mujoco.Physics.render", draw)
    with hosted(task_id, [DAMPED]) as env:
        for obs in (env.reset(seed=0)[0], env.step(env.action_space.sample())[0]):
            assert obs in env.observation_space and (obs["front_close"] == 25).all()


SEEING = f"""
import mjxshift
env = mjxshift.make_robust("dmc:manipulation-reach_site_vision", [{DAMPED}])
env.reset(seed=0)
obs = env.step(env.action_space.sample())[0]
assert obs in env.observation_space and obs["front_close"].std() > 10
assert (env.unwrapped.model.dof_damping == 0.25).all()
env.close()
"""


@pytest.mark.slow
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs OSMesa")
def test_a_vision_task_draws_and_takes_a_shift():
    """A process chooses its OpenGL once."""
    backend = {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}
    variables = os.environ | backend | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SEEING], env=variables, check=True)
