"""How a network's outputs stand for the actions of a space."""

import dataclasses
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.wrappers.discretizer import ActionDiscretizer, OneHot, SamplingStrategy
from mjxshift.wrappers.filter import FilteredEnv


@dataclasses.dataclass(frozen=True)
class Continuous:
    """A box. A learner works in units in which each bounded entry runs from -1 to 1."""

    space: gymnasium.spaces.Box

    @property
    def size(self) -> int:
        return self.space.low.size

    @property
    def outputs(self) -> int:
        return self.size

    @property
    def bounded(self) -> bool:
        return self.space.is_bounded()

    @property
    def centre_and_radius(self) -> tuple[np.ndarray, np.ndarray]:
        """Both (size,); 0 and 1 for an entry that lacks a bound."""
        bounded = (self.space.bounded_below & self.space.bounded_above).ravel()
        low = np.where(bounded, self.space.low.ravel(), -1).astype(np.float32)
        high = np.where(bounded, self.space.high.ravel(), 1).astype(np.float32)
        return (high + low) / 2, (high - low) / 2

    def to_env(self, units: jax.Array) -> jax.Array:
        """Maps (..., size) to members of the space."""
        centre, radius = self.centre_and_radius
        action = (centre + radius * units).reshape(*units.shape[:-1], *self.space.shape)
        return jnp.clip(action, self.space.low, self.space.high)


@dataclasses.dataclass(frozen=True)
class Choices:
    """One choice for each entry of the action. A learner counts each from 0.

    Attributes:
        counts: how many options each entry has.
        first: the integer that stands for each entry's first option, in the action's shape.
        one_hot: whether the environment takes the choices as one-hot vectors side by side.
        levels: for a discretised task, the continuous value of every option, side by side.
    """

    counts: tuple[int, ...]
    first: np.ndarray
    one_hot: bool = False
    levels: np.ndarray | None = None

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def outputs(self) -> int:
        return sum(self.counts)

    @property
    def last(self) -> np.ndarray:
        return self.first + np.reshape(self.counts, self.first.shape).astype(np.int32) - 1

    def table(self, outputs: jax.Array, padding: float = -1e30) -> jax.Array:
        """Arranges (..., outputs) as (..., size, the largest count)."""
        widest, batch = max(self.counts), outputs.shape[:-1]
        if min(self.counts) == widest:
            return outputs.reshape(*batch, self.size, widest)
        rows = [
            jnp.concatenate([part, jnp.full((*batch, widest - part.shape[-1]), padding)], -1)
            for part in jnp.split(outputs, np.cumsum(self.counts)[:-1], -1)
        ]
        return jnp.stack(rows, -2)

    def pick(self, table: jax.Array, chosen: jax.Array) -> jax.Array:
        """Returns the entries of `table` for the choices (..., size)."""
        # The gradient of a gather is a scatter, which is slow on a CPU.
        return jnp.where(chosen[..., None] == np.arange(table.shape[-1]), table, 0).sum(-1)

    def to_env(self, chosen: jax.Array) -> jax.Array:
        """Maps (..., size) to members of the space."""
        if self.one_hot:
            parts = [jax.nn.one_hot(chosen[..., i], n) for i, n in enumerate(self.counts)]
            return jnp.concatenate(parts, -1).astype(int)
        return chosen.reshape(*chosen.shape[:-1], *self.first.shape) + self.first


def actions_of(env: Any) -> Continuous | Choices | None:
    """Returns None for an action space that no learner takes."""
    space = env.action_space
    if isinstance(space, gymnasium.spaces.Box):
        return Continuous(space) if np.issubdtype(space.dtype, np.floating) else None
    if isinstance(space, gymnasium.spaces.Discrete):
        return Choices((int(space.n),), np.asarray(space.start, np.int32))
    if isinstance(space, gymnasium.spaces.MultiDiscrete):
        choices = Choices(tuple(map(int, space.nvec.flat)), np.asarray(space.start, np.int32))
    elif isinstance(space, OneHot) and len(space.shape) == 1:
        choices = Choices(space.blocks, np.zeros(len(space.blocks), np.int32), one_hot=True)
    else:
        return None
    return dataclasses.replace(choices, levels=_levels(env, choices))


def has_bounded_actions(env: Any) -> bool:
    actions = actions_of(env)
    return isinstance(actions, Continuous) and actions.bounded


def _levels(env: Any, choices: Choices) -> np.ndarray | None:
    hooks = env.hooks if isinstance(env, FilteredEnv) else None
    if not isinstance(hooks, ActionDiscretizer) or hooks.sampling == SamplingStrategy.RANDOM:
        return None
    options = np.minimum(np.arange(max(choices.counts))[:, None], np.subtract(choices.counts, 1))
    with jax.ensure_compile_time_eval():
        values = jax.jit(
            lambda: hooks.inv(choices.to_env(jnp.asarray(options)), env.env.action_space)
        )()
    table = np.reshape(values, options.shape)
    return np.concatenate([table[:count, entry] for entry, count in enumerate(choices.counts)])
