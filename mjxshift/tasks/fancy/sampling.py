"""Draws and overrides that the tasks' resets share."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.errors import UsageError


def in_ring(key: jax.Array, inner: Any, outer: Any) -> jax.Array:
    """Returns a (2,) point that is uniform between two radii."""
    area, turn = jax.random.uniform(key, (2,))
    radius, angle = jnp.sqrt(inner**2 + area * (outer**2 - inner**2)), 2 * jnp.pi * turn
    return radius * jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def given_or(start: Mapping[str, Any], name: str, drawn: Any) -> jax.Array:
    """Returns `start[name]` in the shape of `drawn`, or `drawn` if there is none."""
    drawn = jnp.asarray(drawn, float)
    given = jnp.asarray(start.get(name, drawn), float)
    if given.size != drawn.size:
        raise UsageError(
            f"start[{name!r}] must hold {drawn.size} number(s), not the shape {given.shape}."
        )
    return given.reshape(drawn.shape)
