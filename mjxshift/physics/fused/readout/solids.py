"""Where a line passes through each primitive solid, in the solid's own frame."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from mjxshift.physics.fused.algebra import TINY, Array, array, unit_vector
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    clip,
    maximum,
    minimum,
    select,
    sign,
    sqrt,
)
from mjxshift.physics.fused.collision.colliders import BOX, CAPSULE, CYLINDER, ELLIPSOID, SPHERE
from mjxshift.physics.fused.smooth.kinematics import Pose


class Chord(NamedTuple):
    """The part of the line `start + t * heading` that is inside, as a range of t."""

    enters: Scalar
    leaves: Scalar

    @property
    def exists(self) -> Mask:
        return self.enters < self.leaves


class Solid(NamedTuple):
    """`chord(size, start, heading)`, and `outwards(size, point)`, a normal of any length."""

    chord: Callable[[Array, Array, Array], Chord]
    outwards: Callable[[Array, Array], Array]


def in_site(pose: Pose, site: int, point: Array, origin: Array) -> Mask:
    """Whether `point`, measured from `origin`, is inside a site."""
    frame, solid = pose.fixture("site", site), SOLIDS[pose.model.mj.site_type[site]]
    start = (point - pose.position(frame, origin)) @ frame.rotation
    chord = solid.chord(pose.model["site_size"][site], start, unit_vector(3, 2))
    return (chord.enters < 0.0) & (chord.leaves > 0.0)


def _within(radius: Scalar, start: Array, heading: Array) -> Chord:
    """In one dimension this is a slab, in two a tube, and in three a ball."""
    speed = maximum(TINY, heading @ heading)
    nearest = -(start @ heading) / speed
    closest = start + heading * nearest
    room = radius * radius - closest @ closest
    half = select(room < 0.0, -1.0, sqrt(maximum(0.0, room) / speed))
    return Chord(nearest - half, nearest + half)


def _overlap(first: Chord, second: Chord) -> Chord:
    return Chord(maximum(first.enters, second.enters), minimum(first.leaves, second.leaves))


def _union(first: Chord, second: Chord) -> Chord:
    both = Chord(minimum(first.enters, second.enters), maximum(first.leaves, second.leaves))
    return select(first.exists, select(second.exists, both, first), second)


def _box(size: Array, start: Array, heading: Array) -> Chord:
    return reduce(_overlap, map(_within, size, start[:, None], heading[:, None]))


def _cylinder(size: Array, start: Array, heading: Array) -> Chord:
    return _overlap(
        _within(size[0], start[:2], heading[:2]), _within(size[1], start[2:], heading[2:])
    )


def _capsule(size: Array, start: Array, heading: Array) -> Chord:
    tip = array(0.0, 0.0, size[1])
    ends = (_within(size[0], start - end, heading) for end in (tip, -tip))
    return reduce(_union, ends, _cylinder(size, start, heading))


def _box_face(size: Array, point: Array) -> Array:
    x, y, z = abs(point) - size
    faces = [unit_vector(3, axis) * sign(point[axis]) for axis in range(3)]
    return select(z > maximum(x, y), faces[2], select(y > x, faces[1], faces[0]))


def _cylinder_face(size: Array, point: Array) -> Array:
    on_cap = abs(point[2]) - size[1] > sqrt(point[:2] @ point[:2]) - size[0]
    return select(on_cap, array(0.0, 0.0, point[2]), array(*point[:2], 0.0))


SOLIDS: dict[int, Solid] = {
    SPHERE: Solid(lambda size, *line: _within(size[0], *line), lambda size, point: point),
    ELLIPSOID: Solid(
        lambda size, start, heading: _within(1.0, start / size, heading / size),
        lambda size, point: point / (size * size),
    ),
    BOX: Solid(_box, _box_face),
    CYLINDER: Solid(_cylinder, _cylinder_face),
    CAPSULE: Solid(
        _capsule, lambda size, point: point - array(0.0, 0.0, clip(point[2], -size[1], size[1]))
    ),
}
