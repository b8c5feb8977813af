"""The inertia of each link, and the mass matrix by the composite-body method."""

from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, cross, identity, snapped, symmetric, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import WORLD, Pose
from mjxshift.physics.fused.smooth.lines import Line
from mjxshift.physics.fused.smooth.rotors import armature_matrix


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
        return Inertia(self.mass, moment, symmetric(self.tensor + shift))

    def turned(self, rotation: Array) -> "Inertia":
        # What the tensor has of a multiple of the identity needs no turning.
        even = identity() * self.tensor[2, 2]
        tensor = symmetric(rotation @ snapped(self.tensor - even) @ rotation.T) + even
        return Inertia(self.mass, rotation @ snapped(self.moment), tensor)


def body_inertia(model: Model, body: int) -> Inertia:
    """Returns a body's inertia about its centre of mass, in its principal axes."""
    return Inertia(model["body_mass"][body], zeros(3), identity() * model["body_inertia"][body])


def link_inertias(pose: Pose) -> list[Inertia]:
    inertias = [Inertia(0.0, zeros(3), zeros(3, 3)) for _ in pose.links]
    link_axes = {}
    # In the link's own axes all of this is constant, so it costs nothing at run time.
    for body, frame in enumerate(map(pose.inertial, range(len(pose.bodies)))):
        if frame.link != WORLD:
            local = body_inertia(pose.model, body).turned(frame.turn).seen_from(frame.offset)
            inertias[frame.link] = inertias[frame.link].plus(local)
            link_axes[frame.link] = frame.link_axes
    for link, axes in link_axes.items():
        inertias[link] = inertias[link].turned(axes)
    return inertias


def mass_matrix(pose: Pose, inertias: list[Inertia], tendons: list[Line]) -> Array:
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
        if link.parent != WORLD:
            moved = composites[dof].seen_from(link.arm)
            composites[link.parent] = composites[link.parent].plus(moved)
    return matrix + armature_matrix(pose.model, tendons)
