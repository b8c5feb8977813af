"""The contacts of any model: pairs are rows of tables, and each lane keeps its own lists.

Near pairs go on a list for each collider, and their contacts on a list for each group of rows. A
list is as long as its fullest lane needs, however unlike the lanes are.
"""

import collections
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, unit_vector, zeros
from mjxshift.physics.fused.codegen.memory import Index, Table, spread
from mjxshift.physics.fused.codegen.runtime_list import PackedList
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, equal, negate, select, when
from mjxshift.physics.fused.constraints.broad_phase import for_near_pairs
from mjxshift.physics.fused.constraints.clearances import Clearances
from mjxshift.physics.fused.constraints.collision import COLLIDERS, bounding_radius, shapes_of
from mjxshift.physics.fused.constraints.contacts import ContactGroup, Pair, Touch
from mjxshift.physics.fused.constraints.narrow_phase import for_mujoco_contacts
from mjxshift.physics.fused.constraints.separation import are_apart, hull, is_worth_trying
from mjxshift.physics.fused.constraints.shapes import Contact, Geom
from mjxshift.physics.fused.constraints.surfaces import (
    GeomPair,
    in_contact_order,
    material,
    mixed,
    reach,
)
from mjxshift.physics.fused.constraints.terrain.collider import HFIELD, Terrain
from mjxshift.physics.fused.smooth.kinematics import WORLD, Pose

MAX_CONTACTS = 500
"""The room in each lane. A step that has more contacts counts as unconverged."""

_MOST_LIMB_PAIRS = 4


class _Found(NamedTuple):
    """A contact of the pair with this `number`. In its lane, `rank` contacts come before it."""

    number: Scalar
    exists: Mask
    distance: Scalar
    point: Array
    normal: Array
    tangent: Array
    rank: Scalar = -1.0


def _nothing(number: int) -> _Found:
    return _Found(float(number), False, 0.0, zeros(3), unit_vector(3, 2), unit_vector(3, 0))


