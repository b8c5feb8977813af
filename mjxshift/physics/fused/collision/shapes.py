"""What a collider takes and gives."""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, array, cross, direction, support, unit_vector
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, select


class Geom(NamedTuple):
    position: Array
    rotation: Array
    size: Array

    @property
    def axis(self) -> Array:
        return self.rotation[:, 2]


class Contact(NamedTuple):
    """Where two geoms may touch.

    Attributes:
        distance: between the surfaces; negative when they overlap.
        normal: from the first geom to the second.
        surface: the nearest point of the second geom's surface.
        hint: the direction that the first tangent follows; zero for MuJoCo's default.
        exists: false in lanes where this candidate does not apply.
    """

    distance: Scalar
    normal: Array
    surface: Array
    hint: Array
    exists: Mask = True

    @property
    def point(self) -> Array:
        """Midway between the surfaces."""
        return self.surface - self.normal * (self.distance * 0.5)

    def tangent(self) -> Array:
        """Returns MuJoCo's first tangent up to its sign, which friction ignores."""
        hint = self.hint if support(self.hint) else self.usual_hint()
        return line_along(cross(self.normal, cross(hint, self.normal)))

    def usual_hint(self) -> Array:
        return select(abs(self.normal[1]) < 0.5, array(0.0, 1.0, 0.0), array(0.0, 0.0, 1.0))


def line_along(vector: Array) -> Array:
    """Returns the unit vector along or against `vector`; the x axis where that is zero."""
    axes = support(vector)
    if len(axes) == 1:
        return unit_vector(3, axes[0])
    return direction(vector, unit_vector(3, 0))
