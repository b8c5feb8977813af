"""Finds the acceleration that MuJoCo's Newton solver converges to.

The cost is piecewise quadratic, so once every row's piece is known one linear solve gives the
exact minimum. Each pass solves for the assumed pieces and revises those that the solution
contradicts. Revising all at once usually ends in a pass or two but can cycle; revising only the
first (Murty's rule) cannot, because the problem is strictly convex. So no line search is needed.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mjxshift.physics.fused.algebra import Array, Factorisation, zeros
from mjxshift.physics.fused.codegen.control import loop
from mjxshift.physics.fused.codegen.tracer import Graph, Mask
from mjxshift.physics.fused.constraints.laws import Revision
from mjxshift.physics.fused.constraints.rows import Row, Rows, Solution, System, stiffened

BOLD_PASSES = 6
MAX_PASSES = 200
_TOLERANCE_IN_ROUNDINGS = 8


def pivot(graph: Graph, smooth: System, rows: Sequence[Rows]) -> Solution:
    """For rows whose laws are `Barrier` or `DryFriction`."""

    def one_pass(carry: Any) -> tuple[Any, Mask]:
        passes, system = carry[0], smooth
        for stack in rows:
            system = stack.fold(_assume, system)
        qacc = Factorisation(system.matrix).solve(system.force)
        tolerance = abs(system.force).sum() * (_TOLERANCE_IN_ROUNDINGS * graph.epsilon)
        revision = Revision(tolerance, passes > BOLD_PASSES, False)
        for stack in rows:
            revision = stack.fold(partial(_revise, stack, qacc), revision)
        # A settled lane repeats the same solve, and one that holds NaN contradicts nothing.
        return (passes + 1.0, qacc, revision.changed), revision.changed & (passes < MAX_PASSES)

    _, qacc, unconverged = loop(graph, one_pass, (1.0, smooth.force, False))
    return Solution(qacc, zeros(len(qacc)), unconverged, partial(_forces, qacc))


def _assume(row: Any, system: System) -> System:
    stiffness, at_zero = row.law.assumed(row.piece)
    force = system.force.copy()
    for jacobian, push in zip(row.basis, stiffness @ row.reference + at_zero, strict=True):
        force += jacobian * push
    return System(stiffened(system.matrix, row.basis, stiffness), force)


def _revise(stack: Rows, qacc: Array, row: Any, revision: Revision) -> Revision:
    piece, revision = row.law.revised(row.piece, row.basis @ qacc - row.reference, revision)
    stack.overwrite(row.piece, piece)
    return revision


def _forces(qacc: Array, row: Row) -> Array:
    return row.law.forces(row.basis @ qacc - row.reference)
