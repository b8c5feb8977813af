"""Contacts of spheres and capsules with a box. The work is done in the box's own frame."""

import functools
import itertools
from typing import NamedTuple

from mjxshift.physics.fused.algebra import TINY, Array, array, cross, identity, norm, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    clip,
    maximum,
    minimum,
    negate,
    rounding,
    select,
    sign,
)
from mjxshift.physics.fused.collision.shapes import Contact, Geom

_FAR = 1e30
_SHORTEST = 1e-15


class _Witness(NamedTuple):
    """The point of a capsule's axis that is nearest to one feature of a box.

    Attributes:
        square: the squared distance between them.
        along: where it is, from -1 at one end of the capsule to 1 at the other.
        corner: for each axis, the side of the box that the feature is on, or 0 if it spans it.
        slide: where the nearest point of an edge is, from -1 to 1.
    """

    square: Scalar
    along: Scalar
    corner: Array
    slide: Scalar = 0.0


def sphere_box(sphere: Geom, box: Geom) -> list[Contact]:
    centre = (sphere.position - box.position) @ box.rotation
    return [_in_world(box, _ball_box(centre, sphere.size[0], box.size))]


def capsule_box(capsule: Geom, box: Geom) -> list[Contact]:
    """A contact at the nearest point and, if the capsule lies along the box, where it leaves it."""
    radius, axis = capsule.size[0], capsule.axis @ box.rotation
    centre, half = (capsule.position - box.position) @ box.rotation, axis * capsule.size[1]
    # As in MuJoCo, an axis that runs through the box is lifted out before it is measured.
    depth, way_out = _penetration(centre, axis, half, box.size)
    lift = select(depth > 0.0, depth + radius, 0.0)
    centre = centre + way_out * lift
    nearest = _nearest_feature(centre, half, box.size)
    offset, has_second = _second_point(nearest, centre, axis, half, box.size)

    def contact_at(along: Scalar) -> Contact:
        contact = _ball_box(centre + half * along, radius, box.size)
        surface = contact.surface - (way_out + contact.normal) * (lift * 0.5)
        return _in_world(box, contact._replace(distance=contact.distance - lift, surface=surface))

    second = contact_at(nearest.along + offset)._replace(exists=has_second)
    return [contact_at(nearest.along), second]


def _in_world(box: Geom, contact: Contact) -> Contact:
    surface = box.position + box.rotation @ contact.surface
    return contact._replace(normal=box.rotation @ contact.normal, surface=surface)


def _clipped(point: Array, size: Array) -> Array:
    return array(*(clip(x, -limit, limit) for x, limit in zip(point, size, strict=True)))


def _ball_box(centre: Array, radius: Scalar, size: Array) -> Contact:
    surface = _clipped(centre, size)
    gap = norm(surface - centre)
    outside = (gap, (surface - centre) * (1.0 / maximum(_SHORTEST, gap)), surface)

    def through_nearest_face() -> tuple[Scalar, Array, Array]:
        depth, normal = _FAR, zeros(3)
        for axis, x, limit in zip(identity(), centre, size, strict=True):
            face = (limit - abs(x), axis * -sign(x))
            depth, normal = select(face[0] < depth, face, (depth, normal))
        return -depth, normal, centre - normal * depth

    gap, normal, surface = when(gap < _SHORTEST, through_nearest_face, outside)
    return Contact(gap - radius, normal, surface, zeros(3))


def _penetration(centre: Array, axis: Array, half: Array, size: Array) -> tuple[Scalar, Array]:
    """Returns the least overlap of a segment and the box on a separating axis, and that axis."""
    depth, way_out = _FAR, zeros(3)
    for candidate in (*identity(), *(cross(edge, axis) for edge in identity())):
        length = norm(candidate)
        unit = candidate * (1.0 / maximum(_SHORTEST, length))
        overlap = abs(unit) @ size + abs(unit @ half) - abs(unit @ centre)
        found = (overlap, unit * -sign(-(unit @ centre)))
        depth, way_out = select((length > _SHORTEST) & (overlap < depth), found, (depth, way_out))
    return depth, way_out


