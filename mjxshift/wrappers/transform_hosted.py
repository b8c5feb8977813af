"""Runs a filter's hooks around a Gymnasium environment."""

from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.core.episode_keys import EpisodeKeys
from mjxshift.wrappers.filter import Filter, filter_key, inward, strongly_typed


class HostedFilter(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env, hooks: Filter) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, hooks=hooks)
        super().__init__(env)
        self.hooks, self._keys = hooks, EpisodeKeys([None])
        self.observation_space = hooks.transform_observation_space(env.observation_space)
        self.action_space = hooks.transform_input_spec(env.action_space)
        self.filter_depth: int = 1 + (
            env.get_wrapper_attr("filter_depth") if env.has_wrapper_attr("filter_depth") else 0
        )
        self._first = jax.jit(lambda obs: strongly_typed(hooks.first_observation(obs)))
        self._next = jax.jit(lambda *seen: strongly_typed(hooks.next_observation(*seen)))
        self._inward = jax.jit(self._inner_action)
        self._key, self._t, self._memory = np.zeros(2, np.uint32), 0, None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._key, self._t = self._keys.draw(seed)[0], 0
        obs, info = self.env.reset(seed=seed, options=options)
        if self.hooks.filters_observations:
            obs, self._memory = self._first(plain(obs))
            obs = as_member(self.observation_space, obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.hooks.check_action(action, self.env.action_space)
        recorded = {}
        if self.hooks.filters_actions:
            action, recorded = self._inward(np.asarray(action), self._key, self._t)
            action = as_member(self.env.action_space, action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._t += 1
        if self.hooks.filters_observations:
            obs, self._memory = self._next(plain(obs), self._memory)
            obs = as_member(self.observation_space, obs)
        return obs, reward, terminated, truncated, info | jax.tree.map(np.array, recorded)

    def _inner_action(self, action: Any, episode_key: jax.Array, t: jax.Array) -> Any:
        key = filter_key(episode_key, self.filter_depth, t)
        return inward(self.hooks, action, self.env.action_space, self.action_space, key)

    def __str__(self) -> str:
        return f"<{type(self.hooks).__name__}{self.env}>"


def plain(obs: Any) -> Any:
    """Returns an observation as arrays in plain dicts; to JAX an `OrderedDict` is another tree."""
    if isinstance(obs, dict):
        return {name: plain(part) for name, part in obs.items()}
    return tuple(map(plain, obs)) if isinstance(obs, tuple) else np.asarray(obs)


def as_member(space: gymnasium.Space, value: Any) -> Any:
    """Returns a writable NumPy copy of `value`, with the dtypes and the key order of `space`."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {name: as_member(part, value[name]) for name, part in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(map(as_member, space.spaces, value))
    array = np.array(value, space.dtype)
    return array[()] if isinstance(space, gymnasium.spaces.Discrete) else array
