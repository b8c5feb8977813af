"""Playground's environments, against their own code on C MuJoCo and on MJX."""

import copy
import functools
import pickle

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.grids.conditions import Condition
from mjxshift.tasks.playground.ids import CONTROL_SUITE, ROBOTS
from shifts.model.mjx_import import mjx
from tests import quick

pytestmark = pytest.mark.usefixtures("menagerie")

GO1 = "playground:Go1JoystickFlatTerrain"
GIVEN = "time qpos qvel act ctrl qacc_warmstart mocap_pos mocap_quat xfrc_applied"
DERIVED = """
    qacc sensordata xpos xquat xmat xipos xanchor geom_xpos site_xpos site_xmat actuator_force
    qfrc_actuator
"""


def on_c_mujoco(mj_model, monkeypatch):
    """Makes Playground step `mj_model` by `mj_step`, for as long as the test runs."""
    from mujoco_playground._src import mjx_env

    def simulate(data, steps):
        like = {name: jnp.asarray(getattr(data, name)) for name in (GIVEN + DERIVED).split()}

        def run(values):
            own = mujoco.MjData(mj_model)
            for name in GIVEN.split():
                setattr(own, name, values[name])
            if steps:
                mujoco.mj_step(mj_model, own, steps)
            else:
                mujoco.mj_forward(mj_model, own)
            return {
                name: np.reshape(getattr(own, name), value.shape).astype(value.dtype)
                for name, value in values.items()
            }

        return data.replace(**jax.pure_callback(run, like, like))

    clip = jnp.clip
    monkeypatch.setattr(mjx_env, "step", lambda _, d, ctrl, n: simulate(d.replace(ctrl=ctrl), n))
    monkeypatch.setattr(mjx, "forward", lambda _, data: simulate(data, 0))
    monkeypatch.setattr(jnp, "clip", lambda *a, a_max=None, **k: clip(*a, **k, **_top(a_max)))


def _top(value):
    return {} if value is None else {"max": value}


def episodes(env, keys, actions):
    """The observation of the reset, and each step's with its reward and `done`, of either kind."""
    reset, step = (jax.jit(f, compiler_options=quick.QUICKEST) for f in (env.reset, env.step))
    for key in keys:
        state = reset(key)
        rows = [state.obs]
        for action in actions:
            state = step(state, action)
            rows.append((state.obs, state.reward, np.float32(state.done)))
        yield rows


def episode(env, key, actions):
    return next(episodes(env, [key], actions))


def actions_for(env, steps):
    return np.random.default_rng(0).uniform(-0.5, 0.5, (steps, *env.action_space.shape))


def assert_alike(ours, theirs, tolerance):
    """Accelerations and forces are large, so an entry's error counts against its own size."""
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


def typical_error(env, monkeypatch):
    """Against its own code on C MuJoCo, whose line search may hinge on a last bit in any one."""
    keys, actions = jax.random.split(jax.random.PRNGKey(3), 5), actions_for(env, 2)
    ours = list(episodes(env, keys, actions))
    on_c_mujoco(env.mj_model, monkeypatch)
    theirs = list(episodes(env.task.environment.env, keys, actions))
    found, expected = (
        np.array([np.hstack(jax.tree.leaves(one)) for one in side]) for side in (ours, theirs)
    )
    return np.median((np.abs(found - expected) / (1 + np.abs(expected))).max(1))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ROBOTS, "CheetahRun", "ReacherHard"])
def test_an_episode_is_that_of_its_own_code_on_c_mujoco(name, monkeypatch):
    load = functools.partial(mjxshift.load, f"playground:{name}", action_repeat=1)
    assert load().engine == "fused"
    assert typical_error(load(engine="mujoco"), monkeypatch) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Go1JoystickFlatTerrain", "PandaPickCubeCartesian"])
def test_so_is_one_on_fused(name, monkeypatch):
    assert typical_error(mjxshift.load(f"playground:{name}", engine="fused"), monkeypatch) < 1e-3


@pytest.mark.slow
def test_a_shift_acts_from_the_reset_on_as_an_edit_of_the_model_does(monkeypatch):
    params = {"param": "body_mass", "index": "trunk", "factor": 3}
    shifts = [{"target": "dynamics", "mode": "scale", "params": params}]
    env = mjxshift.load(GO1, shifts, engine="mujoco", **{"pert_config.enable": True})
    key, actions = jax.random.PRNGKey(1), actions_for(env, 3)
    ours, heavy = episode(env, key, actions), copy.copy(env.mj_model)
    heavy.body("trunk").mass *= 3
    mujoco.mj_setConst(heavy, mujoco.MjData(heavy))
    on_c_mujoco(heavy, monkeypatch)
    assert_alike(ours, episode(env.task.environment.env, key, actions), 2e-3)


