"""From pairs of geoms to constraint rows, with pyramidal friction.

Pairs are handled in groups, so that the program's length hardly grows with their number. Within a
group, the pairs that some lane has near go on a stack for each collider, and the contacts that
some lane has go on another, from which the rows are made.
"""

import collections
from functools import partial
from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, array, cross, support, zeros
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Scalar, select
from mjxshift.physics.fused.constraints.collision import COLLIDERS, near
from mjxshift.physics.fused.constraints.impedance import softness
from mjxshift.physics.fused.constraints.rows import Barrier, Row
from mjxshift.physics.fused.constraints.shapes import Contact, Geom
from mjxshift.physics.fused.constraints.surfaces import Surface, mixed_surface, touching_pairs
from mjxshift.physics.fused.smooth.kinematics import WORLD, Pose


class Pair(NamedTuple):
    """`bodies` holds the two bodies' numbers. Positions are measured from `origin`."""

    bodies: Array
    origin: Array
    surface: Surface


class _NearPair(NamedTuple):
    pair: Pair
    first: Geom
    second: Geom


class Touch(NamedTuple):
    """A contact. `violation` is its distance less the margin; zero in lanes that do not have it."""

    pair: Pair
    violation: Scalar
    point: Array
    normal: Array
    tangent: Array


class ContactRow(NamedTuple):
    """`wrenches` holds a unit force and torque on the second body for each row of the basis."""

    touch: Touch
    wrenches: Array
    row: Barrier


class ContactGroup:
    """The contacts of pairs of geoms whose rows have one form."""

    def __init__(self, pose: Pose, pairs: list[tuple[int, int]], qvel: Array, guess: Array) -> None:
        self._pose, self._bodies = pose, pose.model.mj.geom_bodyid[np.array(pairs)]
        touches: RuntimeList[Touch] = RuntimeList(pose.model.graph)
        by_shapes = collections.defaultdict(list)
        for pair in pairs:
            by_shapes[tuple(pose.model.mj.geom_type[list(pair)].tolist())].append(pair)
        for types, alike in by_shapes.items():
            self._near_pairs(types, alike).for_each(partial(_collide, types, touches))
        self.contacts = touches.map(partial(self._contact_row, qvel, guess))
        self.rows: RuntimeList[Row] = self.contacts.map(lambda contact: contact.row)

    def share(self, pair: Pair, bodies: range) -> Scalar:
        """Returns 1 if `bodies` has only the pair's second body, -1 if only its first, else 0."""
        inside = (self._bodies >= bodies.start) & (self._bodies < bodies.stop)
        shares = np.unique(np.diff(inside.astype(float)))
        if len(shares) == 1:
            return float(shares[0])
        middle, reach = (bodies.start + bodies.stop - 1) / 2, len(bodies) / 2
        first, second = (select(abs(body - middle) < reach, 1.0, 0.0) for body in pair.bodies)
        return second - first

    def _near_pairs(
        self, types: tuple[int, int], pairs: list[tuple[int, int]]
    ) -> RuntimeList[_NearPair]:
        pose, model = self._pose, self._pose.model
        stack: RuntimeList[_NearPair] = RuntimeList(model.graph)
        for geoms in pairs:
            frames = [pose.fixture("geom", geom) for geom in geoms]
            origin = pose.link(max(frame.link for frame in frames)).origin
            bodies = array(*map(float, model.mj.geom_bodyid[list(geoms)]))
            pair = Pair(bodies, origin, mixed_surface(model, geoms))
            first, second = (
                Geom(pose.position(frame, origin), frame.rotation, model["geom_size"][geom])
                for geom, frame in zip(geoms, frames, strict=True)
            )
            wanted = near(types, first, second, pair.surface.margin)
            stack.push(wanted, partial(_NearPair, pair, first, second))
        return stack

    def _contact_row(self, qvel: Array, guess: Array, touch: Touch) -> ContactRow:
        model, surface = self._pose.model, touch.pair.surface
        axes = [touch.normal, touch.tangent, cross(touch.normal, touch.tangent)]
        wrenches = array(*([*axis, 0, 0, 0] for axis in axes), *([0, 0, 0, *axis] for axis in axes))
        wrenches = wrenches[: surface.condim] * 1.0
        basis = self._jacobian(touch, wrenches)
        kept = [0, *(row for row in range(1, surface.condim) if support(basis[row]))]
        edges, copies = _pyramid(surface, kept)
        inverse_weight = surface.inverse_weight
        if surface.condim > 1:
            square = surface.friction[0] * surface.friction[0]
            inverse_weight *= (1.0 + square) * square * 2.0 / model["opt.impratio"]
        soft = softness(model, surface.solref, surface.solimp, inverse_weight, touch.violation)
        targets = -(edges @ (basis[kept] @ qvel)) * soft.damping + soft.push
        weights = copies * select(touch.violation < 0.0, soft.weight, 0.0)
        row = Barrier.guessed(basis[kept], edges, targets, weights, guess)
        return ContactRow(touch, wrenches[kept], row)

    def _jacobian(self, touch: Touch, wrenches: Array) -> Array:
        """Returns the joint force of each wrench on the second body together with its reaction."""
        model, jacobian = self._pose.model, zeros(len(wrenches), len(self._pose.links))
        forces, torques = wrenches[:, :3], wrenches[:, 3:]
        for dof, link in enumerate(self._pose.links):
            share = self.share(touch.pair, model.subtree(model.mj.dof_bodyid[dof]))
            if not support(array(share)):
                continue
            if link.turns:
                arm = touch.point - (link.origin - touch.pair.origin) - link.point
                jacobian[:, dof] = (forces @ cross(link.axis, arm) + torques @ link.axis) * share
            else:
                jacobian[:, dof] = (forces @ link.axis) * share
        return jacobian


def contact_groups(pose: Pose, qvel: Array, guess: Array) -> list[ContactGroup]:
    """Contacts with the ground are common, so each link gets a group, whose rows are sparse.

    Those between moving bodies are rare and many, and share one.
    """
    model, groups = pose.model, collections.defaultdict(list)
    for pair in touching_pairs(model):
        surface = mixed_surface(model, pair)
        links = [pose.bodies[body].link for body in model.mj.geom_bodyid[list(pair)]]
        grounded = max(links) if WORLD in links else None
        groups[grounded, surface.condim, *surface.solimp].append(pair)
    return [ContactGroup(pose, pairs, qvel, guess) for pairs in groups.values()]


def _collide(types: tuple[int, int], touches: RuntimeList[Touch], near: _NearPair) -> None:
    pair, first, second = near

    def touch(contact: Contact, violation: Scalar) -> Touch:
        return Touch(pair, violation, contact.point, contact.normal, contact.tangent())

    for contact in COLLIDERS[types](first, second):
        violation = select(contact.exists, contact.distance - pair.surface.margin, 0.0)
        touches.push(violation < 0.0, partial(touch, contact, violation))


def _pyramid(surface: Surface, kept: list[int]) -> tuple[Array, Array]:
    """Returns the pyramid's edges over the `kept` rows of the basis, and how often each counts."""
    axes = np.eye(len(kept)).astype(object)
    slopes = surface.friction[[0, 0, 0, 1, 2, 2]][kept]
    edges = [axes[0] + axes[i] * (slopes[i] * s) for i in range(1, len(kept)) for s in (1.0, -1.0)]
    # Along a direction that nothing can move in, both edges equal the normal: one row serves.
    level = max(1, 2 * (surface.condim - 1)) - len(edges)
    copies = [1.0] * len(edges) + [float(level)] * (level > 0)
    return array(*edges, *[axes[0]] * (level > 0)), array(*copies)
