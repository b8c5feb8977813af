"""The Newton direction: the cost's Hessian, solved for its gradient."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, zeros
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, negate, when
from mjxshift.physics.fused.constraints.rows import Row, Rows, moved_dofs, stiffened
from mjxshift.physics.fused.dense import DenseMatrix


class Hessian:
    """Rows that lie along one limb keep the sparsity of the mass matrix, and are written out.

    `bridges` are contacts between limbs or trees. They can couple any two degrees of freedom, so a
    lane that has one takes a dense matrix.
    """

    def __init__(
        self, graph: Graph, mass: Array, rows: Sequence[Rows], bridges: Sequence[Rows]
    ) -> None:
        self._graph, self._mass, self._bridges = graph, mass, bridges
        self._sparse = [stack for stack in rows if stack not in bridges]
        self._is_bridged: Mask = False
        for stack in bridges:
            self._is_bridged = stack.fold(
                lambda row, so_far: so_far | row.law.acts, self._is_bridged
            )

    def solve(self, gradient: Array, wanted: Mask) -> Array:
        """At the rows' present residuals. Lanes that are not `wanted` get zeros."""
        matrix = self._mass.copy()
        for stack in self._sparse:
            dofs = moved_dofs(stack)
            block = np.ix_(dofs, dofs)
            matrix[block] = stack.fold(partial(_stiffened, dofs), matrix[block])

        def dense() -> Array:
            full = DenseMatrix(self._graph, matrix)
            for stack in self._bridges:
                stack.for_each(
                    lambda row: full.add_products(
                        row.basis, row.law.stiffness(row.residual) @ row.basis
                    )
                )
            return full.solve(gradient)

        is_sparse = wanted & negate(self._is_bridged)
        found = when(is_sparse, lambda: Factorisation(matrix).solve(gradient), zeros(len(gradient)))
        return when(wanted & self._is_bridged, dense, found)


def _stiffened(dofs: list[int], row: Row, block: Array) -> Array:
    return stiffened(block, row.basis[:, dofs], row.law.stiffness(row.residual))
