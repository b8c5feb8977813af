"""Vectors and linear systems over traced scalars, held in NumPy object arrays."""

import math
from collections.abc import Sequence

import numpy as np

from mjxshift.physics.fused.codegen.tracer import (
    Scalar,
    Value,
    is_zero,
    less_product,
    maximum,
    select,
    sqrt,
    tree_map,
)

Array = np.ndarray

# Below this a constant is taken for rounding error in MuJoCo's compiler, such as cos(pi/2).
_ROUNDING = 1e-13
# A squared length below this is zero.
TINY = 1e-24
_REGISTERS = 12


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


def norm(vector: Array) -> Scalar:
    return sqrt(vector @ vector)


def unit_vector(size: int, index: int) -> Array:
    vector = zeros(size)
    vector[index] = 1.0
    return vector


def direction(vector: Array, fallback: Array) -> Array:
    """Returns `vector` normalised; `fallback` where it is zero."""
    square = vector @ vector
    return select(square > TINY, vector * (1.0 / sqrt(maximum(TINY, square))), fallback)


def support(vector: Array) -> list[int]:
    """Returns the positions of the entries that are not known to be zero."""
    return [index for index, entry in enumerate(vector) if not is_zero(entry)]


def symmetric(lower: Array) -> Array:
    """Mirrors the lower triangle, so that the upper one is never computed."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def add_outer(lower: Array, first: Array, second: Array) -> None:
    """Adds the lower triangle of an outer product in place, one fused multiply-add per term."""
    columns = support(first)
    for i in support(second):
        for j in columns:
            if j <= i:
                lower[i, j] += first[j] * second[i]


def solve_unsymmetric(matrix: Array, b: Array) -> Array:
    """Gauss-Jordan without pivoting, for a matrix that is close to a positive definite one."""
    rows = np.column_stack([matrix, b])
    for k in range(len(b)):
        pivot = rows[k] * (1.0 / rows[k, k])
        rows = rows - np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1]


class Factorisation:
    """Solves `matrix @ x = b` for a positive definite matrix, given by its lower triangle.

    Elimination runs from the last row to the first: from the leaves of a kinematic tree to its
    root, which creates no new non-zero entries.

    With `is_strict`, an entry that is zero at run time gives the same bits as one known to be zero.
    """

    def __init__(self, matrix: Array, is_strict: bool = False) -> None:
        self._less = less_product if is_strict else lambda value, a, b: value - a * b
        size, rows = len(matrix), {}
        self._inverse_pivots = zeros(size)
        self._multipliers: list[dict[int, Scalar]] = [{} for _ in range(size)]
        # Each row is finished in one go, a few entries at a time, so that they stay in registers.
        for k in reversed(range(size)):
            rows[k] = row = matrix[k, : k + 1].copy()
            below = [p for p in reversed(range(k + 1, size)) if k in self._multipliers[p]]
            columns = sorted(
                {*support(row), *(j for p in below for j in self._multipliers[p] if j <= k)}
            )
            for first in range(0, len(columns), _REGISTERS):
                for p in below:
                    for j in columns[first : first + _REGISTERS]:
                        row[j] = self._less(row[j], self._multipliers[p][k], rows[p][j])
            self._inverse_pivots[k] = 1.0 / row[k]
            self._multipliers[k] = {i: row[i] * self._inverse_pivots[k] for i in support(row[:k])}

    def solve(self, b: Array) -> Array:
        x = self._eliminated(b) * self._inverse_pivots
        for k, multipliers in enumerate(self._multipliers):
            for i, multiplier in multipliers.items():
                x[k] = self._less(x[k], multiplier, x[i])
        return x

    def inverse_form(self, b: Array) -> Scalar:
        """Returns `b @ inverse(matrix) @ b`."""
        eliminated = self._eliminated(b)
        return eliminated @ (eliminated * self._inverse_pivots)

    def _eliminated(self, b: Array) -> Array:
        x = b.copy()
        for k in reversed(range(len(x))):
            for i, multiplier in self._multipliers[k].items():
                x[i] = self._less(x[i], multiplier, x[k])
        return x
