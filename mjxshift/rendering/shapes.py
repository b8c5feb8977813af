"""Where a ray enters each kind of shape, and the normal there, in the shape's own frame.

`size` is MuJoCo's. An entry is the ray's parameter; a miss gives NaN or infinity.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.rendering.vectors import Vec, where

_TINY = 1e-12
Size = Sequence[Any]


class Shape(NamedTuple):
    entry: Callable[[Vec, Vec, Size], Any]
    normal: Callable[[Vec, Size], Vec]


def _plane_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    t = -origin.z / direction.z
    point = origin + direction * t
    within_x = (size[0] <= 0) | (abs(point.x) <= size[0])
    within_y = (size[1] <= 0) | (abs(point.y) <= size[1])
    return jnp.where(within_x & within_y & (origin.z > 0), t, jnp.inf)


def _round_span(origin: Vec, direction: Vec, radius: Any) -> tuple[Any, Any]:
    """Returns the middle of the stretch within `radius` of zero, and half its length."""
    per_length = 1 / (direction.dot(direction) + _TINY)
    middle = -origin.dot(direction) * per_length
    # The textbook discriminant cancels to noise for a small shape far away.
    closest = origin + direction * middle
    return middle, jnp.sqrt((radius**2 - closest.dot(closest)) * per_length)


def _sphere_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    middle, half = _round_span(origin, direction, size[0])
    return middle - half


def _ellipsoid_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    squeeze = Vec(1 / size[0], 1 / size[1], 1 / size[2])
    return _sphere_entry(origin * squeeze, direction * squeeze, [1.0])


def _tube_span(origin: Vec, direction: Vec, radius: Any) -> tuple[Any, Any]:
    return _round_span(Vec(origin.x, origin.y, 0.0), Vec(direction.x, direction.y, 0.0), radius)


def _capsule_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    """The ray enters the sphere whose centre is nearest to where it enters the endless tube."""
    middle, half = _tube_span(origin, direction, size[0])
    centre = jnp.clip(origin.z + (middle - half) * direction.z, -size[1], size[1])
    return _sphere_entry(origin - Vec(0.0, 0.0, centre), direction, size)


def _slab_span(origin: Any, direction: Any, half_width: Any) -> tuple[Any, Any]:
    per_length = 1 / jnp.where(abs(direction) < _TINY, _TINY, direction)
    return -origin * per_length, half_width * abs(per_length)


def _common_entry(spans: Sequence[tuple[Any, Any]]) -> Any:
    enters = functools.reduce(jnp.maximum, [middle - half for middle, half in spans])
    leaves = functools.reduce(jnp.minimum, [middle + half for middle, half in spans])
    return jnp.where(enters <= leaves, enters, jnp.inf)


def _cylinder_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    ends = _slab_span(origin.z, direction.z, size[1])
    return _common_entry([_tube_span(origin, direction, size[0]), ends])


def _cylinder_normal(point: Vec, size: Size) -> Vec:
    on_end = abs(point.z) - size[1] > jnp.sqrt(point.x**2 + point.y**2) - size[0]
    return where(on_end, Vec(0.0, 0.0, point.z), Vec(point.x, point.y, 0.0))


def _box_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    return _common_entry([_slab_span(*axis) for axis in zip(origin, direction, size, strict=False)])


def _box_normal(point: Vec, size: Size) -> Vec:
    x, y, z = (abs(place) - half for place, half in zip(point, size, strict=False))
    side = where(x > y, Vec(point.x, 0.0, 0.0), Vec(0.0, point.y, 0.0))
    return where(z > jnp.maximum(x, y), Vec(0.0, 0.0, point.z), side)


_SLANTS = np.array([way for way in itertools.product((1, 0, -1), repeat=3) if way > (0, 0, 0)])
_SLANTS = (_SLANTS / np.linalg.norm(_SLANTS, axis=1, keepdims=True)).astype(np.float32)
HULL_SIZE = 2 * len(_SLANTS)


def hull_size(vertices: np.ndarray) -> np.ndarray:
    """Returns the middles and half widths of the 13 slabs that enclose `vertices` (n, 3)."""
    low, high = (vertices @ _SLANTS.T).min(0), (vertices @ _SLANTS.T).max(0)
    return np.stack([high + low, high - low], 1).ravel() / 2


def _slabs(size: Size) -> list[tuple[Vec, Any, Any]]:
    return [(Vec(*way), size[2 * i], size[2 * i + 1]) for i, way in enumerate(_SLANTS)]


def _hull_entry(origin: Vec, direction: Vec, size: Size) -> Any:
    return _common_entry(
        [
            _slab_span(origin.dot(way) - middle, direction.dot(way), half)
            for way, middle, half in _slabs(size)
        ]
    )


def _hull_normal(point: Vec, size: Size) -> Vec:
    farthest: Any = -jnp.inf
    normal = Vec(0.0, 0.0, 1.0)
    for way, middle, half in _slabs(size):
        offset = point.dot(way) - middle
        normal = where(abs(offset) - half > farthest, way * offset, normal)
        farthest = jnp.maximum(farthest, abs(offset) - half)
    return normal


_GEOM = mujoco.mjtGeom
PLANE, HULL = int(_GEOM.mjGEOM_PLANE), int(_GEOM.mjGEOM_MESH)
SHAPES: dict[int, Shape] = {
    PLANE: Shape(_plane_entry, lambda point, size: Vec(0.0, 0.0, 1.0)),
    int(_GEOM.mjGEOM_SPHERE): Shape(_sphere_entry, lambda point, size: point),
    int(_GEOM.mjGEOM_CAPSULE): Shape(
        _capsule_entry,
        lambda point, size: point - Vec(0.0, 0.0, jnp.clip(point.z, -size[1], size[1])),
    ),
    int(_GEOM.mjGEOM_ELLIPSOID): Shape(
        _ellipsoid_entry, lambda point, size: point / Vec(size[0] ** 2, size[1] ** 2, size[2] ** 2)
    ),
    int(_GEOM.mjGEOM_CYLINDER): Shape(_cylinder_entry, _cylinder_normal),
    int(_GEOM.mjGEOM_BOX): Shape(_box_entry, _box_normal),
    HULL: Shape(_hull_entry, _hull_normal),
}
