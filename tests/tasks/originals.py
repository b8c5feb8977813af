"""The suites' own tasks behind one interface, and how far a native task is from them.

Both `test_parity.py` and `benchmarks/tasks.py` use this.
"""

import contextlib
import io
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import mujoco
import numpy as np

from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.registry import entries
from tests import quick

SUITES = tuple(f"mjxshift.tasks.{name}." for name in ("classic", "gym", "maze", "dmc", "adroit"))

# Stale derived fields matter from the second step on.
STEPS = 2


def native_ids():
    return [
        task_id
        for task_id, entry in entries().items()
        if str(entry.factory).startswith(SUITES) and not (entry.hosted or entry.alias)
    ]


class Step(NamedTuple):
    obs: Any
    reward: Any
    terminated: Any
    info: Any


def rounded(value):
    return np.asarray(value, np.float32).astype(float)


def round_state(data):
    for field in (data.qpos, data.qvel, data.act, data.qacc_warmstart):
        field[:] = rounded(field)


class Gymnasium:
    """`start` reads the state as `reset` takes it, and `restart` begins an episode there.

    `round` keeps the digits that a native task keeps between steps. Without it, the last digits
    would now and then decide whether a contact exists. `near_success` moves a start to where a
    sparse reward sets in, which random actions seldom reach.
    """

    def __init__(self, task_id, **kwargs):
        with warnings.catch_warnings(), quiet_mujoco():
            warnings.simplefilter("ignore")
            self.wrapped = gymnasium.make(task_id, **kwargs)
        self.env, self.horizon = self.wrapped.unwrapped, self.wrapped.spec.max_episode_steps
        self.action_space, self.observation_space = (
            self.env.action_space,
            self.env.observation_space,
        )
        self.model, self.dt = getattr(self.env, "model", None), getattr(self.env, "dt", None)
        self.env.reset(seed=0)

    def reset(self):
        obs, info = self.env.reset()
        return Step(obs, 0.0, False, info)

    def step(self, action):
        obs, reward, terminated, _, info = self.env.step(action)
        return Step(obs, reward, terminated, info)

    def start(self):
        return {"qpos": rounded(self.env.data.qpos), "qvel": rounded(self.env.data.qvel)}

    def restart(self, start):
        mujoco.mj_resetData(self.env.model, self.env.data)
        self.env.set_state(start["qpos"], start["qvel"])

    def round(self):
        round_state(self.env.data)

    def near_success(self, start, random):
        return start


class Classic(Gymnasium):
    def start(self):
        return {"state": rounded(self.env.state)}

    def restart(self, start):
        self.env.reset()
        self.env.state = start["state"].copy()

    def round(self):
        self.env.state = rounded(self.env.state)

    def step(self, action):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*already returned terminated")
            return super().step(action)


class HeavyPusher(Gymnasium):
    def __init__(self, task_id, **kwargs):
        source = Path(gymnasium.__file__).parent / "envs/mujoco/assets/pusher_v5.xml"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "heavy.xml")
            path.write_text(source.read_text().replace('density="0.01"', 'density="300"'))
            super().__init__("Pusher-v5", xml_file=str(path), **kwargs)


class Maze(Gymnasium):
    def __init__(self, task_id, **kwargs):
        with contextlib.redirect_stderr(io.StringIO()):
            import gymnasium_robotics  # noqa: F401

        super().__init__(task_id, **kwargs)
        Path(self.env.tmp_xml_file_path).unlink()
        self.dt = self.env.point_env.dt

    def start(self):
        return super().start() | {"goal": rounded(self.env.goal)}

    def restart(self, start):
        mujoco.mj_resetData(self.env.model, self.env.data)
        self.env.point_env.set_state(start["qpos"], start["qvel"])
        self.env.goal = start["goal"].copy()

    def near_success(self, start, random):
        return start | {"goal": start["qpos"] + random.uniform(-0.5, 0.5, 2)}


class Door(Gymnasium):
    def __init__(self, task_id, **kwargs):
        with contextlib.redirect_stderr(io.StringIO()):
            import gymnasium_robotics  # noqa: F401

        super().__init__(task_id, **kwargs)

    def start(self):
        return jax.tree.map(rounded, self.env.get_env_state())

    def restart(self, start):
        mujoco.mj_resetData(self.env.model, self.env.data)
        self.env.set_env_state(start)

    def near_success(self, start, random):
        """The door is open by any angle, and the hand reaches for it."""
        qpos = np.r_[random.uniform(0.1, 0.3), start["qpos"][1:-2], random.uniform(0.1, 1.57, 2)]
        return start | {"qpos": qpos}


