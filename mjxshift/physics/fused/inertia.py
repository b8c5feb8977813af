"""The inertia of each link, and the mass matrix by the composite-body method."""

from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import (
    Array,
    cross,
    identity,
    quaternion_rotation,
    snapped,
    zeros,
)
from mjxshift.physics.fused.kinematics import WORLD, Pose
from mjxshift.physics.fused.tracer import Scalar


class Inertia(NamedTuple):
    """Mass, mass times the centre of mass, and the 3x3 tensor, about a link's point."""

    mass: Scalar
    moment: Array
    tensor: Array

    def plus(self, other: "Inertia") -> "Inertia":
        return Inertia(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def seen_from(self, arm: Array) -> "Inertia":
        """Returns the same inertia about a point from which `arm` leads to the present one."""
        moment = self.moment + arm * self.mass
        outer = np.outer(self.moment, arm) + np.outer(arm, moment)
        shift = -outer
        for axis in range(3):
            shift[axis, axis] = outer[axis - 1, axis - 1] + outer[axis - 2, axis - 2]
        return Inertia(self.mass, moment, _symmetric(self.tensor + shift))


def link_inertias(pose: Pose) -> list[Inertia]:
    model = pose.model
    inertias = [Inertia(0.0, zeros(3), zeros(3, 3)) for _ in pose.links]
    for body, frame in enumerate(pose.bodies):
        if frame.link == WORLD:
            continue
        # In the body's own axes all of this is constant, so it costs nothing at run time.
        principal = quaternion_rotation(model["body_iquat"][body])
        tensor = principal @ (identity() * model["body_inertia"][body]) @ principal.T
        centre = snapped(frame.offset + model["body_ipos"][body])
        local = Inertia(model["body_mass"][body], zeros(3), tensor).seen_from(centre)
        tensor = _symmetric(frame.rotation @ snapped(local.tensor) @ frame.rotation.T)
        in_world = Inertia(local.mass, frame.rotation @ local.moment, tensor)
        inertias[frame.link] = inertias[frame.link].plus(in_world)
    return inertias


def mass_matrix(pose: Pose, inertias: list[Inertia]) -> Array:
    """Returns the lower triangle of the (nv, nv) mass matrix, armature included."""
    composites = list(inertias)
    matrix = zeros(len(inertias), len(inertias))
    for dof, link in reversed(list(enumerate(pose.links))):
        mass, moment, tensor = composites[dof]
        if link.turns:
            force, torque = cross(link.axis, moment), tensor @ link.axis
        else:
            force, torque = link.axis * mass, cross(moment, link.axis)
        for other in pose.chain(dof):
            carrier = pose.links[other]
            matrix[dof, other] = carrier.axis @ (torque if carrier.turns else force)
            torque = torque + cross(carrier.arm, force)
        matrix[dof, dof] += pose.model["dof_armature"][dof]
        if link.parent != WORLD:
            moved = composites[dof].seen_from(link.arm)
            composites[link.parent] = composites[link.parent].plus(moved)
    return matrix


def _symmetric(tensor: Array) -> Array:
    """Mirrors the lower triangle, so that the upper one is never computed."""
    return np.where(np.tri(3, dtype=bool), tensor, tensor.T)
