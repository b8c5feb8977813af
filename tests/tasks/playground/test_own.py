"""A user's own environment runs as on stock MJX, or is refused with the reason."""

import functools
import pickle
import threading

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from shifts.model.mjx_import import mjx
from tests.tasks.playground.test_stock import actions_for, assert_alike, episode

playground = pytest.importorskip("mujoco_playground")
from ml_collections import config_dict  # noqa: E402
from mujoco.mjx import step as step_by_name  # noqa: E402

from mjxshift.core.quick_random import QUICK_DRAWS  # noqa: E402

XML = """
<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="arm">
      <joint name="hinge" axis="0 1 0" damping="0.1"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.5" size="0.05" contype="0"/>
      <site name="tip"/>
    </body>
  </worldbody>
  <actuator><motor joint="hinge" gear="5"/></actuator>
</mujoco>
"""
KEY = jax.random.PRNGKey(0)


class Swing(playground.MjxEnv):
    xml_path, action_size = "", 1
    mj_model = property(lambda self: self._host)
    mjx_model = property(lambda self: self._device)

    def __init__(self):
        super().__init__(config_dict.create(ctrl_dt=0.03, sim_dt=0.01, episode_length=20))
        self._host = mujoco.MjModel.from_xml_string(XML)
        self._device = mjx.put_model(self._host, impl="jax")

    def reset(self, rng):
        data = mjx.make_data(self.mjx_model).replace(qpos=jax.random.uniform(rng, (1,)))
        data = mjx.forward(self.mjx_model, data)
        info = {"effort": 0}
        return playground.State(data, self.sense(data, info), *jnp.zeros(2), {"high": 0}, info)

    def step(self, state, action):
        data = self.simulate(state.data, action)
        state.info["effort"] += action[0] ** 2
        state.metrics["high"] = data.site_xpos[0, 2]
        done = (state.info["effort"] > 2.5).astype(float)
        obs = self.sense(data, state.info)
        return state.replace(data=data, obs=obs, reward=data.site_xpos[0, 2], done=done)

    def simulate(self, data, action):
        return playground.step(self.mjx_model, data, action, self.n_substeps)

    def sense(self, data, info):
        mass = self.mjx_model.body_mass[1]
        return jnp.hstack([data.qpos, data.qvel, data.site_xpos[0], info["effort"], mass])


@jax.jit
def jitted_step(model, data):
    return mjx.step(model, data)


class OwnLoop(Swing):
    """A controller at the physics rate, on a model that only MJX's copy has an edit in."""

    def __init__(self):
        super().__init__()
        edits = {"opt.gravity": jnp.array([1.0, 0, -3]), "site_pos": jnp.array([[0.1, 0, -0.5]])}
        self._device = self._device.tree_replace(edits)

    def simulate(self, data, action):
        def substep(data, _):
            return jitted_step(self.mjx_model, data.replace(ctrl=action - data.qvel)), None

        return step_by_name(self.mjx_model, jax.lax.scan(substep, data, length=3)[0])


def stock_episode(env, actions):
    return episode(env, KEY, jnp.asarray(actions))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Swing, OwnLoop], ids=lambda kind: kind.__name__)
def test_it_runs_as_on_stock_mjx_which_still_works_afterwards(kind):
    stock = kind()
    env = mjxshift.load(mjxshift.from_mjx_env(stock), engine="mujoco")
    actions = 3 * actions_for(env, 5)
    ours, theirs = episode(env, KEY, actions), stock_episode(stock, actions)
    assert_alike(ours, theirs, 1e-5)
    assert [row[2] for row in theirs[1:]] == [0, 0, 1, 1, 1]
    assert (env.task.max_episode_steps, env.dt) == (20, 0.03 if kind is Swing else 0.04)
    again = jax.jit(stock.simulate).lower(mjx.make_data(stock.mjx_model), jnp.zeros(1)).as_text()
    assert "callback" not in again and "mjxshift" not in again


def test_it_reads_the_shifted_model_through_a_wrapper():
    params = {"param": "body_mass", "index": "arm", "value": 7}
    shifts = [{"target": "dynamics", "mode": "set", "params": params}]
    env = mjxshift.load(playground.wrapper.Wrapper(Swing()), shifts, engine="mujoco")
    first, (second, *_) = episode(env, KEY, np.zeros((1, 1)))
    assert first[-1] == second[-1] == 7


@pytest.mark.slow
def test_a_push_adds_to_the_environments_own():
    def blown(newtons):
        def simulate(self, data, action):
            forces = jnp.zeros((2, 6)).at[1, 0].set(newtons)
            return Swing.simulate(self, data.replace(xfrc_applied=forces), action)

        return type("Blown", (Swing,), {"simulate": simulate})()

    params = {"body": "arm", "force": 3, "direction": [1, 0, 0], "interval": 1, "duration": 1}
    push = {"target": "dynamics", "mode": "push", "params": params}
    ours = episode(mjxshift.load(blown(2), [push], engine="mujoco"), KEY, np.zeros((3, 1)))
    assert_alike(ours, stock_episode(blown(5), np.zeros((3, 1))), 1e-5)


