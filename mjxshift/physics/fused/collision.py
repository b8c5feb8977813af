"""Candidate contacts between pairs of geoms. A new pair of shapes is one entry of `COLLIDERS`."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, array, cross, zeros
from mjxshift.physics.fused.tracer import (
    Mask,
    Scalar,
    clip,
    is_zero,
    maximum,
    select,
    sqrt,
    when,
)

# MuJoCo's threshold on the squared sine of the angle between two capsules.
_PARALLEL = 1e-8
_TINY = 1e-24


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

    def tangents(self) -> tuple[Array, Array]:
        """Returns the tangents of MuJoCo's contact frame, up to sign, which friction ignores."""
        normal, hint = self.normal, self.hint
        if all(map(is_zero, hint)):
            hint = select(abs(normal[1]) < 0.5, array(0.0, 1.0, 0.0), array(0.0, 0.0, 1.0))
        first = _direction(cross(normal, cross(hint, normal)), array(1.0, 0.0, 0.0))
        return first, cross(normal, first)


def _direction(vector: Array, fallback: Array) -> Array:
    """Returns the unit vector along or against `vector`; `fallback` where that is zero."""
    non_zero = [not is_zero(entry) for entry in vector]
    if sum(non_zero) <= 1:
        return array(*map(float, non_zero)) if any(non_zero) else fallback
    square = vector @ vector
    return select(square > _TINY, vector * (1.0 / sqrt(maximum(_TINY, square))), fallback)


def _plane_ball(plane: Geom, centre: Array, radius: Scalar, hint: Array) -> Contact:
    distance = plane.axis @ (centre - plane.position) - radius
    return Contact(distance, plane.axis, centre - plane.axis * radius, hint)


def _ball_ball(first: Geom, first_centre: Array, second: Geom, second_centre: Array) -> Contact:
    between = second_centre - first_centre
    square = between @ between
    length = sqrt(square)
    apart = between * (1.0 / maximum(_TINY, length))
    # Centres coincide where two capsules' axes cross; the normal is then across both.
    reach = first.size[0] + second.size[0]
    across = _direction(cross(first.axis, second.axis), array(1.0, 0.0, 0.0))
    normal = select(length > reach * 1e-5, apart, across)
    return Contact(length - reach, normal, second_centre - normal * second.size[0], zeros(3))


def plane_sphere(plane: Geom, sphere: Geom) -> list[Contact]:
    return [_plane_ball(plane, sphere.position, sphere.size[0], zeros(3))]


def plane_capsule(plane: Geom, capsule: Geom) -> list[Contact]:
    half = capsule.axis * capsule.size[1]
    ends = (capsule.position + half, capsule.position - half)
    return [_plane_ball(plane, end, capsule.size[0], capsule.axis) for end in ends]


def sphere_sphere(first: Geom, second: Geom) -> list[Contact]:
    return [_ball_ball(first, first.position, second, second.position)]


def sphere_capsule(sphere: Geom, capsule: Geom) -> list[Contact]:
    return [_ball_ball(sphere, sphere.position, capsule, _nearest(capsule, sphere.position))]


def capsule_capsule(first: Geom, second: Geom) -> list[Contact]:
    """One contact at the nearest points or, if the axes are parallel, one at each end of the overlap."""
    across = cross(first.axis, second.axis)
    square = across @ across
    parallel = square < _PARALLEL
    half = first.size[1]
    crossing = across @ cross(second.position - first.position, second.axis)
    along = select(parallel, -half, clip(crossing / maximum(_PARALLEL, square), -half, half))

    def nearest_to(distance_along: Scalar) -> Contact:
        on_second = _nearest(second, first.position + first.axis * distance_along)
        return _ball_ball(first, _nearest(first, on_second), second, on_second)

    other_end = when(parallel, lambda: nearest_to(half))
    return [nearest_to(along), other_end._replace(exists=parallel)]


def _nearest(capsule: Geom, point: Array) -> Array:
    along = clip(capsule.axis @ (point - capsule.position), -capsule.size[1], capsule.size[1])
    return capsule.position + capsule.axis * along


PLANE = int(mujoco.mjtGeom.mjGEOM_PLANE)
SPHERE = int(mujoco.mjtGeom.mjGEOM_SPHERE)
CAPSULE = int(mujoco.mjtGeom.mjGEOM_CAPSULE)

COLLIDERS: dict[tuple[int, int], Callable[[Geom, Geom], list[Contact]]] = {
    (PLANE, SPHERE): plane_sphere,
    (PLANE, CAPSULE): plane_capsule,
    (SPHERE, SPHERE): sphere_sphere,
    (SPHERE, CAPSULE): sphere_capsule,
    (CAPSULE, CAPSULE): capsule_capsule,
}

BOUNDING_RADII: dict[int, Callable[[Array], Scalar]] = {
    SPHERE: lambda size: size[0],
    CAPSULE: lambda size: size[0] + size[1],
}


def collide(types: tuple[int, int], first: Geom, second: Geom, margin: Scalar) -> list[Contact]:
    """Returns the pair's candidates, skipping the work while no lane has the two geoms near."""
    collider = COLLIDERS[types]
    if types[0] == PLANE:
        return collider(first, second)
    reach = BOUNDING_RADII[types[0]](first.size) + BOUNDING_RADII[types[1]](second.size) + margin
    between = second.position - first.position
    near = between @ between < reach * reach
    contacts = when(near, lambda: collider(first, second))
    return [contact._replace(exists=near & contact.exists) for contact in contacts]