def _nearest_feature(centre: Array, half: Array, size: Array) -> _Witness:
    witnesses = [_over_face(centre + half * end, end, size) for end in (-1.0, 1.0)]
    sides = (-1.0, 1.0)
    for z, y, x, edge in itertools.product(sides, sides, sides, range(3)):
        corner = array(x, y, z)
        if corner[edge] < 0:
            corner[edge] = 0.0
            witnesses.append(_beside_edge(centre, half, size, edge, corner))
    # Of two features that are as near as rounding can tell, the earlier one is kept.
    clearly = 1.0 - max(1e-12, 8 * rounding(*centre, *half))
    return functools.reduce(
        lambda best, new: select(new.square < best.square * clearly, new, best), witnesses
    )


def _over_face(tip: Array, end: float, size: Array) -> _Witness:
    excess = tip - _clipped(tip, size)
    corner = array(*(select(abs(x) > 0.0, sign(x), 0.0) for x in excess))
    return _Witness(select(abs(corner).sum() < 1.5, excess @ excess, _FAR), end, corner)


def _beside_edge(centre: Array, half: Array, size: Array, edge: int, corner: Array) -> _Witness:
    to_edge, reach = corner * size - centre, size[edge]
    flat = half * abs(corner)
    # The nearest points of the two lines, then each clamped in turn to its segment.
    along = (flat @ to_edge) * (1.0 / maximum(TINY, flat @ flat))
    crossing = centre[edge] + half[edge] * along
    height = clip(crossing, -reach, reach)
    along = clip((half @ to_edge + half[edge] * height) * (1.0 / (half @ half)), -1.0, 1.0)
    level = centre[edge] + half[edge] * along
    height = clip(level, -reach, reach)
    between, corner = to_edge - half * along, corner.copy()
    between[edge] += height
    # For MuJoCo an edge's end is a corner if either of the two clamps reached it.
    for reached in (crossing, level):
        corner[edge] = select(abs(reached) > reach, sign(reached), corner[edge])
    parallel = (flat @ flat) * (reach * reach) < _SHORTEST
    return _Witness(select(parallel, _FAR, between @ between), along, corner, height / reach)


def _second_point(
    nearest: _Witness, centre: Array, axis: Array, half: Array, size: Array
) -> tuple[Scalar, Mask]:
    """Returns how far along the capsule MuJoCo puts a second contact, and whether it does."""
    heading = array(*map(sign, half))
    # How much of `along` it takes to cross half the box, on each axis.
    crossings = size * array(*(1.0 / maximum(_SHORTEST, abs(x)) for x in half))
    agreement = heading * nearest.corner
    touched, total = abs(nearest.corner).sum(), agreement.sum()

    def room(way: Scalar, *limits: Scalar) -> Scalar:
        return way * functools.reduce(minimum, limits, 1.0 - way * nearest.along)

    # From an end over a face: towards the other end, for as long as it is over that face.
    way, tip = -nearest.along, centre + half * nearest.along
    exits = crossings * (1.0 - heading * way * tip / size)
    free = [select(abs(c) < 0.5, exit, _FAR) for c, exit in zip(nearest.corner, exits, strict=True)]
    offset = room(way, *free)

    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        # From edge i: across the face that the capsule lies closest to.
        first = abs(axis[j]) > abs(axis[k])
        way, width = select(first, (-agreement[j], crossings[j]), (-agreement[k], crossings[k]))
        over_edge = room(way, width * 2.0, crossings[i] * (1.0 - heading[i] * way * nearest.slide))
        offset = select((touched > 1.5) & (abs(nearest.corner[i]) < 0.5), over_edge, offset)
        # From a corner whose odd axis out is i: along that edge, or across the face normal to it.
        along_edge = room(total, crossings[i] * 2.0)
        over_face = room(-total, crossings[j] * 2.0, crossings[k] * 2.0)
        from_corner = select(axis[i] * axis[i] > 0.5, along_edge, over_face)
        offset = select((touched > 2.5) & (agreement[i] * total < 0.0), from_corner, offset)
    # A capsule that points straight at an edge or a corner touches it once.
    head_on = (touched > 1.5) & (abs(total) > touched - 0.5)
    return offset, negate(head_on)
