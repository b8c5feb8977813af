"""Sorts the contacts that are found from tables into groups, whose rows have one form each."""

import collections
from collections.abc import Sequence
from functools import partial

import numpy as np

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.codegen.memory import Table
from mjxshift.physics.fused.codegen.runtime_list import PackedList
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, equal, select
from mjxshift.physics.fused.collision.detection import Detection, Found, contact_list, membership
from mjxshift.physics.fused.collision.surfaces import (
    GeomPair,
    in_contact_order,
    material,
    mixed,
    reach,
)
from mjxshift.physics.fused.constraints.contacts import ContactGroup, Pair, Touch
from mjxshift.physics.fused.smooth.kinematics import WORLD, Pose

_MOST_LIMB_PAIRS = 4


class TabledContacts:
    """`groups` holds the rows, and `overflowed` the lanes that had no room for all contacts.

    `ranks` has for each group the column that numbers a lane's contacts across all groups.

    Args:
        in_order: whether the contacts must come in MuJoCo's order. MuJoCo then finds them all.
    """

    def __init__(
        self, pose: Pose, pairs: Sequence[GeomPair], motion: tuple[Array, Array], in_order: bool
    ) -> None:
        pairs = in_contact_order(pose.model, pairs) if in_order else pairs
        self._pose, self._pairs, model = pose, pairs, pose.model
        self._graph = model.graph
        self._origin = _robot_origin(pose)
        self._margins = [reach(model, pair, "margin") for pair in pairs]
        found = Detection(pose, pairs, self._origin, in_order).contacts
        self.overflowed: Mask = found.count > found.capacity + 0.5
        self.groups = self._grouped(found, motion)

    def _grouped(self, found: PackedList[Found], motion: tuple[Array, Array]) -> list[ContactGroup]:
        pose, by_form = self._pose, collections.defaultdict(list)
        for number, (pair, limbs) in enumerate(
            zip(self._pairs, _limbs(pose, self._pairs), strict=True)
        ):
            by_form[limbs, pair.condim, pair.power].append(number)
        forms = membership(self._graph, by_form.values())
        stacks = [contact_list(pose.model, self._pairs, numbers) for numbers in by_form.values()]

        def sort(entry: Found, rank: Scalar) -> Scalar:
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

    def _touch(self, numbers: list[int], found: Found) -> Touch:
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


def _robot_origin(pose: Pose) -> Array:
    """Returns the root of the tree with the most joints. A loose object may fall far from it."""
    mj = pose.model.mj
    joints = np.bincount(mj.dof_treeid[mj.jnt_dofadr])
    tree = max(range(mj.ntree), key=lambda tree: (joints[tree], -mj.tree_dofnum[tree]))
    return pose.links[mj.tree_dofadr[tree] + mj.tree_dofnum[tree] - 1].origin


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
