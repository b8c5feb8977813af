"""Frozen dataclasses that are pytrees. Importing flax for this would slow every start."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax
import numpy as np
from numpy.typing import ArrayLike


def static(**kwargs: Any) -> Any:
    """Marks a field as part of the structure, not a leaf. Its value must be hashable."""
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
