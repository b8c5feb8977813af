"""Array helpers shared by the whole package."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from primitives.errors import PrimitiveError

Values: TypeAlias = jax.typing.ArrayLike | Sequence[Any]

# A NumPy or a JAX array. Functions of time take the matching module as `xp`, so one formula
# serves both the float64 tables and the traced program.
AnyArray: TypeAlias = Any


def matmul(left: AnyArray, right: AnyArray) -> jax.Array:
    """`left @ right` in full precision; by default recent GPUs keep only 10 mantissa bits."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def position_and_velocity(weights: jax.Array, basis: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two (D,) sums, from (D, K) weights and a (2, K) basis with its time derivative."""
    # Batched on a CPU, two products with a vector are several times as fast as one with a matrix.
    return matmul(weights, basis[0]), matmul(weights, basis[1])


def as_floats(name: str, values: Values, shape: tuple[int, ...], meaning: str) -> jax.Array:
    """Returns `values` in JAX's default float type, after checking its shape."""
    array = jnp.asarray(values, float)
    if array.shape != shape:
        raise PrimitiveError(
            f"{name} has shape {array.shape}, but needs shape {shape}: {meaning}. "
            "For a batch, use jax.vmap."
        )
    return array


def known_value(values: Values) -> np.ndarray | None:
    """Returns `values` in float64, or None if they are being traced."""
    try:
        return np.asarray(values, np.float64)
    except jax.errors.TracerArrayConversionError:
        return None
