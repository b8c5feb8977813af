"""A positive definite matrix in memory, for when any two degrees of freedom may be coupled.

Its code is loops over blocks of three rows, which keep nine numbers in registers. Blocks that are
zero in all lanes are skipped, so what sparsity there is at run time is not paid for.
"""

import itertools
from typing import Any

from mjxshift.physics.fused.algebra import Array, Factorisation, array, support, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Buffer, Index, fold_range, for_range
from mjxshift.physics.fused.codegen.tracer import Graph

_BLOCK = 3
_WITHIN = range(_BLOCK)


class DenseMatrix:
    """Starts as the lower triangle `matrix`, padded with the identity to whole blocks."""

    def __init__(self, graph: Graph, matrix: Array) -> None:
        self._graph, self._size = graph, -(-len(matrix) // _BLOCK) * _BLOCK
        size = self._size
        self._entries = Buffer(graph, size * size)
        self._left, self._right = Buffer(graph, _BLOCK * size), Buffer(graph, _BLOCK * size)

        def clear(first: Index) -> None:
            def column(j: Index) -> None:
                for i in _WITHIN:
                    self._entries[self._at(first, j) + i * size] = 0.0

            for_range(graph, 0, first + _BLOCK, column)

        for_range(graph, 0, size, clear, _BLOCK)
        for i in range(size):
            for j in support(matrix[i, : i + 1]) if i < len(matrix) else [i]:
                self._entries[self._at(i, j)] = matrix[i, j] if i < len(matrix) else 1.0

    def add_products(self, left: Array, right: Array) -> None:
        """Adds `left.T @ right`, which must be symmetric. Both are (k, n)."""
        for first in range(0, len(left), _BLOCK):
            chunk = slice(first, first + _BLOCK)
            for buffer, rows in ((self._left, left[chunk]), (self._right, right[chunk])):
                for r, j in itertools.product(range(len(rows)), range(self._size)):
                    buffer[r * self._size + j] = rows[r, j] if j < rows.shape[1] else 0.0
            self._update(len(left[chunk]), self._size)

    def solve(self, b: Array) -> Array:
        """Returns `inverse(matrix) @ b`, and spends the matrix. It eliminates from the last row."""
        x, size = Buffer(self._graph, self._size), self._size
        for i in range(size):
            x[i] = b[i] if i < len(b) else 0.0

        def eliminate(first: Index) -> None:
            corner, pivots = self._at(first, first), zeros(_BLOCK, _BLOCK)
            for i in _WITHIN:
                pivots[i, : i + 1] = [self._entries[corner + i * size + j] for j in range(i + 1)]
            inverse = Factorisation(pivots)
            solved = inverse.solve(array(*(x[first + i] for i in _WITHIN)))
            for i in _WITHIN:
                x[first + i] = solved[i]

            def column(j: Index) -> None:
                place = self._at(first, j)
                coupling = array(*(self._entries[place + i * size] for i in _WITHIN))
                x[j] -= coupling @ solved
                for i, multiplier in enumerate(inverse.solve(coupling)):
                    self._left[j + i * size] = -coupling[i]
                    self._right[j + i * size] = self._entries[place + i * size] = multiplier

            for_range(self._graph, 0, first, column)
            self._update(_BLOCK, first)

        def substitute(first: Index) -> None:
            def column(j: Index, rest: Array) -> Array:
                place = self._at(first, j)
                return rest - array(*(self._entries[place + i * size] for i in _WITHIN)) * x[j]

            start = array(*(x[first + i] for i in _WITHIN))
            for i, value in enumerate(fold_range(self._graph, (0, first, 1), column, start)):
                x[first + i] = value

        for_range(self._graph, size - _BLOCK, -1, eliminate, -_BLOCK)
        for_range(self._graph, _BLOCK, size, substitute, _BLOCK)
        return array(*(x[i] for i in range(len(b))))

    def _update(self, rank: int, stop: Any) -> None:
        """Adds `left.T @ right` to the rows before `stop`."""
        size = self._size

        def block(first: Index) -> None:
            left = array(
                *([self._left[first + r * size + i] for r in range(rank)] for i in _WITHIN)
            )
            start = self._at(first, 0)

            def column(j: Index) -> None:
                right, place = [self._right[j + r * size] for r in range(rank)], start + j
                for i in _WITHIN:
                    self._entries[place + i * size] = sum(
                        left[i] * right, self._entries[place + i * size]
                    )

            when(abs(left).sum() > 0.0, lambda: for_range(self._graph, 0, first + _BLOCK, column))

        for_range(self._graph, 0, stop, block, _BLOCK)

    def _at(self, row: Any, column: Any) -> Any:
        return row * self._size + column
