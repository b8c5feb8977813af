"""What the modes need to know about Gymnasium spaces, and about the values in them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from shifts.errors import ShiftError


def required(space: Any, what: str) -> Any:
    if space is None:
        raise ShiftError(
            f"It acts on the {what} of a running episode, and a bare model has none. "
            "Use mjxshift.load, or give shifts.build_stack a Context with the task's spaces."
        )
    return space


def entries(space: Any) -> Mapping[str, Any] | None:
    """Returns the parts of a dict space, and None for any other."""
    parts = getattr(space, "spaces", None)
    return parts if isinstance(parts, Mapping) else None


def shapes_in(space: Any) -> Any:
    """Returns the shape and dtype of a value of `space`, as a pytree."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return {name: shapes_in(part) for name, part in parts.items()}
    if parts is not None:
        return tuple(shapes_in(part) for part in parts)
    if space.shape is None:
        raise ShiftError(f"It needs values of a fixed shape, which {space} does not have.")
    return jax.ShapeDtypeStruct(space.shape, jax.dtypes.canonicalize_dtype(space.dtype))


def require_boxes(space: Any, what: str) -> None:
    parts = getattr(space, "spaces", None)
    if parts is not None:
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            require_boxes(part, what)
    elif not hasattr(space, "low"):
        raise ShiftError(f"It needs a continuous {what} (a Box), and this task has {space}.")


def flat_size(space: Any) -> int:
    """Returns how many numbers a value of `space` has."""
    return sum(part.size for part in jax.tree.leaves(shapes_in(space)))


def flatten(tree: Any) -> jax.Array:
    """Returns every number of `tree` in one float vector."""
    return jnp.concatenate([jnp.ravel(leaf).astype(float) for leaf in jax.tree.leaves(tree)])


def unflatten(vector: jax.Array, like: Any) -> Any:
    """Undoes `flatten`. Integers, such as pixels, are rounded and kept within their type."""
    leaves, structure = jax.tree.flatten(like)
    parts, start = [], 0
    for leaf in leaves:
        dtype = jnp.result_type(leaf)
        part = vector[start : start + jnp.size(leaf)].reshape(jnp.shape(leaf))
        if jnp.issubdtype(dtype, jnp.integer):
            part = jnp.clip(
                jnp.round(part), float(jnp.iinfo(dtype).min), float(jnp.iinfo(dtype).max)
            )
        parts.append(part.astype(dtype))
        start += jnp.size(leaf)
    return jax.tree.unflatten(structure, parts)
