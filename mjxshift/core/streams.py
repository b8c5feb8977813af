"""The random streams of an episode, besides those of its shifts.

Each is the episode's key folded with a number. A shift's salt is below 2^31, and a task's reset
draws from the key itself, which takes the smallest numbers, so none of them meet.
"""

import enum

import jax
import numpy as np
from jax.typing import ArrayLike

from shifts import draws


class Stream(enum.IntEnum):
    TASK = 2**31
    POLICY = enum.auto()
    TRANSFORM = enum.auto()
    NEXT_EPISODE = enum.auto()
    SAMPLER = enum.auto()
    ACTION_NOISE = enum.auto()


def stream_key(key: jax.Array, stream: Stream, *counters: ArrayLike) -> jax.Array:
    for number in (np.uint32(stream), *counters):
        key = draws.fold_in(key, number)
    return key


def seed_key(seed: ArrayLike) -> np.ndarray:
    """Returns the data of `jax.random.key(seed)` for seeds of up to 64 bits, shaped (..., 2)."""
    seed = np.asarray(seed, np.uint64)
    return np.stack([seed >> np.uint64(32), seed], -1).astype(np.uint32)
