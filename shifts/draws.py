"""Random numbers that are cheap enough to draw on every step of every episode.

On a CPU `jax.random` runs its hash as a loop and its normal draws one at a time, so that noise on
11 numbers takes as long as a step of Hopper. Here the same hash, Threefry-2x32, is written out, and
everything after it vectorises. Keys are raw: two uint32. Each function uses up its key, and gives
the same 23-bit draws whether or not 64-bit floats are enabled.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Shape = tuple[int, ...]

KEY_SHAPE = jax.ShapeDtypeStruct((2,), jnp.uint32)
NORMAL_LIMIT = 5.65
"""No normal draw is larger in size: its radius is at most sqrt(2 ln 2^23)."""

_ROTATIONS = [tuple(map(np.uint32, bits)) for bits in ((13, 15, 26, 6), (17, 29, 16, 24))]
_WIDTH = np.uint32(32)
_PARITY = np.uint32(0x1BD11BDA)
_ONE = np.float32(1).view(np.uint32)
# Up to the 11th power, the series of the sine is exact to float32 within a quarter turn.
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6)]


def key_data(key: jax.Array) -> jax.Array:
    """Returns one typed or raw key as two uint32, which convert to NumPy like any other leaf."""
    data = jax.random.key_data(key)
    # An AssertionError is what callers have been given for this.
    if data.shape != (2,):
        raise AssertionError(f"Expected one key, not {data.shape[:-1]}; use jax.vmap for a batch.")
    return data


@jax.jit
def fold_in(key: jax.Array, number: Any) -> jax.Array:
    """Returns what `jax.random.fold_in` does."""
    return jnp.stack(_threefry(key, jnp.asarray(number).astype(jnp.uint32)))


def nth_key(key: jax.Array, number: Any) -> jax.Array:
    """Returns one of a sequence of keys, without hashing; `key` must itself come from a hash.

    Threefry gives independent streams for keys that differ in any bit, as for seeds 0, 1 and 2.
    """
    return key ^ (np.array([0, 1], np.uint32) * jnp.asarray(number).astype(jnp.uint32))


@functools.partial(jax.jit, static_argnames="shape")
def uniform(key: jax.Array, shape: Shape = ()) -> jax.Array:
    """Draws from [0, 1)."""
    return _unit(blocks(key, shape)[0]).astype(float)


@functools.partial(jax.jit, static_argnames="shape")
def normal(key: jax.Array, shape: Shape = ()) -> jax.Array:
    """Draws from N(0, 1), by Box and Muller's method."""
    first, second = map(_unit, blocks(key, shape))
    angle = np.float32(np.pi) * (second - 0.5)
    series = functools.reduce(lambda total, term: total * angle**2 + term, _SINE_SERIES[::-1])
    return (jnp.sqrt(-2 * jnp.log(1 - first)) * angle * series).astype(float)


def integer(share: jax.Array, low: Any, high: Any) -> jax.Array:
    """Turns a uniform draw into a whole number from `low` to `high`, both included."""
    return jnp.minimum(low + (share * (high - low + 1)).astype(jnp.int32), high).astype(jnp.int32)


def blocks(key: jax.Array, shape: Shape) -> tuple[jax.Array, jax.Array]:
    """Returns the two words of the hash of each element's number."""
    return _threefry(key, np.arange(math.prod(shape), dtype=np.uint32).reshape(shape))


def _threefry(key: jax.Array, counter: Any) -> tuple[jax.Array, jax.Array]:
    first, second = (jnp.broadcast_to(word, jnp.shape(counter)) for word in (key[0], key[1]))
    words = first, second, first ^ second ^ _PARITY
    x, y = first, second + counter
    for group in range(1, 6):
        added = words[group % 3], words[(group + 1) % 3], np.uint32(group)
        x, y = _four_rounds(x, y, _ROTATIONS[(group - 1) % 2], *added)
    return x, y


# Jitted, and in `lax`, so that a program's many hashes take little time to trace.
@jax.jit
def _four_rounds(
    x: jax.Array, y: jax.Array, rotations: Any, to_x: Any, to_y: Any, group: Any
) -> tuple[jax.Array, jax.Array]:
    for bits in rotations:
        x = lax.add(x, y)
        high, low = lax.shift_left(y, bits), lax.shift_right_logical(y, lax.sub(_WIDTH, bits))
        y = lax.bitwise_xor(x, lax.bitwise_or(high, low))
    return lax.add(x, to_x), lax.add(lax.add(y, to_y), group)


def _unit(bits: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type((bits >> 9) | _ONE, jnp.float32) - 1
