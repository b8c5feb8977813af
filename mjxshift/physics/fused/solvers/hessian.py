"""The Newton direction: the cost's Hessian, solved for its gradient."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Buffer
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, anywhere, is_zero, negate
from mjxshift.physics.fused.constraints.rows import Row, Rows, acting, moved_dofs
from mjxshift.physics.fused.solvers.dense import DenseMatrix

# How many more multiply-adds than for the limbs alone an elimination may take if it runs at every
# pass, and if it is written out at all.
_FREE_FILL, _MOST_FILL = 400, 3000


class Hessian:
    """Rows that lie along one limb keep the sparsity of the mass matrix.

    Contacts between limbs or trees fill it in. Those that fill much are bridges, and are paid for
    only in passes that have one: by a longer elimination, or where that is too long by a dense one.
    """

    def __init__(self, graph: Graph, mass: Array, rows: Sequence[Rows]) -> None:
        self._graph, self._mass = graph, mass
        self._sparse = ~np.vectorize(is_zero)(mass)
        # Rows of joints and equalities are mostly there, so they are never bridges.
        self._rows = [stack for stack in rows if not stack.is_packed]
        for stack in self._rows:
            self._sparse = _coupled(self._sparse, stack)
        work = _elimination_work(self._sparse)
        self._bridges: list[Rows] = []
        for stack in sorted((s for s in rows if s.is_packed), key=lambda s: len(moved_dofs(s))):
            pattern = _coupled(self._sparse, stack)
            if _elimination_work(pattern) <= work + _FREE_FILL:
                self._rows.append(stack)
                self._sparse = pattern
            else:
                self._bridges.append(stack)
        filled = reduce(_coupled, self._bridges, self._sparse)
        self._is_dense = _elimination_work(filled) > work + _MOST_FILL
        self._pattern = self._sparse if self._is_dense else filled
        self._places = np.cumsum(self._pattern).reshape(self._pattern.shape) - 1
        self._is_bridged: Mask = False
        for stack in self._bridges:
            self._is_bridged = stack.fold(lambda row, mask: mask | row.law.acts, self._is_bridged)

    def solve(self, gradient: Array, wanted: Mask) -> Array:
        """At the rows' present residuals. It means nothing in lanes that are not `wanted`."""
        # In memory, a list of rows that is empty costs nothing; in registers all would be copied.
        entries = Buffer(self._graph, int(self._pattern.sum()))

        def write(pattern: np.ndarray) -> None:
            for place, entry in zip(self._places[pattern], self._mass[pattern], strict=True):
                entries[place] = entry

        def read(pattern: np.ndarray) -> Array:
            matrix = zeros(*pattern.shape)
            matrix[pattern] = [entries[place] for place in self._places[pattern]]
            return matrix

        def add(dofs: list[int], row: Row) -> None:
            basis = row.basis[:, dofs]
            for i, jacobian in enumerate(basis.T):
                pull = _stiffness(row) @ jacobian
                for place, other in zip(
                    self._places[dofs[i], dofs[: i + 1]], basis.T, strict=False
                ):
                    entries[place] = sum(pull * other, entries[place])

        def sparse() -> Array:
            return Factorisation(read(self._sparse), is_strict=True).solve(gradient)

        def filled() -> Array:
            write(self._pattern & ~self._sparse)
            for stack in self._bridges:
                stack.for_each(partial(add, moved_dofs(stack)), acting(stack, wanted))
            return Factorisation(read(self._pattern), is_strict=True).solve(gradient)

        def dense() -> Array:
            full = DenseMatrix(self._graph, read(self._sparse))
            for stack in self._bridges:
                stack.for_each(
                    lambda r: full.add_products(r.basis, _stiffness(r) @ r.basis),
                    acting(stack, wanted),
                )
            return full.solve(gradient)

        write(self._sparse)
        for stack in self._rows:
            stack.for_each(partial(add, moved_dofs(stack)), acting(stack, wanted))
        is_bridged = wanted & self._is_bridged
        is_bridged = is_bridged if self._is_dense else anywhere(is_bridged)
        found = when(wanted & negate(is_bridged), sparse, zeros(len(gradient)))
        return when(is_bridged, dense if self._is_dense else filled, found)


def _stiffness(row: Row) -> Array:
    return row.law.stiffness(row.residual)


def _coupled(pattern: np.ndarray, rows: Rows) -> np.ndarray:
    dofs, pattern = moved_dofs(rows), pattern.copy()
    pattern[np.ix_(dofs, dofs)] = np.tri(len(dofs), dtype=bool)
    return pattern


def _elimination_work(pattern: np.ndarray) -> int:
    """Returns the multiply-adds that `Factorisation` takes for a lower triangle's nonzeros."""
    pattern, work = pattern.copy(), 0
    for row in reversed(range(len(pattern))):
        coupled = np.flatnonzero(pattern[row, :row])
        pattern[np.ix_(coupled, coupled)] = True
        work += len(coupled) * (len(coupled) + 1) // 2
    return work
