"""Contacts between two boxes.

Of the fifteen axes that can separate them, the one of least overlap is the normal. If it is across
two edges, they touch at one point. If it is a face's, they touch at each corner of the outline that
this face shares with the other box's facing one.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array, array, cross, zeros
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    maximum,
    minimum,
    negate,
    rounding,
    select,
    sign,
    sqrt,
)
from mjxshift.physics.fused.collision.round_colliders import capsule_capsule
from mjxshift.physics.fused.collision.shapes import Contact, Geom

# MuJoCo prefers a face to a pair of edges whose axis is this close to its normal, unless their
# overlap is less by this share.
_ALIKE, _CLEARLY_LESS = 0.99, 0.05
_CORNERS = ((1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0))
_FAR = 1e30


class _Axis(NamedTuple):
    """`normal` leads from the first box to the second, which are `gap` apart along it."""

    gap: Scalar
    normal: Array
    features: Any


def box_box(first: Geom, second: Geom) -> list[Contact]:
    between = second.position - first.position

    def measured(unit: Array, features: Any) -> _Axis:
        reach = sum(abs(unit @ box.rotation) @ box.size for box in (first, second))
        return _Axis(abs(unit @ between) - reach, unit * -sign(-(unit @ between)), features)

    def across(one: Geom, other: Geom) -> _Axis:
        vector = cross(one.axis, other.axis)
        square = vector @ vector
        axis = measured(vector * (1.0 / sqrt(maximum(TINY, square))), (one, other))
        return axis._replace(gap=select(square > rounding(square), axis.gap, -_FAR))

    face = _widest(
        measured(turned.axis, (turned, way))
        for box, way in ((first, 1.0), (second, -1.0))
        for turned in _turns(box)
    )
    edges = _widest(itertools.starmap(across, itertools.product(_turns(first), _turns(second))))
    needed = select(abs(edges.normal @ face.normal) > _ALIKE, _CLEARLY_LESS, 1e-6) * abs(face.gap)
    by_edges = edges.gap > face.gap + needed + rounding(face.gap)
    reference, way = face.features
    on_face = _face_contacts(reference, select(way > 0.0, second, first), face.normal, way)
    return [
        _edge_contact(edges)._replace(exists=by_edges),
        *(contact._replace(exists=contact.exists & negate(by_edges)) for contact in on_face),
    ]


def _turns(box: Geom) -> list[Geom]:
    """Returns the same box three times, with each of its axes as the z axis."""
    return [
        Geom(box.position, np.roll(box.rotation, 2 - axis, 1), np.roll(box.size, 2 - axis))
        for axis in range(3)
    ]


def _widest(axes: Iterable[_Axis]) -> _Axis:
    """Of gaps that are equal but for rounding, the earlier one is kept."""

    def wider(best: _Axis, new: _Axis) -> _Axis:
        return select(new.gap > best.gap + rounding(new.gap), new, best)

    return functools.reduce(wider, axes)


def _edge_contact(axis: _Axis) -> Contact:
    def leading_edge(box: Geom, heading: Array) -> Geom:
        sides = box.rotation[:, :2]
        middle = box.position + sides @ (array(*map(sign, heading @ sides)) * box.size[:2])
        return Geom(middle, box.rotation, array(0.0, box.size[2]))

    edges = map(leading_edge, axis.features, (axis.normal, -axis.normal))
    point = capsule_capsule(*edges)[0].point
    return Contact(axis.gap, axis.normal, point + axis.normal * (axis.gap * 0.5), zeros(3))


def _face_contacts(reference: Geom, other: Geom, normal: Array, way: Scalar) -> list[Contact]:
    """`way` is 1 if `reference`, whose z axis is along the normal, is the first box, else -1."""
    up = normal * way
    facing = _widest(_Axis(abs(box.axis @ up), up, box) for box in _turns(other)).features
    # x and y run along the reference face, and z is the height above it.
    axes = array(*reference.rotation.T[:2], up)
    origin = reference.position + up * reference.size[2]
    centre = facing.position - facing.axis * (sign(facing.axis @ up) * facing.size[2])
    sides = axes @ (facing.rotation[:, :2] * facing.size[:2])
    # With this slack, the rims of boxes of one width lie inside each other, not across.
    window = reference.size[:2] * (1.0 + 32 * rounding(centre[0], *axes.flat))
    return [
        Contact(z, normal, origin + array(x, y, z * (1.0 + way) * 0.5) @ axes, zeros(3), exists)
        for (x, y, z), exists in _shared_corners(axes @ (centre - origin), sides, window)
    ]


def _shared_corners(centre: Array, sides: Array, window: Array) -> list[tuple[Array, Mask]]:
    """Returns the corners of what is over a rectangle of a parallelogram, and where each exists.

    `sides` holds the parallelogram's half sides as (3, 2), and `window` the rectangle's as (2,).
    """
    found = []
    rim = [centre + sides @ array(*corner) for corner in _CORNERS]
    for start, end in itertools.pairwise([*rim, rim[0]]):
        enters, leaves, run = 0.0, 1.0, end - start
        for place, change, limit in zip(start[:2], run[:2], window, strict=True):
            pace = 1.0 / maximum(1e-15, abs(change))
            enters = maximum(enters, (-limit - place * sign(change)) * pace)
            leaves = minimum(leaves, (limit - place * sign(change)) * pace)
        crosses = enters < leaves
        found.append((start + run * minimum(1.0, enters), crosses))
        # An edge that is not cut short ends where the next one starts.
        found.append((start + run * maximum(0.0, leaves), crosses & (leaves < 1.0)))
    (a, b), (c, d) = sides[:2]
    inverse = array([d, -b], [-c, a]) * (1.0 / (a * d - b * c))
    for corner in _CORNERS:
        shares = inverse @ (window * array(*corner) - centre[:2])
        found.append((centre + sides @ shares, maximum(*abs(shares)) < 1.0))
    return found
