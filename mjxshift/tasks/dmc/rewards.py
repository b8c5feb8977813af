"""The suite's reward terms. Each is 1 within bounds and falls off outside, `margin` setting how."""

import math
from typing import Any

import jax
import jax.numpy as jnp


def inside(value: Any, low: Any, high: Any) -> jax.Array:
    return ((low <= value) & (value <= high)).astype(float)


def bell(value: Any, low: Any = 0.0, high: Any = 0.0, *, margin: Any) -> jax.Array:
    """A Gaussian that is 0.1 at `margin` beyond the bounds."""
    return jnp.exp(math.log(0.1) * (_excess(value, low, high) / margin) ** 2)


def long_tail(value: Any, low: Any, high: Any, *, margin: Any) -> jax.Array:
    """A Lorentzian that is 0.1 at `margin` beyond the bounds."""
    return 1 / (1 + 9 * (_excess(value, low, high) / margin) ** 2)


def reciprocal(value: Any, low: Any, high: Any, *, margin: Any) -> jax.Array:
    """A hyperbola that is 0.1 at `margin` beyond the bounds."""
    return 1 / (1 + 9 * jnp.abs(_excess(value, low, high)) / margin)


def tent(value: Any, low: Any, high: Any, *, margin: Any) -> jax.Array:
    """Falls in a straight line to 0 at `margin` beyond the bounds."""
    return jnp.maximum(1 - jnp.abs(_excess(value, low, high)) / margin, 0)


def ramp(value: Any, zero: Any, one: Any) -> jax.Array:
    """Rises in a straight line from 0 at `zero` to 1 at `one`."""
    return jnp.clip((value - zero) / (one - zero), 0, 1)


def thrift(ctrl: jax.Array) -> jax.Array:
    """Takes up to a fifth off for large controls."""
    return (4 + jnp.mean(jnp.maximum(1 - ctrl**2, 0))) / 5


def _excess(value: Any, low: Any, high: Any) -> jax.Array:
    return value - jnp.clip(value, low, high)
