"""Finds the contacts of any model: pairs are rows of tables, and each lane keeps its own lists.

Near pairs go on a list for each collider. A list is as long as its fullest lane needs, however
unlike the lanes are.
"""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, unit_vector, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Index, Table, spread
from mjxshift.physics.fused.codegen.runtime_list import PackedList
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, Scalar, equal, maximum, negate
from mjxshift.physics.fused.collision.broad_phase import for_near_pairs
from mjxshift.physics.fused.collision.clearances import Clearances
from mjxshift.physics.fused.collision.colliders import (
    COLLIDERS,
    HFIELD,
    PLANE,
    bounding_radius,
    collider_size,
    shapes_of,
)
from mjxshift.physics.fused.collision.narrow_phase import for_mujoco_contacts
from mjxshift.physics.fused.collision.separation import are_apart, hull, is_worth_trying
from mjxshift.physics.fused.collision.shapes import Contact, Geom
from mjxshift.physics.fused.collision.surfaces import (
    GeomPair,
    reach,
)
from mjxshift.physics.fused.collision.terrain.collider import Terrain
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import Pose

MAX_CONTACTS = 500
"""The room in each lane. A step that has more contacts counts as unconverged."""

_Near = tuple[Scalar, Mask]


class Found(NamedTuple):
    """A contact of the pair with this `number`. In its lane, `rank` contacts come before it."""

    number: Scalar
    exists: Mask
    distance: Scalar
    point: Array
    normal: Array
    tangent: Array
    rank: Scalar = -1.0


def contact_list(
    model: Model, pairs: Sequence[GeomPair], numbers: Sequence[int]
) -> PackedList[Found]:
    """Returns an empty list with room for the contacts of the pairs with these `numbers`."""
    most = sum(mujoco.mj_maxContact(model.mj, *pairs[number].geoms, -1) for number in numbers)
    blank = Found(float(numbers[0]), False, 0.0, zeros(3), unit_vector(3, 2), unit_vector(3, 0))
    return PackedList(model.graph, blank, min(MAX_CONTACTS, most))


def membership(graph: Graph, lists: Iterable[list[int]]) -> Table[Scalar]:
    """Returns, for each pair's number, which of `lists` has it."""
    return Table(graph, {n: float(place) for place, numbers in enumerate(lists) for n in numbers})


class Detection:
    """`contacts` holds those within their margin and gap, with points measured from `origin`.

    Args:
        in_order: whether they must come in the order of `pairs` and of MuJoCo's colliders, which
            then find them all.
    """

    def __init__(
        self, pose: Pose, pairs: Sequence[GeomPair], origin: Array, in_order: bool
    ) -> None:
        model, graph = pose.model, pose.model.graph
        self._model, self._graph, self._pairs = model, graph, pairs
        self._reaches = [reach(model, p, "margin") + reach(model, p, "gap") for p in pairs]
        self._used = sorted({geom for pair in pairs for geom in pair.geoms})
        self._geoms = Table(graph, {geom: _placed(pose, geom, origin) for geom in self._used})
        self.contacts = contact_list(model, pairs, range(len(pairs)))
        by_shapes: dict[tuple[int, int] | None, list[int]] = collections.defaultdict(list)
        for number, pair in enumerate(pairs):
            shapes = shapes_of(model.mj, pair.geoms)
            is_own = (shapes in COLLIDERS or shapes[0] == HFIELD) and not in_order
            by_shapes[shapes if is_own else None].append(number)
        near = [PackedList(graph, (float(n[0]), False), len(n)) for n in by_shapes.values()]
        kinds, clearances = (
            membership(graph, by_shapes.values()),
            Clearances(pose, pairs, self._geoms),
        )

        def sort(number: Index, lanes: Mask, within: Scalar) -> None:
            kind, lanes = kinds[number], clearances.may_touch(number, lanes, within)
            for place, stack in enumerate(near):
                stack.push(lanes & equal(kind, place), lambda: (spread(number), True))

        # The culls bound how far apart two geoms are, and not how deep they are in each other.
        for_near_pairs(pose, pairs, [maximum(0.0, r) for r in self._reaches], origin, sort)
        for (alike, numbers), stack in zip(by_shapes.items(), near, strict=True):
            self._collide(alike, numbers, stack)

    def _collide(
        self, shapes: tuple[int, int] | None, numbers: list[int], near: PackedList[_Near]
    ) -> None:
        """Runs the collider of `shapes` on each near pair; MuJoCo's if they are `None`."""
        model, graph, pairs = self._model, self._graph, self._pairs
        listed = Table(graph, {n: (pairs[n].geoms, self._reaches[n]) for n in numbers})
        radii = Table(graph, {geom: bounding_radius(model, geom) for geom in self._used})
        terrain = None
        if shapes and shapes[0] == HFIELD:
            terrain = Terrain(model, [pairs[number].geoms for number in numbers])

        def collide(entry: _Near) -> None:
            (number, is_near), (both, within) = entry, listed[entry[0]]
            geoms = self._geoms[both[0]], self._geoms[both[1]]

            def keep(contact: Contact) -> None:
                self.contacts.push(
                    is_near & contact.exists & (contact.distance < within),
                    lambda: Found(
                        number,
                        True,
                        contact.distance,
                        contact.point,
                        contact.normal,
                        contact.tangent(),
                    ),
                )

            if shapes in COLLIDERS:
                for contact in COLLIDERS[shapes](*geoms):
                    keep(contact)
                return
            if terrain:
                asks = terrain.collide(is_near, both, geoms, within, keep)
            else:
                asks = is_near & negate(self._are_apart(number, geoms, maximum(0.0, within)))
            bounds = [radii[geom] for geom in both]
            for_mujoco_contacts(graph, asks, both, geoms, bounds, within, model.terrain, keep)

        near.for_each(collide)

    def _are_apart(self, number: Scalar, geoms: tuple[Geom, Geom], within: Scalar) -> Mask:
        model, pairs = self._model, self._pairs
        listed = [(p.geoms, float(is_worth_trying(shapes_of(model.mj, p.geoms)))) for p in pairs]
        hulls = Table(self._graph, {geom: hull(model, geom) for geom in self._used})
        (first, second), tries = Table(self._graph, listed)[number]
        return when(
            tries > 0.5, lambda: are_apart((hulls[first], hulls[second]), geoms, within), False
        )


def _placed(pose: Pose, geom: int, origin: Array) -> Geom:
    frame = pose.fixture("geom", geom)
    # A plane's size is for drawing, and may be large enough to pass for a state that has blown up.
    size = zeros(3) if pose.model.mj.geom_type[geom] == PLANE else collider_size(pose.model, geom)
    return Geom(pose.position(frame, origin), frame.rotation, size)
