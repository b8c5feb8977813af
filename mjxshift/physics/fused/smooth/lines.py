"""Scalar coordinates along which springs, actuators and limits act: joints and tendons."""

import itertools
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array, direction, norm, unit_vector, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar
from mjxshift.physics.fused.rotations import axis_and_angle, unit_quaternion
from mjxshift.physics.fused.smooth.kinematics import Pose

_JOINT = int(mujoco.mjtWrap.mjWRAP_JOINT)
_SITE = int(mujoco.mjtWrap.mjWRAP_SITE)
_PULLEY = int(mujoco.mjtWrap.mjWRAP_PULLEY)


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


def tendon_lines(pose: Pose) -> list[Line]:
    return [_tendon(pose, tendon) for tendon in range(pose.model.mj.ntendon)]


def _tendon(pose: Pose, tendon: int) -> Line:
    mj, parameters = pose.model.mj, pose.model["wrap_prm"]
    path = range(mj.tendon_adr[tendon], mj.tendon_adr[tendon] + mj.tendon_num[tendon])
    total, share = Line(0.0, zeros(mj.nv)), 1.0
    if mj.wrap_type[path[0]] == _JOINT:
        for stop in path:
            total = total.plus(joint_line(pose, mj.wrap_objid[stop]).scaled(parameters[stop]))
        return total
    for start, end in itertools.pairwise(path):
        if mj.wrap_type[start] == _PULLEY:
            share = 1.0 / parameters[start]
        elif mj.wrap_type[end] == _SITE:
            total = total.plus(_span(pose, *mj.wrap_objid[[start, end]]).scaled(share))
    return total


def _span(pose: Pose, first_site: int, second_site: int) -> Line:
    start, end = pose.fixture("site", first_site), pose.fixture("site", second_site)
    origin = pose.link(end.link).origin
    between = pose.position(end, origin) - pose.position(start, origin)
    relative = pose.jacobian(end)[0] - pose.jacobian(start)[0]
    relative[:, sorted(set(pose.chain(start.link)) & set(pose.chain(end.link)))] = 0.0
    return Line(norm(between), direction(between, unit_vector(3, 0)) @ relative)
