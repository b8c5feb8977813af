"""The contacts of a model with few pairs of simple shapes, each tested by code of its own.

Constants then fold, and a planar robot stays planar. Within a group, the pairs that some lane has
near go on a list for each collider, and the contacts that some lane has go on another.
"""

import collections
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Scalar, select
from mjxshift.physics.fused.collision.colliders import COLLIDERS, near, shapes_of
from mjxshift.physics.fused.collision.shapes import Contact, Geom
from mjxshift.physics.fused.collision.surfaces import GeomPair, material, mixed, reach
from mjxshift.physics.fused.constraints.contacts import ContactGroup, Pair, Touch
from mjxshift.physics.fused.smooth.kinematics import WORLD, Pose


class _NearPair(NamedTuple):
    pair: Pair
    first: Geom
    second: Geom


def unrolled_contacts(
    pose: Pose, pairs: Sequence[GeomPair], motion: tuple[Array, Array]
) -> list[ContactGroup]:
    """Contacts with the ground are common, so each link gets a group, whose rows are sparse.

    Those between moving bodies are rare and many, and share one.
    """
    mj, groups = pose.model.mj, collections.defaultdict(list)
    for pair in pairs:
        links = [pose.bodies[body].link for body in mj.geom_bodyid[list(pair.geoms)]]
        groups[max(links) if WORLD in links else None, pair.condim, pair.power].append(pair)
    return [
        ContactGroup(pose, alike, _touches(pose, alike), lambda touch: touch, motion)
        for alike in groups.values()
    ]


def _touches(pose: Pose, pairs: list[GeomPair]) -> RuntimeList[Touch]:
    touches: RuntimeList[Touch] = RuntimeList(pose.model.graph)
    by_shapes = collections.defaultdict(list)
    for pair in pairs:
        by_shapes[shapes_of(pose.model.mj, pair.geoms)].append(pair)
    for shapes, alike in by_shapes.items():
        _near_pairs(pose, shapes, alike).for_each(partial(_collide, shapes, touches))
    return touches


def _near_pairs(
    pose: Pose, shapes: tuple[int, int], pairs: list[GeomPair]
) -> RuntimeList[_NearPair]:
    model = pose.model
    stack: RuntimeList[_NearPair] = RuntimeList(model.graph)
    for listed in pairs:
        frames = [pose.fixture("geom", geom) for geom in listed.geoms]
        origin = pose.link(max(frame.link for frame in frames)).origin
        bodies = model.mj.geom_bodyid[list(listed.geoms)]
        pair = Pair(
            array(*map(float, listed.geoms)),
            array(*map(float, bodies)),
            origin,
            mixed(*(material(model, number) for number in listed.ruling)),
            reach(model, listed, "margin"),
            model["body_invweight0"][bodies, 0].sum(),
        )
        first, second = (
            Geom(pose.position(frame, origin), frame.rotation, model["geom_size"][geom])
            for geom, frame in zip(listed.geoms, frames, strict=True)
        )
        stack.push(
            near(shapes, first, second, pair.margin), partial(_NearPair, pair, first, second)
        )
    return stack


def _collide(shapes: tuple[int, int], touches: RuntimeList[Touch], near: _NearPair) -> None:
    pair, first, second = near

    def touch(contact: Contact, violation: Scalar) -> Touch:
        place = (contact.point, contact.normal, contact.tangent())
        return Touch(pair, violation < 0.0, violation, *place)

    for contact in COLLIDERS[shapes](first, second):
        violation = select(contact.exists, contact.distance - pair.margin, 0.0)
        touches.push(violation < 0.0, partial(touch, contact, violation))
