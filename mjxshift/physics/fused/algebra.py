"""Vectors, rotations and symmetric systems over traced scalars, held in NumPy object arrays."""

import math
from collections.abc import Sequence

import numpy as np

from mjxshift.physics.fused.tracer import (
    Scalar,
    Value,
    is_zero,
    nearest_integer,
    tree_map,
)

Array = np.ndarray

# Below this a constant is taken for rounding error in MuJoCo's compiler, such as cos(pi/2).
_ROUNDING = 1e-13
# Pi in parts, the first so short that its whole multiples are exact in float32.
_PI_PARTS = (3.140625, math.pi - 3.140625)
_TAYLOR_TERMS = {32: 7, 64: 12}


def array(*entries: Scalar | Sequence[Scalar] | Array) -> Array:
    return np.array(entries, dtype=object)


def zeros(*shape: int) -> Array:
    return np.full(shape, 0.0, dtype=object)


def identity() -> Array:
    return np.eye(3).astype(object)


def snapped(values: Array) -> Array:
    """Returns `values` with constants next to a whole number made whole, so that they fold."""

    def snap(value: Scalar) -> Scalar:
        if isinstance(value, Value) or not math.isfinite(value):
            return value
        return float(round(value) if abs(value - round(value)) < _ROUNDING else value)

    return tree_map(snap, values)


def cross(a: Array, b: Array) -> Array:
    return array(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def sine_cosine(angle: Scalar) -> tuple[Scalar, Scalar]:
    """Polynomials on a half turn: they vectorise everywhere and need no maths library."""
    if not isinstance(angle, Value):
        return math.sin(angle), math.cos(angle)
    half_turns = nearest_integer(angle * (1 / math.pi))
    rest = angle - half_turns * _PI_PARTS[0] - half_turns * _PI_PARTS[1]
    odd = half_turns - nearest_integer(half_turns * 0.5) * 2.0
    sign = 1.0 - odd * odd * 2.0
    square = rest * rest
    sine: Scalar = 0.0
    cosine: Scalar = 0.0
    for term in reversed(range(_TAYLOR_TERMS[angle.node.graph.bits])):
        sine = sine * square + (-1) ** term / math.factorial(2 * term + 1)
        cosine = cosine * square + (-1) ** term / math.factorial(2 * term)
    return sine * (rest * sign), cosine * sign


def axis_rotation(axis: Array, angle: Scalar) -> Array:
    sine, cosine = sine_cosine(angle)
    along = np.outer(axis, axis)
    x, y, z = axis
    across = array([0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0])
    return along + (identity() - along) * cosine + across * sine


def quaternion_rotation(quaternion: Array) -> Array:
    w, x, y, z = quaternion
    half = array(
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    )
    return snapped(half * 2.0)


class Factorisation:
    """Solves `matrix @ x = b` for a positive definite matrix, given by its lower triangle.

    Elimination runs from the last row to the first: from the leaves of a kinematic tree to its
    root, which creates no new non-zero entries.
    """

    def __init__(self, matrix: Array) -> None:
        matrix, size = matrix.copy(), len(matrix)
        self._inverse_pivots = zeros(size)
        self._multipliers: list[dict[int, Scalar]] = [{} for _ in range(size)]
        for k in reversed(range(size)):
            self._inverse_pivots[k] = 1.0 / matrix[k, k]
            coupled = [i for i in range(k) if not is_zero(matrix[k, i])]
            for i in coupled:
                multiplier = self._multipliers[k][i] = matrix[k, i] * self._inverse_pivots[k]
                for j in coupled:
                    if j <= i:
                        matrix[i, j] -= multiplier * matrix[k, j]

    def solve(self, b: Array) -> Array:
        x = self._eliminated(b) * self._inverse_pivots
        for k, multipliers in enumerate(self._multipliers):
            for i, multiplier in multipliers.items():
                x[k] -= multiplier * x[i]
        return x

    def inverse_form(self, b: Array) -> Scalar:
        """Returns `b @ inverse(matrix) @ b`."""
        eliminated = self._eliminated(b)
        return eliminated @ (eliminated * self._inverse_pivots)

    def _eliminated(self, b: Array) -> Array:
        x = b.copy()
        for k in reversed(range(len(x))):
            for i, multiplier in self._multipliers[k].items():
                x[i] -= multiplier * x[k]
        return x
