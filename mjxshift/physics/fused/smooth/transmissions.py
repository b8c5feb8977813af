"""The line along which each actuator acts. A new kind is one entry of `TRANSMISSIONS`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import TINY, Array, norm, zeros
from mjxshift.physics.fused.codegen.tracer import Scalar, maximum, select, sqrt
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rotations import (
    axis_and_angle,
    quaternion_rotation,
    rotation_quaternion,
    unit_quaternion,
)
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE, Pose
from mjxshift.physics.fused.smooth.lines import Line, joint_line

_KIND = mujoco.mjtTrn
ON_JOINTS = (int(_KIND.mjTRN_JOINT), int(_KIND.mjTRN_JOINTINPARENT))
ON_TENDONS = (int(_KIND.mjTRN_TENDON),)


class _Drive(NamedTuple):
    """`target` and `second` are the actuator's `actuator_trnid`."""

    pose: Pose
    tendons: list[Line]
    actuator: int
    gear: Array
    target: int
    second: int


def transmissions(pose: Pose, tendons: list[Line]) -> list[Line]:
    mj, lines = pose.model.mj, []
    for actuator, gear in enumerate(pose.model["actuator_gear"]):
        drive = _Drive(pose, tendons, actuator, gear, *mj.actuator_trnid[actuator])
        lines.append(TRANSMISSIONS[mj.actuator_trntype[actuator]](drive))
    return lines


def actuators_on(mj: mujoco.MjModel, kinds: tuple[int, ...], target: int) -> list[int]:
    """Returns the actuators of a joint or a tendon; `kinds` is `ON_JOINTS` or `ON_TENDONS`."""
    drives = zip(mj.actuator_trntype.tolist(), mj.actuator_trnid[:, 0].tolist(), strict=True)
    return [n for n, (kind, driven) in enumerate(drives) if kind in kinds and driven == target]


def full_turn(model: Model, actuator: int) -> Scalar:
    """Returns the change of length after which a transmission is where it was; 0 if none is."""
    mj, gear = model.mj, model["actuator_gear"][actuator]
    kind, (target, reference) = mj.actuator_trntype[actuator], mj.actuator_trnid[actuator]
    if kind in ON_JOINTS and mj.jnt_type[target] == BALL:
        return norm(gear[:3]) * math.tau
    if kind == int(_KIND.mjTRN_SITE) and reference >= 0:
        return select(gear[:3] @ gear[:3] > 0.0, 0.0, norm(gear[3:]) * math.tau)
    return 0.0


def _joint(drive: _Drive, in_parent: bool = False) -> Line:
    pose, joint, gear, mj = drive.pose, drive.target, drive.gear, drive.pose.model.mj
    if mj.jnt_type[joint] not in (BALL, FREE):
        return joint_line(pose, joint).scaled(gear[0])
    slides = 3 * (mj.jnt_type[joint] == FREE)
    address, dof, jacobian = mj.jnt_qposadr[joint] + slides, mj.jnt_dofadr[joint], zeros(mj.nv)
    turn, torque = unit_quaternion(pose.qpos[address : address + 4]), gear[slides : slides + 3]
    if in_parent:
        torque = torque @ quaternion_rotation(turn)
    jacobian[dof : dof + slides + 3] = [*gear[:slides], *torque]
    if slides:
        return Line(0.0, jacobian)
    axis, angle = axis_and_angle(turn)
    return Line((axis @ torque) * angle, jacobian)


def _site(drive: _Drive) -> Line:
    """A force and a torque in the site's axes, or else against a reference site and in its axes."""
    pose, (force, torque) = drive.pose, drive.gear.reshape(2, 3)
    site = pose.fixture("site", drive.target)
    if drive.second < 0:
        length, axes, (linear, angular) = 0.0, site.rotation, pose.jacobian(site)
    else:
        reference = pose.fixture("site", drive.second)
        axes, (linear, angular) = reference.rotation, pose.relative_jacobian(reference, site)
        axis, angle = axis_and_angle(rotation_quaternion(axes.T @ site.rotation))
        length = pose.seen_from(reference, site) @ force + (axis @ torque) * angle
    return Line(length, (axes @ force) @ linear + (axes @ torque) @ angular)


def _slider_crank(drive: _Drive) -> Line:
    """How far along its z axis the slider is, with a rod from there to the crank's site."""
    pose, rod = drive.pose, drive.pose.model["actuator_cranklength"][drive.actuator]
    crank, slider = pose.fixture("site", drive.target), pose.fixture("site", drive.second)
    place = pose.seen_from(slider, crank)
    square = rod * rod - place[:2] @ place[:2]
    # A rod that cannot reach the axis counts as having no length.
    reach = sqrt(maximum(0.0, square))
    lean = select(square > 0.0, 1.0 / maximum(TINY, reach), 0.0)
    gradient = slider.rotation @ [place[0] * lean, place[1] * lean, 1.0]
    moving = pose.relative_jacobian(slider.moved(place), crank)[0]
    return Line(place[2] - reach, gradient @ moving).scaled(drive.gear[0])


TRANSMISSIONS: dict[int, Callable[[_Drive], Line]] = {
    int(_KIND.mjTRN_JOINT): _joint,
    int(_KIND.mjTRN_JOINTINPARENT): lambda drive: _joint(drive, in_parent=True),
    int(_KIND.mjTRN_TENDON): lambda drive: drive.tendons[drive.target].scaled(drive.gear[0]),
    int(_KIND.mjTRN_SITE): _site,
    int(_KIND.mjTRN_SLIDERCRANK): _slider_crank,
}
