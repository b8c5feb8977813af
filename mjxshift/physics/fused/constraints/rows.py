"""Constraint rows as the solvers see them."""

from collections.abc import Callable
from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, add_outer, support, zeros
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList, variable
from mjxshift.physics.fused.codegen.tracer import Graph, Mask
from mjxshift.physics.fused.constraints.laws import Law


class System(NamedTuple):
    """`matrix @ qacc = force`, with the matrix given by its lower triangle."""

    matrix: Array
    force: Array


class Row(NamedTuple):
    """One constraint: k Jacobians, in `basis` (k, nv), that want the accelerations `reference`.

    Its `law` gives its forces from the residual `basis @ qacc - reference`. In lanes that do not
    have the row the law's weight is zero. Newton's method keeps `residual` up to date, and the
    pivoting solver `piece`. `correction` is what the noslip solver adds to its forces.
    """

    basis: Array
    reference: Array
    law: Law
    residual: Array
    piece: Array
    correction: Array

    @classmethod
    def guessed(cls, graph: Graph, basis: Array, reference: Array, law: Law, qacc: Array) -> "Row":
        residual = basis @ qacc - reference
        changing = (residual, law.piece(residual), zeros(len(basis)))
        return cls(basis, reference, law, *variable(graph, changing))


Rows = RuntimeList[Row]


class Solution(NamedTuple):
    """What a solver found.

    Attributes:
        imbalance: `M @ qacc` less all forces, (nv,). It is zero unless the solver stopped short.
        unconverged: the lanes in which it gave up.
        forces: returns the force along each Jacobian of a row.
    """

    qacc: Array
    imbalance: Array
    unconverged: Mask
    forces: Callable[[Row], Array]


def moved_dofs(rows: Rows) -> list[int]:
    """Returns the degrees of freedom on which any of `rows` can act."""
    return sorted({dof for jacobian in rows.layout.basis for dof in support(jacobian)})


def acting(rows: Rows, wanted: Mask) -> Callable[[Row], Mask] | None:
    """Tells which of `rows` the `wanted` lanes need. Only contacts cost enough to be skipped."""
    return (lambda row: wanted & row.law.acts) if rows.is_packed else None


def stiffened(matrix: Array, basis: Array, stiffness: Array) -> Array:
    """Returns the lower triangle of `matrix + basis.T @ stiffness @ basis`."""
    matrix = matrix.copy()
    for jacobian, pull in zip(basis, stiffness @ basis, strict=True):
        add_outer(matrix, jacobian, pull)
    return matrix
