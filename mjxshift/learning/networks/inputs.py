"""What a network reads: entries of the observation and, for a critic, the shifts' draws."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.env import Env, wrapper_chain
from mjxshift.errors import UsageError, unknown_name
from mjxshift.policies.mlp import features
from mjxshift.wrappers.observe_draws import drawn_in
from shifts.draws import KEY_SHAPE
from shifts.spaces import flat_size

EntryNames = str | list[str] | None
"""A hyperparameter: an entry's name, several, or `all`. None leaves the choice to the task."""

SENSED, PRIVILEGED = "state", "privileged_state"


@dataclasses.dataclass(frozen=True)
class InputVector:
    """A network's view of the observation: `size` numbers, from the entries `keys` or else all.

    `shape` is that of an observation which is one array, and otherwise (size,).
    """

    keys: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def of(self, obs: Any, axes: int = 1) -> jax.Array:
        """Returns (..., size) for observations with so many leading axes."""
        return (
            jax.vmap(lambda one: self.of(one, axes - 1))(obs) if axes else features(obs, self.keys)
        )


@dataclasses.dataclass(frozen=True)
class Draws:
    """The entries of `info` that hold what the shifts draw, which are `size` numbers in all."""

    names: tuple[str, ...] = ()
    size: int = 0

    @classmethod
    def of(cls, env: Any) -> "Draws":
        info = jax.eval_shape(env.reset, KEY_SHAPE).info if isinstance(env, Env) else env.reset()[1]
        if not (names := drawn_in(info)):
            raise UsageError("'critic_draws' has nothing to show: no shift draws a value.")
        return cls(tuple(names), sum(math.prod(np.shape(info[name])) for name in names))

    def after(self, obs: jax.Array, info: Mapping[str, jax.Array]) -> jax.Array:
        """Joins them to observations that are (steps, lanes, numbers)."""
        drawn = [jnp.asarray(info[name], float).reshape(*obs.shape[:2], -1) for name in self.names]
        return jnp.concatenate([obs, *drawn], -1)


def actor_inputs(env: Any, names: EntryNames) -> InputVector:
    """By default all entries, less a robot's privileged one, which no real sensor gives."""
    if names is None and _has_joined_the_privileged(env):
        warnings.warn(
            f"A transform joins {PRIVILEGED!r} to the rest of the observation, so the policy will "
            f"read what no real robot senses. List SelectObservation({SENSED!r}) before it, or "
            "set the hyperparameter actor_obs=all if that is meant.",
            stacklevel=2,
        )
    return _inputs(env, "actor_obs", names, without=PRIVILEGED)


def critic_inputs(env: Any, names: EntryNames) -> InputVector:
    """By default all entries, less the one that a robot's privileged entry stands in for."""
    return _inputs(env, "critic_obs", names, without=SENSED)


def _inputs(env: Any, setting: str, names: EntryNames, without: str) -> InputVector:
    space = env.observation_space
    if names is None and _has_privileged(env):
        names = sorted(set(space.keys()) - {without})
    if names is None or names == "all":
        is_array = isinstance(space, gymnasium.spaces.Box) and space.shape
        return InputVector((), space.shape if is_array else (flat_size(space),))
    keys = (names,) if isinstance(names, str) else names
    if not (isinstance(keys, list | tuple) and keys and all(isinstance(k, str) for k in keys)):
        raise UsageError(
            f"{setting!r} must be the name of an entry of the observation, a list of such names, "
            f"or 'all', not {names!r}."
        )
    if not isinstance(space, gymnasium.spaces.Dict):
        raise UsageError(
            f"{setting!r} chooses among the entries of a dict, and this task observes one array. "
            "Leave it out."
        )
    for key in keys:
        if key not in space.spaces:
            raise UsageError(unknown_name(f"entry for {setting!r}", key, space.keys()))
    only = space[keys[0]].shape if len(keys) == 1 else None
    return InputVector(tuple(keys), only or (sum(flat_size(space[key]) for key in keys),))


def _has_privileged(env: Any) -> bool:
    entries = getattr(env.observation_space, "spaces", ())
    return (
        isinstance(env, Env) and env.task.is_robot and SENSED in entries and PRIVILEGED in entries
    )


def _has_joined_the_privileged(env: Any) -> bool:
    return any(
        _has_privileged(layer.env)
        and not isinstance(layer.observation_space, gymnasium.spaces.Dict)
        and flat_size(layer.observation_space) >= flat_size(layer.env.observation_space)
        for layer in wrapper_chain(env)[:-1]
    )
