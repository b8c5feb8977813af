"""`Filter`, pure hooks on the observation and the action, and the wrappers that run them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.env import Env, Start, Wrapper, wrapper_chain
from mjxshift.core.episode_keys import EpisodeKeys
from mjxshift.core.spaces import as_arrays, as_member, check_shape, zeros_in
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from mjxshift.core.task import Task
from mjxshift.devices import device_to_keep, running_on
from mjxshift.forks import refuse_in_fork
from shifts import Stack
from shifts.pytree import strongly_typed, tree_where
from shifts.spaces import shapes_in


class Filter:
    """The base of a transform of observations or actions. Override the hooks that you need.

    Each hook is pure JAX and handles one episode. One filter serves any number of environments,
    pure or hosted, so it keeps nothing about them: `space` is always that of the environment
    inside.

    The built-in filters cover those of the Rust crate `border-py-gym-env`:

    - Its `ArrayObsFilter` is `CastObservation`.
    - Its `ArrayDictObsFilter` is `SelectObservation`, `FlattenObservation` and `CastObservation`.
    - Its `DiscreteActFilter` is `CastAction(np.int32)`.
    - Its `ContinuousActFilter` is `CastAction`, `RescaleAction` and `ClipAction`.
    - Its `GymObsFilter` and `GymActFilter` correspond to this class.
    """

    def observation(self, obs: Any) -> Any:
        """Returns what the policy sees in place of `obs`."""
        return obs

    def first_observation(self, obs: Any) -> tuple[Any, Any]:
        """For a filter with memory: returns the first observation and the memory, any pytree."""
        return self.observation(obs), ()

    def next_observation(self, obs: Any, memory: Any) -> tuple[Any, Any]:
        """Returns a later observation and the new memory, which never crosses episodes."""
        return self.observation(obs), memory

    def action(self, action: Any, space: Any, key: jax.Array) -> Any:
        """Returns the member of `space` that the policy's `action` stands for."""
        return action

    def record(self, action: Any, inner_action: Any) -> Mapping[str, Any]:
        """Returns entries for the step's `info`."""
        return {}

    def check_action(self, action: Any, space: Any) -> None:
        """Raises `UsageError` for a bad action. It is not called under `jit` or `vmap`."""

    def transform_observation_space(self, space: Any) -> gymnasium.Space:
        """Returns the space that the policy sees; by default unbounded, in the hooks' shapes."""
        if not self.filters_observations:
            return space
        sample, _ = jax.eval_shape(self.first_observation, shapes_in(space))
        return Task().observation_space(sample)

    def transform_input_spec(self, space: Any) -> gymnasium.Space:
        """Returns the space that the policy acts in; by default the same."""
        return space

    def adapt_actor(self, actor: Callable[[Any], Any]) -> Callable[[Any], Any] | None:
        """Returns a policy's `actor` as a function of the observation inside, for an attack.

        With memory there is no such function.
        """
        if self._overrides("first_observation", "next_observation"):
            return None
        return (lambda obs: actor(self.observation(obs))) if self.filters_observations else actor

    def wrap(self, env: Env) -> Env:
        return FilteredEnv(env, self)

    def wrap_hosted(self, env: gymnasium.Env) -> gymnasium.Env:
        return HostedFilter(env, self)

    @property
    def filters_observations(self) -> bool:
        return self._overrides("observation", "first_observation", "next_observation")

    @property
    def filters_actions(self) -> bool:
        return self._overrides("action", "record")

    def _overrides(self, *hooks: str) -> bool:
        return any(getattr(type(self), hook) is not getattr(Filter, hook) for hook in hooks)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class FilteredEnv(Wrapper):
    def __init__(self, env: Env, hooks: Filter) -> None:
        super().__init__(env)
        self.hooks = hooks
        self.observation_space = hooks.transform_observation_space(env.observation_space)
        self.action_space = hooks.transform_input_spec(env.action_space)

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        state = self.env.reset(key, start, shifts)
        obs, memory = strongly_typed(self.hooks.first_observation(state.obs))
        info = dict(state.info)
        if self.hooks.filters_actions:
            recorded = jax.eval_shape(self._inward, state, zeros_in(self.action_space))[1]
            info |= jax.tree.map(jnp.zeros_like, recorded)
        if "final_obs" in info:
            info["final_obs"] = obs
        return self.remember(state.replace(obs=obs, info=info), memory)

    def step(self, state: State, action: Any) -> State:
        inner_action, recorded = self._inward(state, action)
        after = self.env.step(state, inner_action)
        info = {**after.info, **recorded}
        seen = self.hooks.next_observation(info.get("final_obs", after.obs), self.recall(state))
        seen = strongly_typed(seen)
        if "final_obs" in info:
            # The environment inside resets itself, and the memory must not outlive the episode.
            info["final_obs"], fresh = seen[0], self.hooks.first_observation(after.obs)
            seen = tree_where(after.done, fresh, seen)
        return self.remember(after.replace(obs=seen[0], info=info), seen[1])

    def inner_states(self, state: State, action: Any) -> Iterable[State]:
        return self.env.inner_states(state, self._inward(state, action)[0])

    def _inward(self, state: State, action: Any) -> tuple[Any, dict[str, Any]]:
        if not is_traced(action):
            self.hooks.check_action(action, self.env.action_space)
        key = _filter_key(state.key, self.depth, state.t)
        return _apply_to_action(self.hooks, action, self.env.action_space, self.action_space, key)

    def __repr__(self) -> str:
        return f"<{type(self.hooks).__name__}{self.env!r}>"


