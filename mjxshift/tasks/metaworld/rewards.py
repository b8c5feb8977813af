"""The terms that Meta-World's rewards are made of. Each lies between 0 and 1."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.dmc import rewards as shapes

# Margins follow the state here, so they pass through zero.
_LEAST_MARGIN = 1e-12

Shape = Callable[[Any, float, Any], jax.Array]


def distance(a: Any, b: Any, weights: tuple[float, ...] | None = None) -> jax.Array:
    return jnp.linalg.norm(a - b if weights is None else (a - b) * np.array(weights))


def long_tail(x: Any, high: float, margin: Any, low: float = 0.0) -> jax.Array:
    """1 between `low` and `high`, 0.1 a `margin` outside them, then falling as 1 / x²."""
    return shapes.long_tail(x, low, high, margin=jnp.maximum(margin, _LEAST_MARGIN))


def gaussian(x: Any, high: float, margin: Any) -> jax.Array:
    """1 between 0 and `high`, 0.1 a `margin` outside them, on a bell curve."""
    return shapes.bell(x, 0.0, high, margin=jnp.maximum(margin, _LEAST_MARGIN))


def approach(x: Any, high: float, at_start: Any, shape: Shape = long_tail) -> jax.Array:
    """1 for a distance of up to `high`, and 0.1 for the one at which the episode began."""
    return shape(x, high, jnp.abs(at_start - high))


def both(a: Any, b: Any) -> jax.Array:
    """Hamacher's product, a soft `and`."""
    either = a + b - a * b
    return a * b / jnp.where(either > 0, either, 1.0)


def outside_box(point: jax.Array, zero: jax.Array, one: jax.Array) -> jax.Array:
    """1 outside the box with these corners; inside, it falls to 0 towards the corner `zero`."""
    share = (point - zero) / (one - zero)
    return jnp.where(jnp.all((share >= 0) & (share <= 1)), jnp.prod(share), 1.0)


def funnel(radius: Any, mouth: Any, slope: float, height: float) -> jax.Array:
    """The height in metres of a funnel's wall, `radius` from its axis; 0 inside its `mouth`."""
    beyond = radius - mouth
    return jnp.where(beyond > 0, slope * jnp.log(jnp.where(beyond > 0, beyond, 1.0)) + height, 0.0)


def above(z: Any, floor: Any, margin: Any) -> jax.Array:
    """1 down to a centimetre below `floor`."""
    return long_tail(jnp.maximum(floor - z, 0.0), 0.01, margin)


def level(quat: jax.Array, ideal: tuple[float, ...], limit: float) -> jax.Array:
    """Falls in a straight line to 0, where the quaternion is `limit` from the ideal one."""
    return jnp.maximum(1 - distance(quat, np.array(ideal)) / limit, 0.0)


def full_if(solved: Any, reward: Any) -> jax.Array:
    """Returns 10, the most that a step can earn, where the task is solved."""
    return jnp.where(solved, 10.0, reward)
