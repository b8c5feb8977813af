"""Collects experience from copies of a hosted task, in a Python loop around a compiled policy."""

import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.spaces import as_arrays, as_member
from mjxshift.errors import UsageError, unknown_name
from mjxshift.learning.collector import Act, Experience
from shifts.draws import key_data
from shifts.pytree import PyTreeNode, tree_where

# The number of a discrete state is no quantity.
_ARRAYS = gymnasium.spaces.Box | gymnasium.spaces.MultiBinary


class Copyable(gymnasium.Wrapper):
    """A hosted task of which `another()` makes more."""

    def __init__(self, env: gymnasium.Env, another: Callable[[], gymnasium.Env]) -> None:
        super().__init__(env)
        self.another = another


class HostedLanes(PyTreeNode):
    """All that a checkpoint can keep. After one, every lane begins a new episode.

    Attributes:
        key, begun: episode n of a lane is seeded by its key and n.
        collections: tells whether the environments stand where these lanes left them.
    """

    key: jax.Array
    begun: jax.Array
    memory: Any
    collections: jax.Array


class _Seen(NamedTuple):
    """Stands in for the lanes' states."""

    obs: Any


class _Episode:
    def __init__(self, env: gymnasium.Env, key: np.ndarray, number: int) -> None:
        self.env, self.total, self.length = env, 0.0, 0
        self.key = np.random.SeedSequence([*key.tolist(), number]).generate_state(2)
        self.obs = _copied(env.reset(seed=int(self.key[0]))[0])

    def step(self, action: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
        """Returns one row of those fields of `Experience` that the environment gives."""
        env, before = self.env, self.obs
        obs, reward, terminated, truncated, info = env.step(as_member(env.action_space, action))
        for name in names:
            if name not in info:
                raise UsageError(unknown_name("entry of info", name, info))
        self.obs = _copied(obs)
        self.total += float(reward)
        self.length += 1
        return {
            "obs": before,
            "reward": float(reward),
            "next_obs": self.obs,
            "terminated": bool(terminated),
            "ended": bool(terminated or truncated),
            "diverged": bool(info.get("diverged")),
            "episode_return": self.total,
            "length": self.length,
            "episode_key": self.key,
            "info": {name: np.array(info[name]) for name in names},
        }


class HostedCollector:
    """As `Collector`, but `collect` cannot be traced, and its `act` is a `Partial`."""

    def __init__(self, env: Any, count: int, memory: Any = (), info: Sequence[str] = ()) -> None:
        self.count, self._first_memory, self._info = count, memory, info
        space = env.observation_space
        parts = space.values() if isinstance(space, gymnasium.spaces.Dict) else [space]
        if not all(isinstance(part, _ARRAYS) for part in parts):
            raise UsageError(
                f"A network reads an array or a dict of arrays, and this hosted task observes "
                f"{space}. Give a function that makes it inside Gymnasium's FlattenObservation."
            )
        copies = [env.another() for _ in range(count - 1)] if isinstance(env, Copyable) else []
        self._envs = [env, *copies]
        if len({id(one.unwrapped) for one in self._envs}) < count:
            raise UsageError(
                f"{count} lanes need as many environments, and this task is a single one. Give "
                "its id or a function that makes a new one, or set num_envs=1."
            )
        for copy in copies:
            weakref.finalize(self, copy.close)
        self._episodes: list[_Episode] = []
        self._collections, self._act = -1, jax.jit(self._acted)

    def start(self, key: jax.Array, rules: Any = None) -> HostedLanes:
        keys = jax.vmap(key_data)(jax.random.split(key, self.count))
        memory = jax.vmap(lambda: self._first_memory, axis_size=self.count)()
        return HostedLanes(keys, jnp.zeros(self.count, jnp.int32), memory, jnp.int32(0))

    def collect(
        self, lanes: HostedLanes, act: Act, inputs: Any, rules: Any = None
    ) -> tuple[HostedLanes, Experience, Any]:
        keys, begun, memory = np.asarray(lanes.key), np.array(lanes.begun), lanes.memory

        def begin(lane: int) -> _Episode:
            begun[lane] += 1
            return _Episode(self._envs[lane], keys[lane], int(begun[lane]))

        if int(lanes.collections) != self._collections:
            self._episodes = [begin(lane) for lane in range(self.count)]
        episodes, rows, acted = self._episodes, [], []
        inputs = jax.device_get(inputs)
        for step in range(len(jax.tree.leaves(inputs)[0])):
            given = jax.tree.map(operator.itemgetter(step), inputs)
            obs = _stacked([episode.obs for episode in episodes])
            is_first = np.array([episode.length == 0 for episode in episodes])
            actions, memory, kept = self._act(act, obs, memory, is_first, given)
            acted.append(kept)
            for lane, action in enumerate(np.asarray(actions)):
                rows.append(episodes[lane].step(action, self._info))
                if rows[-1]["ended"]:
                    episodes[lane] = begin(lane)
        steps = jax.tree.map(lambda x: x.reshape(-1, self.count, *x.shape[1:]), _stacked(rows))
        memories, extras = _stacked(jax.device_get(acted))
        self._collections = int(lanes.collections) + 1
        lanes = lanes.replace(begun=begun, memory=memory, collections=np.int32(self._collections))
        experience = Experience(**steps, finished=steps["ended"], memory=memories, metrics={})
        return lanes, experience, extras

    def _acted(self, act: Act, obs: Any, memory: Any, is_first: Any, given: Any) -> tuple[Any, ...]:
        memory = jax.vmap(tree_where, (0, None, 0))(is_first, self._first_memory, memory)
        actions, after, extras = act(_Seen(obs), memory, given)  # type: ignore[arg-type]
        return actions, after, (memory, extras)


def _copied(obs: Any) -> Any:
    """An environment may write its next observation into the same array."""
    return obs.copy() if isinstance(obs, np.ndarray) else jax.tree.map(np.array, as_arrays(obs))


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *parts: np.array(parts), *trees)