class HostedFilter(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env, hooks: Filter) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, hooks=hooks)
        super().__init__(env)
        self.hooks, self._keys = hooks, EpisodeKeys([None])
        self.observation_space = hooks.transform_observation_space(env.observation_space)
        self.action_space = hooks.transform_input_spec(env.action_space)
        self._depth = sum(isinstance(layer, HostedFilter) for layer in wrapper_chain(self))
        self._device = device = device_to_keep(True)
        first = jax.jit(lambda obs: strongly_typed(hooks.first_observation(obs)))
        later = jax.jit(lambda *seen: strongly_typed(hooks.next_observation(*seen)))
        self._first, self._next = running_on(device, first), running_on(device, later)
        self._inward = running_on(device, jax.jit(self._inner_action))
        self._key, self._t, self._memory = np.zeros(2, np.uint32), 0, None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        refuse_in_fork()
        self._key, self._t = running_on(self._device, self._keys.draw)(seed)[0], 0
        obs, info = self.env.reset(seed=seed, options=options)
        if self.hooks.filters_observations:
            obs, self._memory = self._first(as_arrays(obs))
            obs = as_member(self.observation_space, obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        refuse_in_fork()
        self.hooks.check_action(action, self.env.action_space)
        recorded = {}
        if self.hooks.filters_actions:
            action, recorded = self._inward(np.asarray(action), self._key, self._t)
            action = as_member(self.env.action_space, action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._t += 1
        if self.hooks.filters_observations:
            obs, self._memory = self._next(as_arrays(obs), self._memory)
            obs = as_member(self.observation_space, obs)
        return obs, reward, terminated, truncated, info | jax.tree.map(np.array, recorded)

    def _inner_action(self, action: Any, episode_key: jax.Array, t: jax.Array) -> Any:
        key = _filter_key(episode_key, self._depth, t)
        return _apply_to_action(self.hooks, action, self.env.action_space, self.action_space, key)

    def __str__(self) -> str:
        return f"<{type(self.hooks).__name__}{self.env}>"


def _apply_to_action(
    hooks: Filter, action: Any, inner: gymnasium.Space, outer: gymnasium.Space, key: jax.Array
) -> tuple[Any, dict[str, Any]]:
    """Returns the action for the environment inside, and the entries for `info`."""
    if not hooks.filters_actions:
        return action, {}
    expected = shapes_in(outer)
    action = jnp.asarray(action, expected.dtype)
    if not (action.shape == () and expected.size == 1):
        check_shape("The action", action, expected.shape)
    action = action.reshape(expected.shape)
    inner_action = hooks.action(action, inner, key)
    return inner_action, strongly_typed(dict(hooks.record(action, inner_action)))


def filters_in(env: Any) -> list[Filter]:
    """Returns those around a pure or a hosted environment, outermost first."""
    return [one.hooks for one in wrapper_chain(env) if isinstance(one, FilteredEnv | HostedFilter)]


def actor_inside(actor: Any, transforms: Sequence[Any]) -> Any:
    """Returns the actor as the shifts meet it under `transforms`; None if one of them hides it."""
    for transform in reversed(transforms):
        adapt = getattr(transform, "adapt_actor", None)
        actor = None if actor is None or adapt is None else adapt(actor)
    return actor


def _filter_key(episode_key: Any, depth: int, t: Any) -> jax.Array:
    return stream_key(episode_key, Stream.TRANSFORM, depth, t)


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
