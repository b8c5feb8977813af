"""Draws that the tasks' resets share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from shifts import draws


def between(key: jax.Array, low: Any, high: Any) -> jax.Array:
    return low + (high - low) * draws.uniform(key, np.shape(high))


def in_ring(key: jax.Array, inner: Any, outer: Any) -> jax.Array:
    """Returns a (2,) point that is uniform between two radii."""
    area, turn = draws.uniform(key, (2,))
    radius, angle = jnp.sqrt(inner**2 + area * (outer**2 - inner**2)), 2 * jnp.pi * turn
    return radius * jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def fixed_or(fixed: Any, drawn: Any) -> Any:
    return drawn if fixed is None else fixed


def fix_points(task: Any, *names: str) -> None:
    """Checks the arguments of a frozen task that are a point or None, and makes them hashable."""
    for name in names:
        if (value := getattr(task, name)) is None:
            continue
        if np.shape(value) != (2,) or not np.isfinite(value).all():
            raise UsageError(f"{name!r} must be two numbers, x and y, or None; not {value}.")
        object.__setattr__(task, name, tuple(map(float, value)))
