"""Frozen dataclasses that are pytrees, and operations on pytrees. Flax would slow every start."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike


def static(**kwargs: Any) -> Any:
    """Marks a field of a `Shift` as part of its structure, and not as a number to be traced.

    The value must be hashable, and each new value compiles anew. `kwargs`, such as `default`, go to
    `dataclasses.field`.
    """
    return dataclasses.field(metadata={"static": True}, **kwargs)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class PyTreeNode:
    """Subclasses are frozen dataclasses whose fields are leaves unless marked `static()`."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


class Constant:
    """A NumPy array that compares by value, so that it can be a static field."""

    def __init__(self, array: ArrayLike) -> None:
        self.array = np.array(array)
        self._identity = (self.array.shape, self.array.dtype.str, self.array.tobytes())

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._identity == other._identity

    def __repr__(self) -> str:
        return f"Constant({self.array.tolist()})"


class ByIdentity:
    """A function that compares by identity, so that it can be a static field and hold arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Each mention of a bound method makes a new object.
        parts = getattr(function, "__self__", None), getattr(function, "__func__", function)
        self._identity = tuple(map(id, parts))

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and self._identity == other._identity


def strongly_typed(tree: Any) -> Any:
    """A weak type that turns strong at the first step would make `step` compile twice."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), tree)


def tree_where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` for each leaf. `condition` is one flag, or has one for each leading row."""

    def where(first: Any, second: Any) -> Any:
        if first is second:
            return first
        further_axes = range(jnp.ndim(condition), jnp.ndim(first))
        return jnp.where(jnp.expand_dims(condition, tuple(further_axes)), first, second)

    return jax.tree.map(where, chosen, otherwise)


def signature_of(tree: Any) -> Any:
    """Returns a hashable that is equal for trees which one compiled program takes."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
