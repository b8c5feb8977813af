"""The terms that Meta-World's rewards are made of. Each lies between 0 and 1."""

from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.tasks.dmc import rewards as shapes

# Margins follow the state here, so they pass through zero.
_LEAST_MARGIN = 1e-12
_XZ = slice(0, 3, 2)
_CAGED = 0.97


def distance(a: Any, b: Any) -> jax.Array:
    return jnp.linalg.norm(a - b)


def long_tail(x: Any, high: float, margin: Any, low: float = 0.0) -> jax.Array:
    """1 between `low` and `high`, 0.1 a `margin` outside them, then falling as 1 / x²."""
    return shapes.long_tail(x, low, high, margin=jnp.maximum(margin, _LEAST_MARGIN))


def gaussian(x: Any, high: float, margin: Any) -> jax.Array:
    """1 between 0 and `high`, 0.1 a `margin` outside them, on a bell curve."""
    return shapes.bell(x, 0.0, high, margin=jnp.maximum(margin, _LEAST_MARGIN))


def both(a: Any, b: Any) -> jax.Array:
    """Hamacher's product, a soft `and`."""
    either = a + b - a * b
    return a * b / jnp.where(either > 0, either, 1.0)


def outside_box(point: jax.Array, zero: jax.Array, one: jax.Array) -> jax.Array:
    """1 outside the box with these corners; inside, it falls to 0 towards the corner `zero`."""
    share = (point - zero) / (one - zero)
    return jnp.where(jnp.all((share >= 0) & (share <= 1)), jnp.prod(share), 1.0)


def aligned(tcp: Any, obj: Any, tcp_start: Any, obj_start: Any) -> jax.Array:
    """How near the fingertips are to the object, seen along the axis on which they close."""
    margin = distance(obj_start[_XZ], tcp_start[_XZ]) - 0.005
    return long_tail(distance(tcp[_XZ], obj[_XZ]), 0.005, margin)


def grasp(beside: jax.Array, alignment: jax.Array, effort: jax.Array) -> jax.Array:
    """Half for having the object between the pads, half for then closing them.

    `beside` (2,) is how well each pad is placed, and `effort` the action's last entry.
    """
    caged = both(both(beside[0], beside[1]), alignment)
    closing = jnp.where(caged > _CAGED, jnp.clip(effort, 0.0, 1.0), 0.0)
    return (both(caged, closing) + caged) / 2