@pytest.mark.slow
def test_go1_matches_the_stock_environment_on_mjx(menagerie, monkeypatch):
    from etils import epath
    from mujoco_playground import registry
    from mujoco_playground._src import mjx_env

    env = mjxshift.load(GO1, Kp=30, noise_config={"level": 0.5})
    key, actions = jax.random.PRNGKey(2), actions_for(env, 3)
    monkeypatch.setattr(mjx_env, "MENAGERIE_PATH", epath.Path(menagerie))
    overrides = {"impl": "jax", "Kp": 30.0, "noise_config.level": 0.5}
    stock = registry.load("Go1JoystickFlatTerrain", config_overrides=overrides)
    assert_alike(episode(env, key, actions), episode(stock, key, actions), 2e-3)


def test_the_ids_are_those_of_the_registry():
    import mujoco_playground as playground

    assert set(ROBOTS) == {*playground.locomotion.ALL_ENVS, *playground.manipulation.ALL_ENVS}
    assert set(CONTROL_SUITE) == set(playground.dm_control_suite.ALL_ENVS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kp": 30}, "Did you mean 'Kp'"),
        ({"noise_config": {"levels": 0}}, "noise_config.level'"),
        ({"Kp": "stiff"}, "'Kp' must be a finite number"),
        ({"command_config.a": [1, 2]}, r"a list like \[1.5, 0.8, 1.2\]"),
    ],
)
def test_a_mistake_in_the_config_is_named(arguments, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.load(GO1, **arguments)


def test_a_missing_menagerie_says_how_to_supply_it(tmp_path, monkeypatch):
    from etils import epath
    from mujoco_playground._src import mjx_env

    monkeypatch.setattr(mjx_env, "MENAGERIE_PATH", epath.Path(tmp_path / "unfetched"))
    causes = {"": "files are in", tmp_path / "typo": "is no folder", tmp_path: "lacks a file"}
    for root, cause in causes.items():
        monkeypatch.setenv("MENAGERIE_ROOT", str(root))
        for task in (GO1, "playground:BarkourJoystick"):
            with pytest.raises(mjxshift.UsageError, match=f"{cause}.*git clone.*MENAGERIE_ROOT"):
                mjxshift.load(task)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_an_action_is_held_only_if_asked(monkeypatch):
    with pytest.warns(UserWarning, match="Give action_repeat=2"):
        bare = mjxshift.load("playground:AlohaSinglePegInsertion", engine="mujoco")
    held = mjxshift.load("playground:AlohaSinglePegInsertion", engine="mujoco", action_repeat=2)
    assert (held.dt, held.task.max_episode_steps) == (2 * bare.dt, 500)
    key, actions = jax.random.PRNGKey(0), actions_for(bare, 1)
    _, first, second = episode(bare, key, [*actions, *actions])
    assert_alike(episode(held, key, actions)[1], (second[0], first[1] + second[1], 0), 1e-6)


def test_a_task_pickles_as_its_name_and_config():
    from mjxshift.tasks.playground.stock import stock_task

    surveyed = stock_task("CartpoleBalance", ctrl_dt=0.02).environment
    assert len(pickled := pickle.dumps(surveyed)) < 200
    assert pickle.loads(pickled).survey.calls == (2,)


@pytest.mark.slow
def test_a_condition_changes_one_nested_value_and_a_patch_is_another_task(monkeypatch):
    from mujoco_playground._src.dm_control_suite.pendulum import SwingUp

    variants = TaskVariants(GO1, {"noise_config": {"level": 0}}, "auto")
    condition = Condition("gyro", env_kwargs={"noise_config": {"scales": {"gyro": 0.5}}})
    noise = variants.of(condition).recipe.task.environment.env._config.noise_config
    assert (noise.level, noise.scales.gyro) == (0, 0.5)

    def run(**config):
        task, nominal = "playground:PendulumSwingup", {"grid": [{"name": "nominal"}]}
        return mjxshift.evaluate(task, np.zeros(1), nominal, 2, max_episode_steps=5, **config)

    before, step = run(), SwingUp.step
    assert run(impl="warp", ctrl_dt=0.02).run.task_digests == before.run.task_digests
    monkeypatch.setattr(SwingUp, "step", lambda *given: step(*given).replace(reward=2.0))
    after = run()
    assert after["nominal"].returns.tolist() == [10, 10]
    assert after.run.task_digests != before.run.task_digests
