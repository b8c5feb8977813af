"""How each kind of constraint answers its residual: a convex cost, whose slope is minus its force.

Residuals and forces are (k,), with an entry for each Jacobian of the row.
"""

from typing import NamedTuple, Protocol

import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array, array
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    clip,
    maximum,
    minimum,
    negate,
    select,
    sign,
)


class Path(Protocol):
    """A row's cost along a line of search."""

    def at(self, step: Scalar) -> Array:
        """Returns the cost above the tangent at step 0, the gain in slope, and the curvature."""


class Law(Protocol):
    @property
    def acts(self) -> Mask:
        """The lanes that have the row."""

    def cost(self, residual: Array) -> Scalar: ...

    def forces(self, residual: Array) -> Array: ...

    def stiffness(self, residual: Array) -> Array:
        """Returns the cost's (k, k) Hessian."""

    def path(self, residual: Array, change: Array) -> Path: ...

    def piece(self, residual: Array) -> Array:
        """Says which quadratic piece of the cost holds; empty if there is no choice of pieces."""


class Revision(NamedTuple):
    """Tracks one pass of the pivoting solver over the rows.

    Attributes:
        tolerance: the force below which a contradiction is rounding error.
        one_only: lanes in which only the first contradicted row may change.
        changed: lanes in which a row has changed so far.
    """

    tolerance: Scalar
    one_only: Mask
    changed: Mask

    def judge(self, excess: Scalar) -> tuple["Revision", Mask]:
        """Returns the lanes in which a row that is off by the force `excess` is to change."""
        wrong = excess > self.tolerance
        allowed = wrong & negate(self.one_only & self.changed)
        return self._replace(changed=self.changed | wrong), allowed


class _Springs(NamedTuple):
    """Springs whose force stops growing outside the stretches from `low` to `high`."""

    weights: Array
    start: Array
    change: Array
    low: Scalar
    high: Scalar

    def at(self, step: Scalar) -> Array:
        total = array(0.0, 0.0, 0.0)
        for weight, start, change in zip(self.weights, self.start, self.change, strict=True):
            end = start + change * step
            before, after = self._held(start), self._held(end)
            gain, is_elastic = (after - before) * weight, (end > self.low) & (end < self.high)
            curvature = select(is_elastic, change * change * weight, 0.0)
            total += array(gain * (end - (after + before) * 0.5), gain * change, curvature)
        return total

    def _held(self, stretch: Scalar) -> Scalar:
        return clip(stretch, self.low, self.high)


class Barrier(NamedTuple):
    """One-sided springs, which push while their entry of `edges @ residual` is negative.

    A limit has one edge; the edges of a contact's friction pyramid share its Jacobians. The piece
    of an edge is its weight while it pushes, and minus its weight while it does not.
    """

    edges: Array
    weights: Array

    @property
    def acts(self) -> Mask:
        return self.weights[0] > 0.0

    def cost(self, residual: Array) -> Scalar:
        depths = self._depths(residual)
        return (depths * self.weights) @ depths * 0.5

    def forces(self, residual: Array) -> Array:
        return -(self._depths(residual) * self.weights) @ self.edges

    def stiffness(self, residual: Array) -> Array:
        pairs = zip(self.edges @ residual, self.weights, strict=True)
        return self._stiffness(array(*(select(r < 0.0, weight, 0.0) for r, weight in pairs)))

    def path(self, residual: Array, change: Array) -> Path:
        return _Springs(self.weights, self.edges @ residual, self.edges @ change, -np.inf, 0.0)

    def piece(self, residual: Array) -> Array:
        pairs = zip(self.edges @ residual, self.weights, strict=True)
        return array(*(select(r < 0.0, weight, -weight) for r, weight in pairs))

    def assumed(self, piece: Array) -> tuple[Array, Scalar]:
        """Returns the stiffness on a piece, and the forces there at a residual of zero."""
        return self._stiffness(array(*(maximum(0.0, signed) for signed in piece))), 0.0

    def revised(self, piece: Array, residual: Array, revision: Revision) -> tuple[Array, Revision]:
        piece = piece.copy()
        for edge, stretch in enumerate(self.edges @ residual):
            revision, flips = revision.judge(piece[edge] * stretch)
            piece[edge] = select(flips, -piece[edge], piece[edge])
        return piece, revision

    def _depths(self, residual: Array) -> Array:
        return array(*(minimum(0.0, stretch) for stretch in self.edges @ residual))

    def _stiffness(self, pushing: Array) -> Array:
        return (self.edges.T * pushing) @ self.edges


class DryFriction(NamedTuple):
    """Holds a joint or a tendon with a force of at most `limit`.

    The piece is 0 while it holds, else the direction in which it slips.
    """

    weight: Scalar
    limit: Scalar

    @property
    def acts(self) -> Mask:
        return self.weight > 0.0

    def cost(self, residual: Array) -> Scalar:
        held = clip(residual[0], -self._reach, self._reach)
        return held * self.weight * (residual[0] - held * 0.5)

    def forces(self, residual: Array) -> Array:
        return array(-clip(residual[0] * self.weight, -self.limit, self.limit))

    def stiffness(self, residual: Array) -> Array:
        return array([select(abs(residual[0]) < self._reach, self.weight, 0.0)])

    def path(self, residual: Array, change: Array) -> Path:
        return _Springs(array(self.weight), residual, change, -self._reach, self._reach)

    def piece(self, residual: Array) -> Array:
        demand = residual[0] * self.weight
        return array(select(abs(demand) > self.limit, sign(demand), 0.0))

    def assumed(self, piece: Array) -> tuple[Array, Scalar]:
        return array([(1.0 - abs(piece[0])) * self.weight]), -piece[0] * self.limit

    def revised(self, piece: Array, residual: Array, revision: Revision) -> tuple[Array, Revision]:
        demand, slips = residual[0] * self.weight, abs(piece[0]) > 0.5
        excess = select(slips, self.limit - piece[0] * demand, abs(demand) - self.limit)
        revision, changes = revision.judge(excess)
        # Reversing takes two passes, through holding: jumping across can cycle for ever.
        return array(select(changes, select(slips, 0.0, sign(demand)), piece[0])), revision

    @property
    def _reach(self) -> Scalar:
        return self.limit / maximum(TINY, self.weight)


class _Parabola(NamedTuple):
    curvature: Scalar

    def at(self, step: Scalar) -> Array:
        return array(step * step * 0.5, step, 1.0) * self.curvature


class Tie(NamedTuple):
    """An equality constraint: a spring on each Jacobian, which pulls as well as pushes."""

    weights: Array

    @property
    def acts(self) -> Mask:
        return self.weights[0] > 0.0

    def cost(self, residual: Array) -> Scalar:
        return (residual * self.weights) @ residual * 0.5

    def forces(self, residual: Array) -> Array:
        return -(residual * self.weights)

    def stiffness(self, residual: Array) -> Array:
        return np.eye(len(self.weights)).astype(object) * self.weights

    def path(self, residual: Array, change: Array) -> Path:
        return _Parabola((change * self.weights) @ change)

    def piece(self, residual: Array) -> Array:
        return array()
