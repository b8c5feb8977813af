"""Masses, momenta and forces body by body, which the forward pass itself never needs."""

from functools import cached_property, partial
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, cross, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar, is_zero, maximum, select
from mjxshift.physics.fused.constraints.contacts import ContactGroup, ContactRow
from mjxshift.physics.fused.constraints.equalities import Error
from mjxshift.physics.fused.constraints.rows import Row
from mjxshift.physics.fused.forward import Forward
from mjxshift.physics.fused.smooth.inertia import Inertia, body_inertia
from mjxshift.physics.fused.smooth.kinematics import Fixture, Pose
from mjxshift.physics.fused.smooth.motion import Motion, link_motions
from mjxshift.physics.fused.smooth.orientations import body_quaternions


def subtree_sums(pose: Pose, values: Array) -> Array:
    """Returns, for each body, the sum of `values` over it and its descendants."""
    sums = values.copy()
    for body in range(len(sums) - 1, 0, -1):
        sums[pose.model.mj.body_parentid[body]] += sums[body]
    return sums


def subtree_means(pose: Pose, values: Array) -> Array:
    """Returns the mass-weighted means of (nbody, 3) `values`; a massless subtree keeps its own."""
    masses = pose.model["body_mass"]
    means, totals = subtree_sums(pose, values * masses[:, None]), subtree_sums(pose, masses)
    for body, total in enumerate(totals):
        mean = means[body] * (1.0 / maximum(mujoco.mjMINVAL, total))
        means[body] = select(total < mujoco.mjMINVAL, values[body], mean)
    return means


def subtree_centres(pose: Pose, origin: Array | float = 0.0) -> Array:
    """Returns `subtree_com`, measured from `origin`."""
    centres = [pose.position(pose.inertial(body), origin) for body in range(len(pose.bodies))]
    return subtree_means(pose, array(*centres))


class _Hub(NamedTuple):
    """The centre of mass of a kinematic tree, at `origin + centre`."""

    origin: Array
    centre: Array


class Bodies:
    """Spatial vectors have the rotation first, in world axes, about the tree's centre of mass."""

    def __init__(self, result: Forward, time: Scalar) -> None:
        self.time = time
        self.result, self.pose, self.model = result, result.pose, result.pose.model
        self.centres = [self.pose.inertial(body) for body in range(self.model.mj.nbody)]
        self._motions = link_motions(self.pose, result.qvel, result.qacc)
        self._hubs = {}
        for root in np.unique(self.model.mj.body_rootid).tolist():
            origin = self.pose.link(self.centres[root].link).origin
            self._hubs[root] = _Hub(origin, subtree_centres(self.pose, origin)[root])

    def from_hub(self, body: int, frame: Fixture) -> Array:
        """Returns the vector to `frame` from the centre of mass of the tree that `body` is in."""
        hub = self._hubs[self.model.mj.body_rootid[body]]
        return self.pose.position(frame, hub.origin) - hub.centre

    def motion(self, frame: Fixture) -> Motion:
        return self._motions[frame.link].at(frame.arm)

    @cached_property
    def quaternions(self) -> Array:
        return body_quaternions(self.pose)

    @cached_property
    def cinert(self) -> Array:
        rows = zeros(len(self.centres), 10)
        for body, frame in list(enumerate(self.centres))[1:]:
            mass, moment, tensor = self._inertia(body).seen_from(self.from_hub(body, frame))
            rows[body] = [*tensor.diagonal(), *tensor[[1, 2, 2], [0, 0, 1]], *moment, mass]
        return rows

    @cached_property
    def cdof(self) -> Array:
        rows, roots = zeros(self.model.mj.nv, 6), self.model.mj.body_rootid
        for row, link, body in zip(rows, self.pose.links, self.model.mj.dof_bodyid, strict=True):
            hub = self._hubs[roots[body]]
            to_hub = hub.centre - ((link.origin - hub.origin) + link.point)
            row[:3] = link.axis if link.turns else 0.0
            row[3:] = cross(link.axis, to_hub) if link.turns else link.axis
        return rows

    @cached_property
    def cvel(self) -> Array:
        motions = (
            self.motion(f).at(-self.from_hub(body, f)) for body, f in enumerate(self.centres)
        )
        return array(*([*motion.spin, *motion.velocity] for motion in motions))

    @cached_property
    def subtree_linvel(self) -> Array:
        return subtree_means(self.pose, array(*(self.motion(f).velocity for f in self.centres)))

    @cached_property
    def subtree_angmom(self) -> Array:
        momenta, masses = zeros(len(self.centres), 3), self.model["body_mass"]
        for root, frame in enumerate(self.centres):
            origin = self.pose.link(frame.link).origin
            centre = subtree_centres(self.pose, origin)[root]
            for body in self.model.subtree(root):
                arm = self.pose.position(self.centres[body], origin) - centre
                motion = self.motion(self.centres[body])
                momenta[root] += self._inertia(body).tensor @ motion.spin
                momenta[root] += (
                    cross(arm, motion.velocity - self.subtree_linvel[root]) * masses[body]
                )
        return momenta

    @cached_property
    def cfrc_ext(self) -> Array:
        """Applied, contact and equality forces, as `mj_rnePostConstraint` gives them."""
        wrenches = zeros(len(self.centres), 6)
        for body, applied in list(enumerate(self.result.inputs.xfrc_applied))[1:]:
            wrenches[body] = _about(self.from_hub(body, self.centres[body]), *applied.reshape(2, 3))
        for group in self.result.contacts:
            wrenches = group.contacts.fold(partial(self._with_contact, group), wrenches)
        for error, rows in self.result.equalities:
            if error.anchors:
                wrenches = rows.fold(partial(self._with_equality, error), wrenches)
        return wrenches

    @cached_property
    def cfrc_int(self) -> Array:
        """What each body's parent exerts on it."""
        needed = [
            _about(self.from_hub(body, frame), *self.motion(frame).wrench(self._inertia(body)))
            for body, frame in enumerate(self.centres)
        ]
        return subtree_sums(self.pose, array(*needed) - self.cfrc_ext)

    def _inertia(self, body: int) -> Inertia:
        frame = self.centres[body]
        return body_inertia(self.model, body).turned(frame.turn).turned(frame.link_axes)

    def _with_equality(self, error: Error, row: Row, wrenches: Array) -> Array:
        wrench, wrenches = self.result.solution.forces(row) @ error.wrenches, wrenches.copy()
        for (body, frame, _), side in zip(error.anchors, (1.0, -1.0), strict=True):
            if body:
                wrenches[body] += _about(self.from_hub(body, frame), wrench[:3], wrench[3:]) * side
        return wrenches

    def _with_contact(self, group: ContactGroup, contact: ContactRow, wrenches: Array) -> Array:
        wrench, wrenches = (
            self.result.solution.forces(contact.row) @ contact.wrenches,
            wrenches.copy(),
        )
        for body in range(1, len(wrenches)):
            share = group.share(contact.touch.pair, range(body, body + 1))
            if not is_zero(share):
                hub = self._hubs[self.model.mj.body_rootid[body]]
                arm = contact.touch.point + (contact.touch.pair.origin - hub.origin) - hub.centre
                wrenches[body] += _about(arm, wrench[:3], wrench[3:]) * share
        return wrenches


def _about(arm: Array, force: Array, torque: Array) -> Array:
    return array(*(torque + cross(arm, force)), *force)
