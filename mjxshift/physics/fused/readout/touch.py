"""The touch sensor: the normal force of the contacts whose outward ray meets a site."""

from collections.abc import Callable
from functools import partial

from mjxshift.physics.fused.algebra import TINY, Array, array
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    is_zero,
    maximum,
    minimum,
    select,
    sqrt,
)
from mjxshift.physics.fused.constraints.collision import BOX, CAPSULE, CYLINDER, ELLIPSOID, SPHERE
from mjxshift.physics.fused.constraints.contacts import ContactGroup, ContactRow
from mjxshift.physics.fused.forward import Forward

Span = tuple[Scalar, Scalar]
"""The part of a ray that is inside a shape. It is empty if it ends before it starts."""


def touch(result: Forward, site: int) -> Scalar:
    pose, mj = result.pose, result.pose.model.mj
    frame, body = pose.fixture("site", site), mj.site_bodyid[site]
    meets = partial(ZONES[mj.site_type[site]], pose.model["site_size"][site])

    def add(group: ContactGroup, contact: ContactRow, total: Scalar) -> Scalar:
        pair, _, _, point, normal, _ = contact.touch
        share = group.share(pair, range(body, body + 1))
        if is_zero(share):
            return total
        start = (point - pose.position(frame, pair.origin)) @ frame.rotation
        counts = meets(start, (normal @ frame.rotation) * -share) & (abs(share) > 0.5)
        return total + select(counts, maximum(0.0, result.solution.forces(contact.row)[0]), 0.0)

    total: Scalar = 0.0
    for group in result.contacts:
        total = group.contacts.fold(partial(add, group), total)
    return total


def _within(radius: Scalar, start: Array, heading: Array) -> Span:
    """In one dimension this is a slab, in two a tube, and in three a ball."""
    speed = maximum(TINY, heading @ heading)
    nearest = -(start @ heading) / speed
    closest = start + heading * nearest
    room = radius * radius - closest @ closest
    half = select(room < 0.0, -1.0, sqrt(maximum(0.0, room) / speed))
    return nearest - half, nearest + half


def _overlap(*spans: Span) -> Mask:
    enters, leaves = 0.0, spans[0][1]
    for start, end in spans:
        enters, leaves = maximum(enters, start), minimum(leaves, end)
    return enters < leaves


def _cylinder(size: Array, start: Array, heading: Array) -> Mask:
    return _overlap(
        _within(size[0], start[:2], heading[:2]), _within(size[1], start[2:], heading[2:])
    )


def _capsule(size: Array, start: Array, heading: Array) -> Mask:
    tip = array(0.0, 0.0, size[1])
    top, bottom = (_overlap(_within(size[0], start - end, heading)) for end in (tip, -tip))
    return top | bottom | _cylinder(size, start, heading)


ZONES: dict[int, Callable[[Array, Array, Array], Mask]] = {
    SPHERE: lambda size, start, heading: _overlap(_within(size[0], start, heading)),
    ELLIPSOID: lambda size, start, heading: _overlap(_within(1.0, start / size, heading / size)),
    BOX: lambda size, start, heading: _overlap(
        *map(_within, size, start[:, None], heading[:, None])
    ),
    CYLINDER: _cylinder,
    CAPSULE: _capsule,
}
