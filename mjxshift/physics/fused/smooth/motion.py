"""Velocities and accelerations of the links, and the recursive Newton-Euler forces behind them."""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import (
    TINY,
    Array,
    array,
    cross,
    direction,
    norm,
    unit_vector,
    zeros,
)
from mjxshift.physics.fused.codegen.tracer import Scalar, is_zero, maximum, select
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.inertia import Inertia
from mjxshift.physics.fused.smooth.kinematics import WORLD, Pose
from mjxshift.physics.fused.smooth.lines import Line
from mjxshift.physics.fused.smooth.rotors import of_tendons
from mjxshift.physics.fused.smooth.tendons import Span, spans


class Motion(NamedTuple):
    """The motion of a point of a link. As an accelerometer does, `acceleration` feels gravity."""

    spin: Array
    velocity: Array
    spin_rate: Array
    acceleration: Array

    def at(self, arm: Array) -> "Motion":
        """Returns the motion of the point that `arm` leads to."""
        return self._replace(
            velocity=self.velocity + cross(self.spin, arm),
            acceleration=self.acceleration + self._carried(arm),
        )

    def wrench(self, inertia: Inertia) -> tuple[Array, Array]:
        """Returns the force and the torque that give `inertia` this motion."""
        mass, moment, tensor = inertia
        torque = tensor @ self.spin_rate + cross(self.spin, tensor @ self.spin)
        force = self.acceleration * mass + self._carried(moment)
        return force, torque + cross(moment, self.acceleration)

    def _carried(self, arm: Array) -> Array:
        return cross(self.spin_rate, arm) + cross(self.spin, cross(self.spin, arm))


Motions = dict[int, Motion]


def gravity(model: Model) -> Array:
    return model["opt.gravity"] if model.enabled("GRAVITY") else zeros(3)


def link_motions(pose: Pose, qvel: Array, qacc: Array) -> Motions:
    motions = {WORLD: Motion(zeros(3), zeros(3), zeros(3), -gravity(pose.model))}
    for dof, link in enumerate(pose.links):
        spin, velocity, spin_rate, acceleration = motions[link.parent].at(link.arm)
        rate, change = link.axis * qvel[dof], link.axis * qacc[dof]
        swept = cross(motions[link.base].spin, rate)
        if link.turns:
            spin, spin_rate = spin + rate, spin_rate + swept + change
        else:
            velocity, acceleration = velocity + rate, acceleration + swept * 2.0 + change
        motions[dof] = Motion(spin, velocity, spin_rate, acceleration)
    return motions


def bias_force(
    pose: Pose, inertias: list[Inertia], tendons: list[Line], coasting: Motions
) -> Array:
    """Returns `qfrc_bias`, shaped (nv,), from the motions in which no joint accelerates."""
    wrenches = array(*(coasting[dof].wrench(inertia) for dof, inertia in enumerate(inertias)))
    force = pose.joint_force(wrenches[:, 0], wrenches[:, 1])
    for tendon, armature in enumerate(of_tendons(pose.model, "armature")):
        if not is_zero(armature):
            rate = sum(_lengthening(pose, span, coasting) for span in spans(pose, tendon))
            force += tendons[tendon].jacobian * (armature * rate)
    return force


def _lengthening(pose: Pose, span: Span, motions: Motions) -> Scalar:
    """Returns the second derivative of a span's length. MuJoCo allows no wrapping here."""
    start, end = (motions[site.link].at(site.arm) for site in (span.start, span.end))
    between, velocity = pose.between(span.start, span.end), end.velocity - start.velocity
    length, heading = norm(between), direction(between, unit_vector(3, 0))
    sideways = velocity - heading * (heading @ velocity)
    swing = select(length * length > TINY, sideways @ sideways / maximum(TINY, length), 0.0)
    return (heading @ (end.acceleration - start.acceleration) + swing) * span.share


def wrench_force(pose: Pose, wrenches: Array) -> Array:
    """Maps (nbody, 6) wrenches as in `xfrc_applied`: a force at the centre of mass, a torque."""
    forces, torques = zeros(2, len(pose.links), 3)
    for body, wrench in enumerate(wrenches):
        frame = pose.inertial(body)
        if frame.link != WORLD:
            forces[frame.link] += wrench[:3]
            torques[frame.link] += wrench[3:] + cross(frame.arm, wrench[:3])
    return pose.joint_force(forces, torques)
