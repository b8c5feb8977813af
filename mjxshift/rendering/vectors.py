"""Vectors as three separate arrays, so that arithmetic runs along the pixels in vector lanes."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from shifts.pytree import PyTreeNode


class Vec(PyTreeNode):
    """Each component is a number or an array. A number may stand on the right of an operator."""

    x: Any
    y: Any
    z: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: Any) -> "Vec":
        return Vec(*(a + b for a, b in zip(self, _spread(other), strict=True)))

    def __sub__(self, other: Any) -> "Vec":
        return Vec(*(a - b for a, b in zip(self, _spread(other), strict=True)))

    def __mul__(self, other: Any) -> "Vec":
        return Vec(*(a * b for a, b in zip(self, _spread(other), strict=True)))

    def __truediv__(self, other: Any) -> "Vec":
        return Vec(*(a / b for a, b in zip(self, _spread(other), strict=True)))

    def dot(self, other: "Vec") -> Any:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self) -> "Vec":
        return self * jax.lax.rsqrt(self.dot(self) + 1e-30)

    def along(self, axes: Sequence["Vec"]) -> "Vec":
        """Returns the coordinates of this vector in the frame with these three axes."""
        return Vec(*(self.dot(axis) for axis in axes))

    def out_of(self, axes: Sequence["Vec"]) -> "Vec":
        """Undoes `along`."""
        return axes[0] * self.x + axes[1] * self.y + axes[2] * self.z


def where(condition: Any, first: Any, second: Any) -> Vec:
    pairs = zip(_spread(first), _spread(second), strict=True)
    return Vec(*(jnp.where(condition, a, b) for a, b in pairs))


def _spread(value: Any) -> Vec:
    return value if isinstance(value, Vec) else Vec(value, value, value)
