"""The elliptic friction cone.

Scaled by `mu` and the frictions, a residual has a normal part N and a tangential part of length T.
The cost is `weight / 2` times the squares of the negative parts of `N - mu T` and of `mu N + T`.
Neither is negative when the geoms part, the first is when they slide, and both when they stick.
"""

from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array, array, norm, symmetric, zeros
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum, minimum, select
from mjxshift.physics.fused.constraints.laws import Path


class _Point(NamedTuple):
    """A scaled residual. `sliding` and `sticking` are the two negative parts."""

    tangent: Array
    slip: Scalar
    sliding: Scalar
    sticking: Scalar

    @classmethod
    def at(cls, mu: Scalar, scaled: Array) -> "_Point":
        slip = norm(scaled[1:])
        parts = (minimum(0.0, part) for part in (scaled[0] - mu * slip, mu * scaled[0] + slip))
        return cls(scaled[1:], slip, *parts)

    @property
    def per_slip(self) -> Scalar:
        return 1.0 / maximum(TINY, self.slip)

    def grip(self, mu: Scalar) -> Scalar:
        """Returns the cost's slope along the tangent, over `weight` and the slip."""
        return select(self.sticking < 0.0, 1.0 + mu * mu, -(mu * self.sliding) * self.per_slip)

    def gradient(self, mu: Scalar) -> Array:
        return array(self.sliding + mu * self.sticking, *(self.tangent * self.grip(mu)))


class _ConePath(NamedTuple):
    weight: Scalar
    mu: Scalar
    start: Array
    change: Array
    first: _Point
    first_slope: Scalar

    def at(self, step: Scalar) -> Array:
        mu, first, rise, drift = self.mu, self.first, self.change[0], self.change[1:]
        here = _Point.at(mu, self.start + self.change * step)
        # Differences of nearly equal costs would be rounding error, so each part's own is found.
        growth = ((here.tangent + first.tangent) @ drift) / maximum(TINY, here.slip + first.slip)
        cost = _squared_gain(first.sliding, here.sliding, (rise - mu * growth) * step)
        cost += _squared_gain(first.sticking, here.sticking, (mu * rise + growth) * step)
        outwards = (here.tangent @ drift) * here.per_slip
        bending = here.grip(mu) * maximum(0.0, drift @ drift - outwards * outwards)
        sliding = select(here.sliding < 0.0, (rise - mu * outwards) * (rise - mu * outwards), 0.0)
        sticking = select(here.sticking < 0.0, (mu * rise + outwards) * (mu * rise + outwards), 0.0)
        gain = here.gradient(mu) @ self.change - self.first_slope
        above = cost * 0.5 - self.first_slope * step
        return array(above, gain, sliding + sticking + bending) * self.weight


def _squared_gain(before: Scalar, after: Scalar, difference: Scalar) -> Scalar:
    """Returns `after**2 - before**2`. Where neither is zero, they are `difference` apart."""
    return select(maximum(before, after) < 0.0, difference, after - before) * (after + before)


class EllipticCone(NamedTuple):
    """`scales` holds `mu`, the friction of the regularised cone, and then the k - 1 frictions."""

    weight: Scalar
    scales: Array

    @classmethod
    def of(cls, normal_weight: Scalar, mu: Scalar, frictions: Array) -> "EllipticCone":
        return cls(normal_weight / ((1.0 + mu * mu) * mu * mu), array(mu, *frictions))

    @property
    def acts(self) -> Mask:
        return self.weight > 0.0

    def cost(self, residual: Array) -> Scalar:
        point = self._point(residual)
        return (point.sliding * point.sliding + point.sticking * point.sticking) * self.weight * 0.5

    def forces(self, residual: Array) -> Array:
        return -(self._point(residual).gradient(self.scales[0]) * self.weight) * self.scales

    def stiffness(self, residual: Array) -> Array:
        mu, point = self.scales[0], self._point(residual)
        sticks, grip = point.sticking < 0.0, point.grip(mu) * self.weight
        slides = (point.sliding < 0.0) & (point.sticking > -TINY)
        heading = point.tangent * select(slides, point.per_slip, 0.0) * self.scales[1:]
        weight, lower = select(slides, self.weight, 0.0), zeros(*[len(residual)] * 2)
        lower[0, 0] = select(sticks, grip, weight) * (mu * mu)
        lower[1:, 0] = -heading * (weight * (mu * mu))
        lower[1:, 1:] = np.outer(heading * (weight * (mu * mu) - grip), heading)
        lower[1:, 1:] += np.diag(self.scales[1:] * self.scales[1:] * grip)
        return symmetric(lower)

    def path(self, residual: Array, change: Array) -> Path:
        mu, first, change = self.scales[0], self._point(residual), change * self.scales
        slope = first.gradient(mu) @ change
        return _ConePath(self.weight, mu, residual * self.scales, change, first, slope)

    def piece(self, residual: Array) -> Array:
        return array()

    def _point(self, residual: Array) -> _Point:
        return _Point.at(self.scales[0], residual * self.scales)
