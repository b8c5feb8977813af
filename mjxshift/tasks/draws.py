"""Random starts."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.spaces import check_shape

MAX_DRAWS = 1000


def draw_until(
    accept: Callable[[jax.Array], Any], draw: Callable[[jax.Array], jax.Array], key: jax.Array
) -> jax.Array:
    """Returns the first `draw(key)` that passes. If none does it is NaN: the episode diverges."""

    def again(carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        value = draw(jax.random.fold_in(key, carry[0]))
        return carry[0] + 1, value, jnp.asarray(accept(value))

    shape = jax.eval_shape(draw, key)
    nothing = jnp.int32(0), jnp.zeros(shape.shape, shape.dtype), jnp.bool_(False)
    _, value, found = jax.lax.while_loop(lambda c: ~c[2] & (c[0] < MAX_DRAWS), again, nothing)
    return jnp.where(found, value, jnp.nan)


def symmetric(key: jax.Array, reach: Any, shape: tuple[int, ...] = ()) -> jax.Array:
    """Draws uniformly between `-reach` and `reach`."""
    return reach * jax.random.uniform(key, shape, minval=-1, maxval=1)


def given_or(start: Mapping[str, Any], name: str, drawn: Any) -> jax.Array:
    """Returns `start[name]`, which must have the shape of `drawn`, or else `drawn`."""
    drawn = jnp.asarray(drawn, float)
    value = jnp.asarray(start.get(name, drawn), float)
    if drawn.ndim <= 1 and value.size == drawn.size:
        value = value.reshape(drawn.shape)
    check_shape(f"start[{name!r}]", value, drawn.shape)
    return value
