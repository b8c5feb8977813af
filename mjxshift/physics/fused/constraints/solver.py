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
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, loop
from mjxshift.physics.fused.constraints.rows import Revision, Row, System

BOLD_PASSES = 6
MAX_PASSES = 200
_TOLERANCE_IN_ROUNDINGS = 8


def solve(graph: Graph, smooth: System, rows: Sequence[RuntimeList[Row]]) -> tuple[Array, Mask]:
    """Returns `qacc`, and the lanes in which `MAX_PASSES` were not enough."""
    rows = [stack for stack in rows if stack.capacity]
    if not rows:
        return Factorisation(smooth.matrix).solve(smooth.force), False

    def one_pass(carry: Any) -> tuple[Any, Mask]:
        passes, system = carry[0], smooth
        for stack in rows:
            system = stack.fold(lambda row, so_far: row.add_to(so_far), system)
        qacc = Factorisation(system.matrix).solve(system.force)
        tolerance = abs(system.force).sum() * (_TOLERANCE_IN_ROUNDINGS * graph.epsilon)
        revision = Revision(tolerance, passes > BOLD_PASSES, False)
        for stack in rows:
            revision = stack.fold(partial(_revise, stack, qacc), revision)
        # A settled lane repeats the same solve, and one that holds NaN contradicts nothing.
        return (passes + 1.0, qacc, revision.changed), revision.changed & (passes < MAX_PASSES)

    _, qacc, unconverged = loop(graph, one_pass, (1.0, smooth.force, False))
    return qacc, unconverged


def _revise(stack: RuntimeList[Row], qacc: Array, row: Row, revision: Revision) -> Revision:
    state, revision = row.revised(qacc, revision)
    stack.overwrite(row.state, state)
    return revision
