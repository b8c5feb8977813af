"""The best friction of one row while all other forces are held: the step of the noslip solver.

A correction is what is added to the main solver's friction. The dot products of `axes`, (k, nv),
say how much a force along one Jacobian accelerates along another.
"""

from functools import reduce
from typing import Any, NamedTuple, Protocol

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array, Factorisation, array, norm, symmetric, zeros
from mjxshift.physics.fused.codegen.control import loop
from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Scalar,
    clip,
    maximum,
    minimum,
    negate,
    rounding,
    select,
    sqrt,
)
from mjxshift.physics.fused.constraints.cone import EllipticCone
from mjxshift.physics.fused.constraints.laws import Barrier, DryFriction, Law
from mjxshift.physics.fused.constraints.rows import Row

# MuJoCo's floor under a cone's mobilities, pivots and determinant, and for a rise in cost.
_SMALL = 1e-10
_MOST_PASSES = 20
_ROUNDINGS = 32


class Friction(Protocol):
    def best(self, graph: Graph, correction: Array, residual: Array) -> tuple[Array, Scalar]:
        """Returns the next correction and the fall in cost. `residual` is at the present one."""


class _Box(NamedTuple):
    """Each entry has bounds of its own, and they take turns. `mobility` is a lower triangle."""

    mobility: Array
    inverses: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, mobility: Array, forces: Array, limits: Array) -> "_Box":
        inverses = array(*(1.0 / maximum(mujoco.mjMINVAL, m) for m in mobility.diagonal()))
        return cls(mobility, inverses, -limits - forces, limits - forces)

    def best(self, graph: Graph, correction: Array, residual: Array) -> tuple[Array, Scalar]:
        best, gain = correction.copy(), 0.0
        for i, mobility in enumerate(self.mobility):
            slip = residual[i] + mobility[:i] @ (best - correction)[:i]
            best[i] = clip(correction[i] - slip * self.inverses[i], self.low[i], self.high[i])
            change = best[i] - correction[i]
            gain -= change * (slip + mobility[i] * change * 0.5)
        return best, gain


class _Ball(NamedTuple):
    """Divided by `frictions`, the friction is no longer than the `normal` force.

    `mobility` is a lower triangle, in those units. Where it `is_singular`, MuJoCo takes the
    friction away, unless that raises the cost.
    """

    mobility: Array
    is_singular: Mask
    frictions: Array
    forces: Array
    normal: Scalar

    @classmethod
    def of(cls, axes: Array, forces: Array, frictions: Array) -> "_Ball":
        # Axes that nothing can move along are not in the row, but MuJoCo's test counts them.
        kept, axes = len(axes), np.r_[axes, zeros(len(frictions) - len(axes), axes.shape[1])]
        floors = array(*(sqrt(maximum(0.0, _SMALL - axis @ axis)) for axis in axes))
        axes = np.c_[axes, np.diag(floors)] * frictions[:, None]
        mobility, pivots = _products(axes), _pivots(axes)
        least = pivots.prod() if len(axes) <= 3 else reduce(minimum, pivots)
        noise = mobility.diagonal() * (_ROUNDINGS * rounding(*pivots))
        is_singular = (least < _SMALL) | (reduce(minimum, pivots - noise) < 0.0)
        return cls(mobility[:kept, :kept], is_singular, frictions[:kept], forces[1:], forces[0])

    def best(self, graph: Graph, correction: Array, residual: Array) -> tuple[Array, Scalar]:
        old, slope = (self.forces + correction) / self.frictions, residual * self.frictions
        mobility, size = symmetric(self.mobility), len(old)
        is_solved = negate(self.is_singular) & (self.normal > mujoco.mjMINVAL)
        problem = (self.mobility, mobility @ old - slope, self.normal)
        harmless = (np.eye(size).astype(object), zeros(size), 1.0)
        change = _within_ball(graph, *select(is_solved, problem, harmless)) - old
        gain = -(change @ (slope + mobility @ change * 0.5))
        is_kept = self.is_singular & (gain < -_SMALL)
        return select(is_kept, correction, correction + change * self.frictions), maximum(0.0, gain)


def joint_friction(row: Row, axes: Array) -> Friction:
    assert isinstance(row.law, DryFriction)
    return _Box.of(_products(axes), row.law.forces(row.residual), array(row.law.limit))


def contact_friction(row: Row, axes: Array, frictions: Array) -> Friction:
    """`frictions` has `condim - 1` entries, and `axes` one for each Jacobian after the normal."""
    law, forces = row.law, row.law.forces(row.residual)
    if isinstance(law, EllipticCone):
        return _Ball.of(axes, forces, frictions)
    assert isinstance(law, Barrier)
    # Two opposing edges of a pyramid keep their sum, which bounds the friction between them.
    pushes = array(*(-minimum(0.0, stretch) for stretch in law.edges @ row.residual)) * law.weights
    limits, mobility = pushes @ abs(law.edges[:, 1:]), _products(axes)
    for i, friction in enumerate(frictions[: len(axes)]):
        is_rigid = mobility[i, i] * (4.0 * friction * friction) < mujoco.mjMINVAL
        limits[i] = select(is_rigid, 0.0, limits[i])
    return _Box.of(mobility, forces[1:], limits)


def softness_cost(law: Law, residual: Array) -> Scalar:
    """Returns half the squares of a row's forces, each times its compliance."""
    if isinstance(law, DryFriction):
        return law.forces(residual) @ law.forces(residual) * (0.5 / maximum(TINY, law.weight))
    return law.cost(residual)


def _products(axes: Array) -> Array:
    lower = zeros(len(axes), len(axes))
    for i, axis in enumerate(axes):
        lower[i, : i + 1] = axes[: i + 1] @ axis
    return lower


def _pivots(axes: Array) -> Array:
    """Of `_products(axes)`, by Gram-Schmidt, which still tells a zero from rounding in float32."""
    axes, pivots = axes.copy(), zeros(len(axes))
    for i, axis in enumerate(axes):
        pivots[i] = axis @ axis
        axes[i + 1 :] -= np.outer(axes[i + 1 :] @ axis * (1.0 / maximum(TINY, pivots[i])), axis)
    return pivots


def _within_ball(graph: Graph, matrix: Array, pull: Array, radius: Scalar) -> Array:
    """Minimises `x @ matrix @ x / 2 - pull @ x` for `|x| <= radius`.

    Newton's method on `1 / |x|` raises the multiplier of the bound, and never overshoots it.
    """

    def one_pass(carry: Any) -> tuple[Any, Mask]:
        number, multiplier, _ = carry
        inverse = Factorisation(matrix + np.eye(len(pull)) * multiplier)
        x = inverse.solve(pull)
        excess = norm(x) / radius - 1.0
        is_outside = (excess > _ROUNDINGS * graph.epsilon) & (number < _MOST_PASSES)
        rise = excess * (x @ x) / maximum(TINY, inverse.inverse_form(x))
        inside = x * (1.0 / maximum(1.0, excess + 1.0))
        return (number + 1.0, multiplier + select(is_outside, rise, 0.0), inside), is_outside

    return loop(graph, one_pass, (1.0, 0.0, pull))[2]
