"""Scalar coordinates along which springs, actuators and limits act: joints and tendons."""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, unit_vector, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar
from mjxshift.physics.fused.rotations import axis_and_angle, unit_quaternion
from mjxshift.physics.fused.smooth.kinematics import Pose


class Line(NamedTuple):
    """A length, and its (nv,) derivative."""

    length: Scalar
    jacobian: Array

    def scaled(self, factor: Scalar) -> "Line":
        return Line(self.length * factor, self.jacobian * factor)

    def plus(self, other: "Line") -> "Line":
        return Line(self.length + other.length, self.jacobian + other.jacobian)


class Drag(NamedTuple):
    """A force along `jacobian` that falls by `coefficient` for each unit of velocity along it."""

    jacobian: Array
    coefficient: Scalar


def joint_line(pose: Pose, joint: int) -> Line:
    """For a hinge or a slide."""
    mj = pose.model.mj
    return Line(pose.qpos[mj.jnt_qposadr[joint]], unit_vector(mj.nv, mj.jnt_dofadr[joint]))


def ball_angle(pose: Pose, joint: int) -> Line:
    """Returns how far a ball joint has turned, about whichever axis."""
    mj = pose.model.mj
    address, dof = mj.jnt_qposadr[joint], mj.jnt_dofadr[joint]
    axis, angle = axis_and_angle(unit_quaternion(pose.qpos[address : address + 4]))
    jacobian = zeros(mj.nv)
    jacobian[dof : dof + 3] = axis
    return Line(angle, jacobian)
