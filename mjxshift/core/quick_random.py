"""`jax.random`'s own numbers, bit for bit, from the hash that `shifts.draws` writes out.

On a CPU JAX runs the hash as a loop, which is slow to compile and to run.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.random import define_prng_impl, threefry_prng_impl

from mjxshift.devices import on_accelerator
from shifts import draws

_MOST_KEYS_APART = 8


def _random_bits(key: jax.Array, bit_width: int, shape: draws.Shape) -> jax.Array:
    if bit_width != 32:
        return threefry_prng_impl.random_bits(key, bit_width, shape)
    return jnp.bitwise_xor(*draws.blocks(key, shape))


def _split(key: jax.Array, shape: draws.Shape) -> jax.Array:
    """Keys that are hashed one by one need no slicing, which on a card is a launch of its own."""
    if not on_accelerator() or not 0 < math.prod(shape) <= _MOST_KEYS_APART:
        return jnp.stack(draws.blocks(key, shape), -1)
    keys = [draws.fold_in(key, number) for number in range(math.prod(shape))]
    return jnp.stack(keys).reshape(*shape, 2)


_WRITTEN_OUT = define_prng_impl(
    key_shape=(2,),
    seed=threefry_prng_impl.seed,
    split=_split,
    random_bits=_random_bits,
    fold_in=draws.fold_in,
    name="mjxshift_threefry",
)


def quick(draw: Callable[..., Any], key: Any, *arguments: Any, **named: Any) -> Any:
    """Returns `draw(key, ...)`, for a function of `jax.random`. Only a raw key is quicker."""
    if jnp.result_type(key) != jnp.uint32 or not jax.threefry_partitionable.value:
        return draw(key, *arguments, **named)
    with jax.disable_jit(False):
        drawn = draw(jax.random.wrap_key_data(key, impl=_WRITTEN_OUT), *arguments, **named)
    is_key = jax.dtypes.issubdtype(drawn.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(drawn) if is_key else drawn


QUICK_DRAWS = {
    draw: functools.partial(quick, draw)
    for name in ("split", "uniform", "normal", "bernoulli", "exponential", "randint", "choice")
    for draw in [getattr(jax.random, name)]
}
"""A replacement for each of the functions that environments draw with."""
