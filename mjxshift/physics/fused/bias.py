"""Gravity, Coriolis and centrifugal forces, by the recursive Newton-Euler method."""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, cross, zeros
from mjxshift.physics.fused.inertia import Inertia
from mjxshift.physics.fused.kinematics import WORLD, Pose


class _Motion(NamedTuple):
    """A link's motion when no joint accelerates. `acceleration` is that of its point."""

    spin: Array
    spin_rate: Array
    acceleration: Array


def bias_force(pose: Pose, inertias: list[Inertia], qvel: Array) -> Array:
    """Returns `qfrc_bias`, shaped (nv,)."""
    model = pose.model
    gravity = model["opt.gravity"] if model.enabled("GRAVITY") else zeros(3)
    motions = {WORLD: _Motion(zeros(3), zeros(3), -gravity)}
    forces, torques = [], []
    for dof, link in enumerate(pose.links):
        spin, spin_rate, acceleration = motions[link.parent]
        acceleration = acceleration + _carried(spin, spin_rate, link.arm)
        rate = link.axis * qvel[dof]
        if link.turns:
            spin, spin_rate = spin + rate, spin_rate + cross(spin, rate)
        else:
            acceleration = acceleration + cross(spin, rate) * 2.0
        motions[dof] = _Motion(spin, spin_rate, acceleration)
        mass, moment, tensor = inertias[dof]
        forces.append(acceleration * mass + _carried(spin, spin_rate, moment))
        torques.append(
            tensor @ spin_rate + cross(spin, tensor @ spin) + cross(moment, acceleration)
        )
    bias = zeros(len(pose.links))
    for dof, link in reversed(list(enumerate(pose.links))):
        bias[dof] = link.axis @ (torques[dof] if link.turns else forces[dof])
        if link.parent != WORLD:
            forces[link.parent] += forces[dof]
            torques[link.parent] += torques[dof] + cross(link.arm, forces[dof])
    return bias


def _carried(spin: Array, spin_rate: Array, arm: Array) -> Array:
    """Returns the acceleration of the tip of `arm`, which turns with a link."""
    return cross(spin_rate, arm) + cross(spin, cross(spin, arm))