class Control:
    # Where each task keeps what its reset draws, besides the state.
    DRAWN = (
        ("reacher", "goal", lambda model: model.geom("target").pos[:2]),
        ("swimmer", "goal", lambda model: model.geom("target").pos[:2]),
        ("fish-swim", "goal", lambda model: model.geom("target").pos),
        ("finger-turn", "goal", lambda model: model.site("target").pos[::2]),
        ("point_mass-hard", "directions", lambda model: model.wrap_prm.reshape(2, 2)),
    )

    def __init__(self, task_id, flat_observation=True):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from dm_control import suite

        self.name = name = task_id.removeprefix("dmc:")
        with quiet_mujoco():
            self.env = suite.load(*name.split("-"), {"random": 0})
        self.physics, self.model = self.env.physics, self.env.physics.model.ptr
        limit, self.dt = self.env._step_limit, self.env.control_timestep()
        self.horizon = round(limit) if np.isfinite(limit) else 1000
        self.drawn = {key: of(self.model) for task, key, of in self.DRAWN if name.startswith(task)}
        self.flat, actions = flat_observation, self.env.action_spec()
        self.action_space = gymnasium.spaces.Box(*np.float32([actions.minimum, actions.maximum]))
        self.observation_space = None
        self.reset()

    def reset(self):
        return self._step(self.env.reset())

    def step(self, action):
        self.env._step_count, self.env._reset_next_step = 0, False
        return self._step(self.env.step(action))

    def start(self):
        state = {"qpos": self.physics.data.qpos, "qvel": self.physics.data.qvel}
        return {name: rounded(value) for name, value in (state | self.drawn).items()}

    def restart(self, start):
        with self.physics.reset_context():
            self.physics.data.qpos, self.physics.data.qvel = start["qpos"], start["qvel"]
            self.place(start)

    def place(self, start):
        for name, view in self.drawn.items():
            view[...] = start[name]

    def round(self):
        round_state(self.physics.data)
        mujoco.mj_step1(self.model, self.physics.data.ptr)

    def near_success(self, start, random):
        data, near = self.physics.data.ptr, random.uniform(-1, 1, 3) * random.uniform()
        if self.name.startswith("finger-turn"):
            return start | {"goal": data.sensor("tip").data[::2] + 0.05 * near[:2]}
        if "goal" in start:
            part = {"reacher": "finger", "swimmer": "nose", "fish": "mouth"}[
                self.name.split("-")[0]
            ]
            place = data.geom(part).xpos + 0.05 * near
            return start | {"goal": place[: len(start["goal"])], "qvel": 0 * start["qvel"]}
        if self.name == "finger-spin":
            return start | {"qvel": np.array([0, 0, -16 + 5 * near[0]])}
        if self.name == "ball_in_cup-catch":
            return start | {"qpos": [0, 0, 0, 0.37] + 0.03 * np.r_[0, near], "qvel": np.zeros(4)}
        # The others earn most upright, or at the origin, and moving along their first axes.
        qpos = self.model.qpos0 + 0.15 * near[0] * random.uniform(-1, 1, self.model.nq)
        qvel = start["qvel"] / 10
        qvel[:2] += near[1] * self.name.startswith(("hopper", "walker", "humanoid", "cheetah"))
        return start | {"qpos": qpos, "qvel": qvel}

    def _step(self, step):
        obs = dict(step.observation)
        obs = np.hstack([np.ravel(part) for part in obs.values()]) if self.flat else obs
        return Step(obs, step.reward or 0.0, step.discount == 0, {})


def original(task_id, **kwargs):
    suite = str(entries()[task_id].factory).split(".")[2]
    if suite == "dmc":
        from tests.tasks.control_domains import DOMAINS

        domain = task_id.removeprefix("dmc:").split("-")[0]
        return DOMAINS.get(domain, Control)(task_id, **kwargs)
    kinds = {"classic": Classic, "gym": Gymnasium, "maze": Maze, "adroit": Door}
    return (HeavyPusher if task_id == "Pusher-v5s" else kinds[suite])(task_id, **kwargs)


def stacked(rows):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


def visit(source, count=32, gap=8):
    """Returns starts met under random actions, then the actions and results of `STEPS` more.

    Actions are held for `gap` steps, so that the robot gets somewhere, and episodes run on past
    their end, so that falls are among the states. Continuous ones reach past their bounds.
    """
    source.action_space.seed(0)
    starts, actions, results, random = [], [], [], np.random.default_rng(0)

    def act():
        action = source.action_space.sample()
        return 1.2 * action * getattr(source, "action_scale", 1) if np.ndim(action) else action

    def step(action):
        result = jax.tree.map(np.copy, source.step(action))
        source.round()
        return result

    for index in range(count):
        if index % 8 == 0:
            source.reset()
        else:
            held = act()
            for _ in range(gap):
                source.step(held)
        start = source.start()
        if index % 8 > 4:
            start = jax.tree.map(rounded, source.near_success(start, random))
        starts.append(start)
        source.restart(starts[-1])
        actions.append(np.stack([act() for _ in range(STEPS)]))
        results.append(stacked([step(action) for action in actions[-1]]))
    return stacked(starts), np.stack(actions), stacked(results)


def replay(env, starts, actions, draws=0):
    """Returns the native task's results from those starts, and its own `draws` resets."""

    def outcome(state):
        return Step(state.obs, state.reward, state.terminated, state.info)

    def run(start, actions):
        def step(state, action):
            state = env.step(state, action)
            return state, outcome(state)

        return jax.lax.scan(step, env.reset(np.zeros(2, np.uint32), start), actions)[1]

    def both(starts, actions, keys):
        resets = jax.vmap(lambda key: outcome(env.reset(key)))(keys) if draws else None
        return jax.vmap(run)(starts, actions), resets

    keys = np.arange(2 * draws, dtype=np.uint32).reshape(-1, 2)
    return jax.device_get(jax.jit(both, compiler_options=quick.QUICKEST)(starts, actions, keys))


def errors(ours, theirs):
    """Returns the error of each start, relative to 1 plus the largest entry of its array."""

    def error(a, b):
        assert np.shape(a) == np.shape(b)
        a, b = (np.reshape(x, (len(x), STEPS, -1)).astype(float) for x in (a, b))
        return (np.abs(a - b).max(2) / (1 + np.abs(b).max(2))).max(1)

    return np.max(jax.tree.leaves(jax.tree.map(error, ours, theirs)), 0)
