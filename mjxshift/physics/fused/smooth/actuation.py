"""Motors and servos, on joints and tendons."""

from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, zeros
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, clip, select
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rotations import axis_and_angle, unit_quaternion
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE, Pose
from mjxshift.physics.fused.smooth.lines import Drag, Line, joint_line

_TENDON = int(mujoco.mjtTrn.mjTRN_TENDON)


class Actuation(NamedTuple):
    """`efforts` is `actuator_force`, shaped (nu,), and `force` is `qfrc_actuator`."""

    lines: list[Line]
    efforts: Array
    force: Array
    drags: list[Drag]


def transmissions(pose: Pose, tendons: list[Line]) -> list[Line]:
    mj, lines = pose.model.mj, []
    for actuator, gear in enumerate(pose.model["actuator_gear"]):
        target = mj.actuator_trnid[actuator, 0]
        if mj.actuator_trntype[actuator] == _TENDON:
            lines.append(tendons[target].scaled(gear[0]))
        elif mj.jnt_type[target] in (BALL, FREE):
            lines.append(_spatial_transmission(pose, target, gear))
        else:
            lines.append(joint_line(pose, target).scaled(gear[0]))
    return lines


def _spatial_transmission(pose: Pose, joint: int, gear: Array) -> Line:
    mj = pose.model.mj
    address, dof, jacobian = mj.jnt_qposadr[joint], mj.jnt_dofadr[joint], zeros(mj.nv)
    if mj.jnt_type[joint] == FREE:
        jacobian[dof : dof + 6] = gear
        return Line(0.0, jacobian)
    jacobian[dof : dof + 3] = gear[:3]
    axis, angle = axis_and_angle(unit_quaternion(pose.qpos[address : address + 4]))
    return Line((axis @ gear[:3]) * angle, jacobian)


def actuation(model: Model, lines: list[Line], qvel: Array, ctrl: Array) -> Actuation:
    mj = model.mj
    efforts, force, drags = zeros(mj.nu), zeros(mj.nv), []
    if not model.enabled("ACTUATION"):
        return Actuation(lines, efforts, force, [])
    for actuator, line in enumerate(lines):
        efforts[actuator], slope = _effort(model, actuator, line, qvel, ctrl[actuator])
        force += line.jacobian * efforts[actuator]
        drags.append(Drag(line.jacobian, -slope))
    for joint in np.flatnonzero(mj.jnt_actfrclimited):
        dof = mj.jnt_dofadr[joint]
        force[dof], free = _limited(force[dof], model["jnt_actfrcrange"][joint])
        direct = (mj.actuator_trntype != _TENDON) & (mj.actuator_trnid[:, 0] == joint)
        for actuator in np.flatnonzero(direct).tolist():
            jacobian, coefficient = drags[actuator]
            drags[actuator] = Drag(jacobian, select(free, coefficient, 0.0))
    return Actuation(lines, efforts, force, drags)


def _effort(
    model: Model, actuator: int, line: Line, qvel: Array, command: Scalar
) -> tuple[Scalar, Scalar]:
    """Returns an actuator's force, and its derivative by the actuator's velocity."""
    mj = model.mj
    if mj.actuator_ctrllimited[actuator] and model.enabled("CLAMPCTRL"):
        command = clip(command, *model["actuator_ctrlrange"][actuator])
    gain_terms = 3 if mj.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_AFFINE) else 1
    bias_terms = 3 if mj.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE) else 0
    terms = zeros(3)
    terms[:gain_terms] += model["actuator_gainprm"][actuator, :gain_terms] * command
    terms[:bias_terms] += model["actuator_biasprm"][actuator, :bias_terms]
    effort = terms @ array(1.0, line.length, line.jacobian @ qvel)
    if not mj.actuator_forcelimited[actuator]:
        return effort, terms[2]
    effort, free = _limited(effort, model["actuator_forcerange"][actuator])
    return effort, select(free, terms[2], 0.0)


def _limited(force: Scalar, limits: Array) -> tuple[Scalar, Mask]:
    """Returns the clipped force, and the lanes in which it is not saturated."""
    return clip(force, *limits), (force > limits[0]) & (force < limits[1])