class TabledContacts:
    """`groups` holds the rows, and `overflowed` the lanes that had no room for all contacts.

    `ranks` has for each group the column that numbers a lane's contacts across all groups.

    Args:
        in_order: whether the contacts of a group must come in MuJoCo's order. MuJoCo then finds all.
    """

    def __init__(
        self, pose: Pose, pairs: Sequence[GeomPair], motion: tuple[Array, Array], in_order: bool
    ) -> None:
        pairs = in_contact_order(pose.model, pairs) if in_order else pairs
        self._pose, self._pairs, model = pose, pairs, pose.model
        self._graph, mj = model.graph, model.mj
        # Positions are measured from the root of the largest tree.
        self._origin = pose.links[
            mj.tree_dofadr[mj.tree_dofnum.argmax()] + mj.tree_dofnum.max() - 1
        ].origin
        self._margins = [reach(model, pair, "margin") for pair in pairs]
        self._reaches = [
            m + reach(model, p, "gap") for m, p in zip(self._margins, pairs, strict=True)
        ]
        self._most = np.array([mujoco.mj_maxContact(mj, *pair.geoms, -1) for pair in pairs])
        found = PackedList(self._graph, _nothing(0), min(MAX_CONTACTS, self._most.sum()))
        self._collide(found, in_order)
        self.overflowed: Mask = found.count > found.capacity + 0.5
        self.groups = self._grouped(found, motion)

    def _collide(self, found: PackedList[_Found], in_order: bool) -> None:
        by_collider = collections.defaultdict(list)
        for number, pair in enumerate(self._pairs):
            types = shapes_of(self._pose.model.mj, pair.geoms)
            is_own = (types in COLLIDERS or types[0] == HFIELD) and not in_order
            by_collider[types if is_own else None].append(number)
        near = [PackedList(self._graph, (float(n[0]), False), len(n)) for n in by_collider.values()]
        colliders = self._membership(list(by_collider.values()))

        used = {geom for pair in self._pairs for geom in pair.geoms}
        geoms = Table(self._graph, {geom: self._geom(geom) for geom in sorted(used)})
        clearances = Clearances(self._pose.model, self._pairs, geoms)

        def sort(number: Index, lanes: Mask, within: Scalar) -> None:
            collider, lanes = colliders[number], clearances.may_touch(number, lanes, within)
            for position, stack in enumerate(near):
                stack.push(lanes & equal(collider, position), lambda: (spread(number), True))

        for_near_pairs(self._pose, self._pairs, self._reaches, self._origin, sort)
        for (shapes, numbers), stack in zip(by_collider.items(), near, strict=True):
            listed = Table(
                self._graph, {n: (self._pairs[n].geoms, self._reaches[n]) for n in numbers}
            )
            terrain = None
            if shapes and shapes[0] == HFIELD:
                terrain = Terrain(self._pose.model, [self._pairs[n].geoms for n in numbers])
            stack.for_each(partial(self._collide_pair, shapes, terrain, listed, geoms, found))

    def _collide_pair(
        self,
        shapes: tuple[int, int] | None,
        terrain: Terrain | None,
        listed: Table,
        geoms: Table[Geom],
        found: PackedList[_Found],
        entry: tuple[Scalar, Mask],
    ) -> None:
        number, is_near = entry
        both, within = listed[number]

        def keep(contact: Contact) -> None:
            found.push(
                is_near & contact.exists & (contact.distance < within),
                lambda: _Found(
                    number, True, contact.distance, contact.point, contact.normal, contact.tangent()
                ),
            )

        first, second = geoms[both[0]], geoms[both[1]]
        if shapes is None or terrain:
            if terrain:
                is_near = terrain.collide(is_near, both, (first, second), within, keep)
            else:
                is_near &= negate(self._are_apart(number, (first, second), within))
            used = {geom for pair in self._pairs for geom in pair.geoms}
            table = Table(self._graph, {g: bounding_radius(self._pose.model, g) for g in used})
            radii = [table[geom] for geom in both]
            for_mujoco_contacts(self._graph, is_near, both, (first, second), radii, within, keep)
        else:
            for contact in COLLIDERS[shapes](first, second):
                keep(contact)

    def _are_apart(self, number: Scalar, geoms: tuple[Geom, Geom], within: Scalar) -> Mask:
        model = self._pose.model
        worth = [is_worth_trying(shapes_of(model.mj, pair.geoms)) for pair in self._pairs]
        if not any(worth):
            return False
        used = {geom for pair in self._pairs for geom in pair.geoms}
        hulls = Table(self._graph, {geom: hull(model, geom) for geom in sorted(used)})
        listed = Table(
            self._graph, [(p.geoms, float(w)) for p, w in zip(self._pairs, worth, strict=True)]
        )
        (first, second), tries = listed[number]
        return when(
            tries > 0.5, lambda: are_apart((hulls[first], hulls[second]), geoms, within), False
        )

    def _grouped(
        self, found: PackedList[_Found], motion: tuple[Array, Array]
    ) -> list[ContactGroup]:
        pose, by_form = self._pose, collections.defaultdict(list)
        for number, (pair, limbs) in enumerate(
            zip(self._pairs, _limbs(pose, self._pairs), strict=True)
        ):
            by_form[limbs, pair.condim, pair.power].append(number)
        forms = self._membership(list(by_form.values()))
        stacks = [
            PackedList(self._graph, _nothing(n[0]), min(MAX_CONTACTS, self._most[n].sum()))
            for n in by_form.values()
        ]

        def sort(entry: _Found, rank: Scalar) -> Scalar:
            form = forms[entry.number]
            for position, stack in enumerate(stacks):
                stack.push(entry.exists & equal(form, position), lambda: entry._replace(rank=rank))
            return rank + 1.0

        found.fold(sort, 0.0)
        self.ranks = [stack.layout.rank for stack in stacks]
        return [
            ContactGroup(
                pose,
                [self._pairs[n] for n in numbers],
                stack,
                partial(self._touch, numbers),
                motion,
            )
            for numbers, stack in zip(by_form.values(), stacks, strict=True)
        ]

    def _touch(self, numbers: list[int], found: _Found) -> Touch:
        model, pairs = self._pose.model, self._pairs
        bodies = {n: tuple(model.mj.geom_bodyid[list(pairs[n].geoms)].tolist()) for n in numbers}
        entries = {
            n: (pairs[n].geoms, bodies[n], pairs[n].ruling, self._margins[n]) for n in numbers
        }
        geoms, both, ruling, margin = Table(self._graph, entries)[found.number]
        materials, inverse_weight = [], 0.0
        for side in range(2):
            rulers = {pairs[number].ruling[side] for number in numbers}
            materials.append(
                Table(self._graph, {r: material(model, r) for r in rulers})[ruling[side]]
            )
            weights = {b[side]: model["body_invweight0"][b[side], 0] for b in bodies.values()}
            inverse_weight += Table(self._graph, weights)[both[side]]
        pair = Pair(
            array(*geoms) * 1.0,
            array(*both) * 1.0,
            self._origin,
            mixed(*materials),
            margin,
            inverse_weight,
        )
        violation = select(found.exists, found.distance - margin, 0.0)
        place = (found.point, found.normal, found.tangent)
        return Touch(pair, found.exists, violation, *place, found.number)

    def _geom(self, geom: int) -> Geom:
        frame, size = self._pose.fixture("geom", geom), self._pose.model["geom_size"][geom]
        return Geom(self._pose.position(frame, self._origin), frame.rotation, size)

    def _membership(self, lists: list[list[int]]) -> Table[Scalar]:
        """Returns, for each pair, which of `lists` has it."""
        positions = {number: float(p) for p, numbers in enumerate(lists) for number in numbers}
        return Table(self._graph, positions)


def _limbs(pose: Pose, pairs: Sequence[GeomPair]) -> list[tuple[int, ...] | None]:
    """Returns the one or two limbs, from a root to a tip, along which each pair's rows lie.

    Each answer gets code of its own, so if many pairs of limbs can touch, all of those get `None`.
    """
    mj = pose.model.mj
    chains = {link: set(pose.chain(link)) for link in range(WORLD, mj.nv)}
    tips = sorted(set(range(mj.nv)) - {link.parent for link in pose.links})

    def tips_over(*parts: set[int]) -> tuple[int, ...]:
        return tuple(sorted({next(t for t in tips if part <= chains[t]) for part in parts if part}))

    found = []
    for pair in pairs:
        first, second = (chains[pose.bodies[mj.geom_bodyid[geom]].link] for geom in pair.geoms)
        found.append(tips_over(first - second, second - first))
    is_crowded = len({limbs for limbs in found if len(limbs) > 1}) > _MOST_LIMB_PAIRS
    return [None if is_crowded and len(limbs) > 1 else limbs for limbs in found]
