"""Where a reset puts things: at a drawn position, or at the one that `start` gives."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mjxshift.errors import UsageError


def uniform_until(
    accept: Callable[[jax.Array], Any], key: jax.Array, low: ArrayLike, high: ArrayLike
) -> jax.Array:
    """Draws from the box between `low` and `high` until `accept` holds, which must be likely."""

    def draw(carry: tuple[jax.Array, Any]) -> tuple[jax.Array, jax.Array]:
        key, fresh = jax.random.split(carry[0])
        return key, jax.random.uniform(fresh, jnp.shape(low), minval=low, maxval=high)

    return jax.lax.while_loop(lambda carry: ~accept(carry[1]), draw, draw((key, None)))[1]


def point(start: Mapping[str, Any], name: str, drawn: jax.Array) -> jax.Array:
    """Returns the (3,) position that `start` has under `name`, or else the drawn one."""
    position = jnp.asarray(start.get(name, drawn), float)
    if position.shape != (3,):
        raise UsageError(
            f"start[{name!r}] must have the shape (3,), not {position.shape}. "
            "For a batch, use jax.vmap."
        )
    return position