class Prepared(Swing):
    """Keeps compiled functions, ready-made data and a typed key."""

    def __init__(self):
        super().__init__()
        self.sense = jax.jit(self.sense)
        self.weigh = functools.partial(lambda model: model.body_mass[1], self.mjx_model)
        self.settle = lambda data: mjx.forward(self.mjx_model, data)
        self.start = mjx.put_data(self._host, mujoco.MjData(self._host), impl="jax")

    def reset(self, rng):
        data, info = self.settle(self.start), {"effort": 0, "key": jax.random.key(1)}
        return playground.State(data, self.sense(data, info), *jnp.zeros(2), {"high": 0}, info)

    def step(self, state, action):
        data = jax.lax.cond(action[0] > 0, self.settle, lambda data: data, state.data)
        state = super().step(state.replace(data=data), action)
        return state.replace(reward=self.weigh() + state.obs[-1])


@pytest.mark.slow
def test_what_its_constructor_has_stored_follows_the_shifts():
    params = {"param": "body_mass", "index": "arm", "value": 7}
    shifts = [{"target": "dynamics", "mode": "set", "params": params}]
    result = mjxshift.evaluate(
        Prepared, np.zeros(1), episodes=2, engine="mujoco", shifts=shifts, max_episode_steps=3
    )
    assert result["shifted"].returns.tolist() == [42, 42]


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize("shape", [2, (2, 3), 9])
def test_keys_are_split_on_a_card_as_jax_splits_them(shape):
    split = jax.jit(QUICK_DRAWS[jax.random.split], static_argnums=1)
    np.testing.assert_array_equal(split(KEY + 5, shape), jax.random.split(KEY + 5, shape))


def test_its_task_survives_pickling():
    task = pickle.loads(pickle.dumps(mjxshift.from_mjx_env(Swing(), action_repeat=2)))
    assert (type(task).__name__, task.frame_skip, task.max_episode_steps) == ("Swing", 6, 10)


def test_another_thread_gets_stock_mjx_during_the_trace():
    found = []

    class Waiting(Swing):
        def reset(self, rng):
            other = threading.Thread(target=lambda: found.append(mjx.make_data(self._host)))
            other.start()
            other.join()
            return super().reset(rng)

    mjxshift.from_mjx_env(Waiting())
    assert [type(data) for data in found] == [mjx.Data]
    assert mjx.step is step_by_name


def _edited_model(env, data, action):
    return mjx.step(env.mjx_model.replace(dof_damping=action), data)


def _conditional(env, data, action):
    return jax.lax.cond(action[0] > 0, lambda: mjx.step(env.mjx_model, data), lambda: data)


def _solver_forces(env, data, action):
    data = mjx.step(env.mjx_model, data)
    return data.replace(qvel=data._impl.cacc[1, :1])


def _weightless(env, data, action):
    flag = mjx.DisableBit.GRAVITY
    return mjx.step(env.mjx_model.tree_replace({"opt.disableflags": flag}), data)


def _keeps_an_edit(env, data, action):
    data = mjx.step(env.mjx_model, data)
    env._device = env.mjx_model.replace(dof_damping=action)
    return data


def _settles(env, data, action):
    mjx.step(env.mjx_model, mjx.make_data(env.mjx_model))
    return mjx.step(env.mjx_model, data)


HIDDEN_STEP = functools.partial(mjx.step)


@pytest.mark.parametrize(
    ("simulate", "reason"),
    [
        (_edited_model, "another model.*dof_damping"),
        (_weightless, "another model.*a setting"),
        (_keeps_an_edit, "another model.*dof_damping"),
        (_settles, "settles itself"),
        (_conditional, "inside a `cond`"),
        (_solver_forces, "reads `data._impl.cacc`"),
        (lambda env, data, _: HIDDEN_STEP(env.mjx_model, data), "cannot be led elsewhere"),
        (lambda env, data, _: data, "no fixed number of physics steps"),
        (lambda env, data, action: data if action[0] else None, "fails under `jit`"),
    ],
)
def test_what_cannot_be_honoured_is_refused(simulate, reason):
    with pytest.raises(mjxshift.UsageError, match=reason):
        mjxshift.from_mjx_env(type("Odd", (Swing,), {"simulate": simulate})())
    assert mjx.step is step_by_name


def test_its_period_is_not_changed_behind_its_back():
    task = mjxshift.from_mjx_env(OwnLoop())
    with pytest.raises(mjxshift.UsageError, match="ctrl_dt"):
        mjxshift.load(task, frame_skip=2)
    with pytest.raises(mjxshift.UsageError, match="several times"):
        env = mjxshift.load(task, [{"target": "latency", "mode": "substep"}], engine="mujoco")
        jax.eval_shape(lambda: env.step(env.reset(KEY), jnp.zeros(1)))
