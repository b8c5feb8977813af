"""Gymnasium's seeds as the keys of episodes."""

import numbers
import secrets
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.streams import Stream, seed_key, stream_key
from mjxshift.errors import UsageError
from shifts import Stack
from shifts.spec import SpecLike, as_spec


class EpisodeKeys:
    """Random streams that a seeded reset sets and an unseeded one lets run on.

    Each of `seeds` begins one stream; None takes entropy from the operating system.
    """

    def __init__(self, seeds: Sequence[int | None]) -> None:
        self._keys = first_keys(seeds)
        self._used = False

    def draw(self, seed: int | None) -> np.ndarray:
        """Returns a key of each stream for a new episode, shaped (streams, 2)."""
        if seed is not None:
            self._keys = first_keys([seed] * len(self._keys))
        elif self._used and len(self._keys):
            self._keys = np.asarray(_following(self._keys))
        self._used = True
        return self._keys

    def take_over(self, other: "EpisodeKeys") -> None:
        """Lets the first streams go on from where those of `other` stand."""
        ahead = _following(other._keys) if other._used else other._keys
        self._keys = np.concatenate([ahead, self._keys[len(ahead) :]])


def first_keys(seeds: Sequence[int | None]) -> np.ndarray:
    chosen = [secrets.randbits(64) if seed is None else checked_seed(seed) for seed in seeds]
    return seed_key(np.array(chosen, np.uint64))


def shift_seeds(specs: Sequence[SpecLike], seed: int | None) -> list[int | None]:
    """Returns each shift's own seed or, where it has none, the pipeline's."""
    own = [as_spec(spec).seed for spec in specs]
    return [seed if its is None else its for its in own]


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 2**64:
        raise UsageError(f"A seed is a whole number from 0 to 2**64 - 1, not {seed!r}.")
    return int(seed)


def next_keys(keys: Any) -> jax.Array:
    """Returns the keys of the episodes that follow, as `AutoReset` has them; (streams, 2)."""
    return jax.vmap(lambda key: stream_key(key, Stream.NEXT_EPISODE))(jnp.asarray(keys))


def with_keys(stack: Stack, keys: Any) -> Stack:
    """Returns the stack with a stream of its own for each shift."""
    layers = (layer.replace(key=keys[i]) for i, layer in enumerate(stack.layers))
    return stack.replace(layers=tuple(layers))


_following = jax.jit(next_keys)
