"""Finds the acceleration that MuJoCo's Newton solver converges to.

The cost is piecewise quadratic, so once every row's piece is known one linear solve gives the
exact minimum. Each pass solves for the assumed pieces and revises those that the solution
contradicts. Revising all at once usually ends in a pass or two but can cycle; revising only the
first (Murty's rule) cannot, because the problem is strictly convex. So no line search is needed.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mjxshift.physics.fused.algebra import Array, Factorisation
from mjxshift.physics.fused.rows import Revision, Row, System
from mjxshift.physics.fused.tracer import Graph, Mask, loop, when

BOLD_PASSES = 6
MAX_PASSES = 200
_TOLERANCE_IN_ROUNDINGS = 8


def solve(graph: Graph, smooth: System, rows: Sequence[Row]) -> tuple[Array, Mask]:
    """Returns `qacc`, and the lanes in which `MAX_PASSES` were not enough."""
    if not rows:
        return Factorisation(smooth.matrix).solve(smooth.force), False

    def one_pass(carry: Any) -> tuple[Any, Mask]:
        states, passes, _, _ = carry
        system = smooth
        for row, state in zip(rows, states, strict=True):
            system = when(row.present, partial(row.add_to, system, state), system)
        qacc = Factorisation(system.matrix).solve(system.force)
        tolerance = abs(system.force).sum() * (_TOLERANCE_IN_ROUNDINGS * graph.epsilon)
        revision = Revision(tolerance, passes > BOLD_PASSES, False)
        revised = []
        for row, state in zip(rows, states, strict=True):
            revise = partial(row.revised, state, qacc, revision)
            state, revision = when(row.present, revise, (state, revision))
            revised.append(state)
        # A settled lane repeats the same solve, and one that holds NaN contradicts nothing.
        again = revision.changed & (passes < MAX_PASSES)
        return (revised, passes + 1.0, qacc, revision.changed), again

    start = ([row.state for row in rows], 1.0, smooth.force, False)
    _, _, qacc, unconverged = loop(graph, one_pass, start)
    return qacc, unconverged
