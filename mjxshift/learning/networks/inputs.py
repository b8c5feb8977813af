"""Which entries of a dict observation a network reads."""

import dataclasses
import warnings
from typing import Any

import gymnasium
import jax

from mjxshift.core.env import Env, wrapper_chain
from mjxshift.errors import UsageError, unknown_name
from mjxshift.policies.mlp import features
from shifts.spaces import flat_size

EntryNames = str | list[str] | None
"""A hyperparameter: an entry's name, several, or `all`. None leaves the choice to the task."""

SENSED, PRIVILEGED = "state", "privileged_state"


@dataclasses.dataclass(frozen=True)
class InputVector:
    """A network's view of the observation: `size` numbers, from the entries `keys` or else all."""

    keys: tuple[str, ...]
    size: int

    def of(self, obs: Any, axes: int = 1) -> jax.Array:
        """Returns (..., size) for observations with so many leading axes."""
        return (
            jax.vmap(lambda one: self.of(one, axes - 1))(obs) if axes else features(obs, self.keys)
        )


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
        return InputVector((), flat_size(space))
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
    return InputVector(tuple(keys), sum(flat_size(space[key]) for key in keys))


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
