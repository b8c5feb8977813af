"""The Newton direction: the cost's Hessian, solved for its gradient."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, zeros
from mjxshift.physics.fused.codegen.memory import Buffer
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, is_zero, negate, when
from mjxshift.physics.fused.constraints.rows import Row, Rows, moved_dofs
from mjxshift.physics.fused.dense import DenseMatrix

# How many more multiply-adds than the mass matrix's a written-out elimination may take.
_MOST_FILL_WORK = 2500


class Hessian:
    """Rows that lie along one limb keep the sparsity of the mass matrix, and are written out.

    So are rows between limbs or trees, as long as they fill in little. The others are bridges: a
    lane that has one takes a dense matrix.
    """

    def __init__(self, graph: Graph, mass: Array, rows: Sequence[Rows]) -> None:
        self._graph, self._mass = graph, mass
        self._pattern = ~np.vectorize(is_zero)(mass)
        self._sparse: list[Rows] = []
        self._bridges: list[Rows] = []
        self._is_bridged: Mask = False
        most_work = _elimination_work(self._pattern) + _MOST_FILL_WORK
        # A row that is always there would make every lane dense, so those come first.
        for stack in sorted(rows, key=lambda s: (s.capacity > 1, len(moved_dofs(s)))):
            dofs, pattern = moved_dofs(stack), self._pattern.copy()
            pattern[np.ix_(dofs, dofs)] = np.tri(len(dofs), dtype=bool)
            if (pattern == self._pattern).all() or _elimination_work(pattern) <= most_work:
                self._sparse.append(stack)
                self._pattern = pattern
            else:
                self._bridges.append(stack)
                self._is_bridged = stack.fold(lambda row, m: m | row.law.acts, self._is_bridged)

    def solve(self, gradient: Array, wanted: Mask) -> Array:
        """At the rows' present residuals. Lanes that are not `wanted` get zeros."""
        entries = self._summed()

        def dense() -> Array:
            full = DenseMatrix(self._graph, self._read(entries))
            for stack in self._bridges:
                stack.for_each(
                    lambda row: full.add_products(
                        row.basis, row.law.stiffness(row.residual) @ row.basis
                    )
                )
            return full.solve(gradient)

        def sparse() -> Array:
            return Factorisation(self._read(entries)).solve(gradient)

        found = when(wanted & negate(self._is_bridged), sparse, zeros(len(gradient)))
        return when(wanted & self._is_bridged, dense, found)

    def _summed(self) -> Buffer:
        """In memory, a list that is empty costs nothing; in registers all would be copied."""
        entries = Buffer(self._graph, int(self._pattern.sum()))
        for place, entry in enumerate(self._mass[self._pattern]):
            entries[place] = entry
        places = np.cumsum(self._pattern).reshape(self._pattern.shape) - 1

        def add(dofs: list[int], row: Row) -> None:
            basis = row.basis[:, dofs]
            pulls = row.law.stiffness(row.residual) @ basis
            for i, j in zip(*np.tril_indices(len(dofs)), strict=True):
                place = places[dofs[i], dofs[j]]
                entries[place] = sum(pulls[:, i] * basis[:, j], entries[place])

        for stack in self._sparse:
            stack.for_each(partial(add, moved_dofs(stack)))
        return entries

    def _read(self, entries: Buffer) -> Array:
        matrix = zeros(*self._pattern.shape)
        matrix[self._pattern] = [entries[place] for place in range(self._pattern.sum())]
        return matrix


def _elimination_work(pattern: np.ndarray) -> int:
    """Returns the multiply-adds that `Factorisation` takes for a lower triangle's nonzeros."""
    pattern, work = pattern.copy(), 0
    for row in reversed(range(len(pattern))):
        coupled = np.flatnonzero(pattern[row, :row])
        pattern[np.ix_(coupled, coupled)] = True
        work += len(coupled) * (len(coupled) + 1) // 2
    return work
