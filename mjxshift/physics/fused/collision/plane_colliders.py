"""Contacts with a plane."""

import math

from mjxshift.physics.fused.algebra import Array, array, cross, direction, norm, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar, select, sign
from mjxshift.physics.fused.collision.shapes import Contact, Geom

# The squared sine of the tilt below which a cylinder stands upright.
_UPRIGHT = 1e-12


def _plane_ball(plane: Geom, centre: Array, radius: Scalar, hint: Array) -> Contact:
    distance = plane.axis @ (centre - plane.position) - radius
    return Contact(distance, plane.axis, centre - plane.axis * radius, hint)


def plane_sphere(plane: Geom, sphere: Geom) -> list[Contact]:
    return [_plane_ball(plane, sphere.position, sphere.size[0], zeros(3))]


def plane_capsule(plane: Geom, capsule: Geom) -> list[Contact]:
    half = capsule.axis * capsule.size[1]
    ends = (capsule.position + half, capsule.position - half)
    return [_plane_ball(plane, end, capsule.size[0], capsule.axis) for end in ends]


def plane_ellipsoid(plane: Geom, ellipsoid: Geom) -> list[Contact]:
    stretched = (plane.axis @ ellipsoid.rotation) * ellipsoid.size
    outwards = ellipsoid.rotation @ (stretched * ellipsoid.size) * (1.0 / norm(stretched))
    return _plane_points(plane, [ellipsoid.position - outwards])


def plane_box(plane: Geom, box: Geom) -> list[Contact]:
    """The lower end of each of the four diagonals."""
    x, y, z = (box.rotation * box.size).T
    diagonals = (z + x + y, z + x - y, z - x + y, z - x - y)
    return _plane_points(plane, [box.position - d * sign(plane.axis @ d) for d in diagonals])


def plane_cylinder(plane: Geom, cylinder: Geom) -> list[Contact]:
    """The lowest point of each rim, and two more that make a triangle on the lower one."""
    down = cylinder.axis * -sign(plane.axis @ cylinder.axis)
    sideways, spoke = cross(down, cross(down, plane.axis)), cylinder.rotation[:, 0]
    spoke = select(sideways @ sideways > _UPRIGHT, direction(sideways, spoke), spoke)
    spoke, half = spoke * cylinder.size[0], down * cylinder.size[1]
    chord = cross(spoke, down) * (math.sqrt(3) / 2)
    offsets = array(spoke + half, spoke - half, *(half - spoke * 0.5 + c for c in (chord, -chord)))
    return _plane_points(plane, list(cylinder.position + offsets))


def _plane_points(plane: Geom, points: list[Array]) -> list[Contact]:
    return [_plane_ball(plane, point, 0.0, zeros(3)) for point in points]
