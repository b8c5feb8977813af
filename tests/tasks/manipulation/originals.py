"""Meta-World's and Fetch's own environments, and scripts that grasp in them."""

import contextlib
import copy
import io
import warnings
from unittest import mock

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.tasks.workarounds import repair_robotics
from tests import quick
from tests.tasks.originals import Step, rounded, stacked

STEPS = 2

MT10 = """reach push pick-place door-open drawer-open drawer-close button-press-topdown
    peg-insert-side window-open window-close""".split()  # noqa: SIM905


class MetaWorld:
    """A task as Meta-World's benchmarks set it up: the layout is drawn, frozen, and then reset."""

    # The precision in which the native task scales an action.
    action_dtype = np.float32

    def __init__(self, name):
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS
        from metaworld.policies import ENV_POLICY_MAP

        # The weld is mended here on its own, so that a fault in the product's repair shows.
        class Mended(ALL_V3_ENVIRONMENTS[f"{name}-v3"]):
            def reset_mocap_welds(self):
                self.model.eq_data[0, :11] = [0, 0, 0, 0, 0, 0, -1, 0, 0, 0, 5]

        self.env, self.script = Mended(), ENV_POLICY_MAP[f"{name}-v3"]()
        self.name, model = name, self.env.model
        free = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE.value]
        self.loose = self.env.data.qpos[free[0] : free[0] + 3] if len(free) else None
        self.env._set_task_called = self.env.seeded_rand_vec = True
        self.env._partially_observable = False
        del self.env.sawyer_observation_space
        self.env.seed(0)
        self.observation_space = self.env.sawyer_observation_space

    def reset(self):
        self.env._freeze_rand_vec = False
        self.env.reset()
        self.env._freeze_rand_vec = True
        obs = self.env.reset()[0]
        self.note_layout()
        return obs

    def note_layout(self):
        is_fixture = self.loose is None or self.name in ("coffee-button", "peg-unplug-side")
        placed = self.env._last_rand_vec[:3] if is_fixture else self.loose
        self.drawn = {"object": placed.copy(), "goal": self.env._target_pos.copy()}
        if self.name.startswith("plate-slide"):
            del self.drawn["object"]
        if self.name in ("bin-picking", "hammer", "sweep-into"):
            del self.drawn["goal"]

    def layouts(self, count):
        """Returns many new layouts, quickly: the hand is brought to its start only once."""
        env, layouts = self.env, []
        mujoco.mj_resetData(env.model, env.data)
        env._reset_hand()
        arrived, env._freeze_rand_vec = copy.copy(env.data), False

        def arrive():
            for name in ("qpos", "qvel", "xpos", "geom_xpos", "site_xpos"):
                setattr(env.data, name, getattr(arrived, name))

        with mock.patch.multiple(env, _reset_hand=arrive, _get_obs=lambda: None):
            for _ in range(count):
                env.reset_model()
                self.note_layout()
                layouts.append(self.drawn)
        return stacked(layouts)

    def draw(self):
        """Returns the first observation of a new layout, in a quarter of the time of `reset`."""
        self.env._freeze_rand_vec = False
        with mock.patch.object(self.env, "_reset_hand"):
            self.env.reset_model()
        self.env._freeze_rand_vec = True
        mujoco.mj_resetData(self.env.model, self.env.data)
        obs = self.env.reset_model()
        return np.r_[obs[:18], obs[:18], obs[36:]]

    def act(self, obs):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.script.get_action(obs.copy())

    def scripted_episode(self, steps):
        """Returns a new layout, and whether the script solves it within so many steps."""
        obs = self.reset()
        for _ in range(steps):
            obs, *_, info = self.env.step(self.act(obs))
            if info["success"]:
                break
        return self.layout(), bool(info["success"])

    def layout(self):
        return dict(self.drawn)

    def stray(self, random):
        """Returns a random action, and at times throws a loose object somewhere near the goal."""
        if self.loose is not None and random.uniform() < 0.3:
            self.loose[:] = self.env._target_pos + random.uniform(-0.2, 0.2, 3) * [1, 1, 0.7]
            self.loose[2] = abs(self.loose[2]) + 0.02
        return random.uniform(-1.2, 1.2, 4)

    def restart(self):
        """Rounds the state to float32, and returns it as `reset` takes it."""
        data = self.env.data
        state = {name: rounded(getattr(data, name)) for name in ("qpos", "qvel", "mocap_pos")}
        data.mocap_pos, data.qacc_warmstart = state["mocap_pos"], 0
        self.env.set_state(state["qpos"], state["qvel"])
        self.env._get_obs()
        # In bin-picking, an episode's first step sets this margin.
        self.env._target_to_obj_init = None
        return state | self.layout()


