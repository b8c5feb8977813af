"""Random actions, and the noise on a policy's own."""

import dataclasses
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.streams import Stream, stream_key
from mjxshift.errors import UsageError
from mjxshift.policies.actions import discrete_range
from mjxshift.policies.policy import Policy
from mjxshift.wrappers.discretizer import OneHot
from shifts import draws
from shifts.pytree import ByIdentity, static


class UniformPolicy(Policy):
    """Draws each action uniformly from the space that it is fitted to."""

    draw: Any = static(default=None)

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> Policy:
        if isinstance(actions, gymnasium.spaces.Box) and not actions.is_bounded():
            raise UsageError(
                f"A uniformly random action needs finite bounds, but the action space is "
                f"{actions}. Give a constant policy with noise instead."
            )
        return self.replace(draw=ByIdentity(lambda key: uniform_action(actions, key)))

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        return self.draw(key), memory


@dataclasses.dataclass(frozen=True)
class ActionNoise:
    """`level` is a standard deviation or, where actions are whole numbers, a probability."""

    space: gymnasium.Space
    level: float

    def __post_init__(self) -> None:
        if self.level < 0:
            raise UsageError(f"'noise' cannot be negative; it is {self.level}.")
        if self.level > 1 and _is_whole(self.space):
            raise UsageError(
                "With discrete actions, 'noise' is the probability of a random one, from 0 to 1, "
                f"not {self.level}."
            )

    def __call__(self, action: Any, episode_key: jax.Array, t: Any) -> jax.Array:
        """Returns what is sent for one action, within the bounds.

        An action that is not finite stays as it is, and so makes its episode diverge.
        """
        key, noisy = stream_key(episode_key, Stream.ACTION_NOISE, t), action
        if self.level and _is_whole(self.space):
            other = uniform_action(self.space, draws.nth_key(key, 1))
            noisy = jnp.where(draws.uniform(key) < self.level, other, action)
        elif self.level:
            noisy = action + self.level * draws.normal(key, jnp.shape(action))
        return jnp.where(jnp.isfinite(action), jnp.clip(noisy, *_bounds(self.space)), action)

    def as_members(self, actions: Any) -> np.ndarray:
        """Returns actions in the space's dtype. Its bounds may have been rounded outward in JAX."""
        return np.clip(np.asarray(actions), *_bounds(self.space)).astype(self.space.dtype)


def uniform_action(space: Any, key: jax.Array) -> jax.Array:
    if isinstance(space, OneHot):
        counts = np.array(space.blocks)
        chosen = draws.integer(draws.uniform(key, (*space.shape[:-1], len(counts))), 0, counts - 1)
        blocks = [np.arange(count) == chosen[..., [n]] for n, count in enumerate(counts)]
        return jnp.concatenate(blocks, -1).astype(int)
    (low, high), share = _bounds(space), draws.uniform(key, space.shape)
    return draws.integer(share, low, high) if _is_whole(space) else low + share * (high - low)


def _is_whole(space: gymnasium.Space) -> bool:
    return not np.issubdtype(space.dtype, np.floating)


def _bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if bounds := discrete_range(space):
        return bounds
    # The width of a range of narrow integers may not fit in their own type.
    dtype = int if _is_whole(space) else space.dtype
    return space.low.astype(dtype), space.high.astype(dtype)
