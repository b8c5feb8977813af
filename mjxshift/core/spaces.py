"""Gymnasium's spaces as shapes for JAX."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np


def zeros_like(shapes: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)


def shapes_in(space: gymnasium.Space) -> Any:
    """Returns the shape and the dtype, as JAX holds it, of a member of `space`."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {name: shapes_in(part) for name, part in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(map(shapes_in, space.spaces))
    return jax.ShapeDtypeStruct(space.shape, jax.dtypes.canonicalize_dtype(np.dtype(space.dtype)))


def zeros_in(space: gymnasium.Space) -> Any:
    return zeros_like(shapes_in(space))