class Fetch:
    action_dtype = np.float64

    def __init__(self, task_id):
        with contextlib.redirect_stderr(io.StringIO()):
            repair_robotics()
        self.wrapped = gymnasium.make(task_id)
        self.env = self.wrapped.unwrapped
        self.env.reset(seed=0)
        self.observation_space = self.env.observation_space

    def reset(self):
        return self.env.reset()[0]

    draw = reset

    def act(self, obs):
        if not self.env.has_object:
            return np.r_[8 * (obs["desired_goal"] - obs["achieved_goal"]), 0]
        return fetch_script(obs, np)

    def layout(self):
        placed = {"object": self.env.data.qpos[-7:-4].copy()} if self.env.has_object else {}
        return placed | {"goal": self.env.goal.copy()}

    def restart(self):
        data = self.env.data
        state = {"qpos": rounded(data.qpos), "qvel": rounded(data.qvel)}
        data.qpos, data.qvel, data.qacc_warmstart = state["qpos"], state["qvel"], 0
        mujoco.mj_forward(self.env.model, data)
        return state | {"goal": self.env.goal.copy()}


def fetch_script(obs, xp=jnp):
    """Goes above the block, down, grips and carries it. With locked fingers it shoves it about."""
    to_block, gap = obs["observation"][6:9], obs["observation"][9:11].sum()
    above, around = xp.linalg.norm(to_block[:2]) < 0.01, xp.linalg.norm(to_block) < 0.015
    approach = to_block + xp.where(above, 0.0, np.array([0.0, 0.0, 0.06]))
    carry = obs["desired_goal"] - obs["achieved_goal"]
    move = xp.where(around & (gap < 0.055), carry, approach)
    return xp.append(10 * move, xp.where(around, -1.0, 1.0))


def step(source, action):
    obs, reward, terminated, _, info = source.env.step(action.astype(source.action_dtype))
    return Step(obs, reward, terminated, info)


def visit(source, episodes, length, strays=0):
    """Returns starts met by the script, noisier in each episode, and `STEPS` more steps of each.

    The last episode goes on to so many `strays`: starts from which a random action is held.
    """
    random, starts, actions, results = np.random.default_rng(0), [], [], []

    def record(act, obs):
        starts.append(source.restart())
        for _ in range(STEPS):
            actions.append(rounded(act(obs)))
            results.append(step(source, actions[-1]))
            obs = results[-1].obs
        return obs

    for noise in np.linspace(0.0, 0.8, episodes):
        obs = source.reset()
        for _ in range(length // STEPS):
            obs = record(lambda obs, by=noise: source.act(obs) + by * random.normal(size=4), obs)
    for _ in range(strays):
        held = source.stray(random)
        record(lambda _, held=held: held, None)
    paired = jax.tree.map(lambda x: x.reshape(-1, STEPS, *x.shape[1:]), stacked(results))
    return stacked(starts), np.reshape(actions, (-1, STEPS, 4)), paired


def begin(source, episodes):
    """Returns the layouts of some resets, and the observations at and just after each."""
    layouts, observations = [], []
    for _ in range(episodes):
        first = source.reset()
        layouts.append(source.layout())
        observations.append(stacked([first, step(source, np.full(4, 0.5)).obs]))
    return stacked(layouts), stacked(observations)


class Native:
    """A batch of native episodes, stepped from Python so that one compiled `step` serves all."""

    SIZE = 64

    def __init__(self, env):
        self.env = env
        self._reset = jax.jit(jax.vmap(env.reset), compiler_options=quick.QUICKEST)
        self.step = jax.jit(jax.vmap(env.step), compiler_options=quick.QUICKEST)

    def reset(self, starts=None, seed=0):
        keys = np.stack([np.full(self.SIZE, seed), np.arange(self.SIZE)], 1).astype(np.uint32)
        return self._reset(keys, starts)

    def replay(self, starts, actions):
        """Returns the observations at any number of starts, and the results of the actions."""
        count, firsts, results = len(actions), [], []
        for first in range(0, count, self.SIZE):
            rows = np.arange(first, first + self.SIZE) % count
            state, steps = self.reset({name: x[rows] for name, x in starts.items()}), []
            firsts.append(state.obs)
            for action in actions[rows].swapaxes(0, 1):
                state = self.step(state, action)
                steps.append(Step(state.obs, state.reward, state.terminated, state.info))
            results.append(jax.tree.map(lambda *x: np.stack(x, 1), *steps))
        return jax.tree.map(
            lambda *x: np.concatenate(x)[:count], *zip(firsts, results, strict=True)
        )
