"""The fields of the data that a kernel can return, each read off a forward pass."""

from collections.abc import Callable

from mjxshift.physics.fused.algebra import Array, Factorisation, array, zeros
from mjxshift.physics.fused.readout import cameras
from mjxshift.physics.fused.readout.bodies import Bodies, subtree_centres
from mjxshift.physics.fused.readout.sensors import sensor_data
from mjxshift.physics.fused.smooth.kinematics import FREE, Fixture, Pose

Field = Callable[[Bodies], Array]


def _frames(pose: Pose, kind: str) -> list[Fixture]:
    if kind == "body":
        return pose.bodies
    if kind == "inertial":
        return [pose.inertial(body) for body in range(len(pose.bodies))]
    return [pose.fixture(kind, index) for index in range(getattr(pose.model.mj, f"n{kind}"))]


def _positions(kind: str) -> Field:
    return lambda b: array(*map(b.pose.position, _frames(b.pose, kind)))


def _rotations(kind: str) -> Field:
    return lambda b: array(*(frame.rotation for frame in _frames(b.pose, kind)))


def _joint_anchors(bodies: Bodies) -> Array:
    pose, mj = bodies.pose, bodies.model.mj
    frames = [
        pose.bodies[mj.jnt_bodyid[joint]] if mj.jnt_type[joint] == FREE else frame.moved(anchor)
        for joint, (frame, anchor) in enumerate(
            zip(pose.joints, bodies.model["jnt_pos"], strict=True)
        )
    ]
    return array(*map(pose.position, frames))


def _joint_axes(bodies: Bodies) -> Array:
    joints = zip(
        bodies.model.mj.jnt_type, bodies.pose.joints, bodies.model["jnt_axis"], strict=True
    )
    return array(*(axis if kind == FREE else f.rotation @ axis for kind, f, axis in joints))


def _constraint_force(bodies: Bodies) -> Array:
    force, forces = zeros(bodies.model.mj.nv), bodies.result.solution.forces
    for stack in bodies.result.rows:
        force = stack.fold(lambda row, total: total + forces(row) @ row.basis, force)
    return force


DERIVED: dict[str, Field] = {
    "xpos": _positions("body"),
    "xmat": _rotations("body"),
    "xquat": lambda b: b.quaternions,
    "xipos": _positions("inertial"),
    "ximat": _rotations("inertial"),
    "xanchor": _joint_anchors,
    "xaxis": _joint_axes,
    "geom_xpos": _positions("geom"),
    "geom_xmat": _rotations("geom"),
    "site_xpos": _positions("site"),
    "site_xmat": _rotations("site"),
    "cam_xpos": lambda b: cameras.positions(b.pose, "cam"),
    "cam_xmat": lambda b: cameras.camera_rotations(b.pose),
    "light_xpos": lambda b: cameras.positions(b.pose, "light"),
    "light_xdir": lambda b: cameras.light_directions(b.pose),
    "subtree_com": lambda b: subtree_centres(b.pose),
    "subtree_linvel": lambda b: b.subtree_linvel,
    "subtree_angmom": lambda b: b.subtree_angmom,
    "cinert": lambda b: b.cinert,
    "cdof": lambda b: b.cdof,
    "cvel": lambda b: b.cvel,
    "cfrc_ext": lambda b: b.cfrc_ext,
    "ten_length": lambda b: array(*(line.length for line in b.result.tendons)),
    "ten_velocity": lambda b: array(*(line.jacobian @ b.result.qvel for line in b.result.tendons)),
    "actuator_length": lambda b: b.result.actuation.lengths,
    "actuator_velocity": lambda b: array(
        *(line.jacobian @ b.result.qvel for line in b.result.actuation.lines)
    ),
    "actuator_force": lambda b: b.result.actuation.efforts,
    "act_dot": lambda b: b.result.actuation.act_dot,
    "qfrc_actuator": lambda b: b.result.actuation.force,
    "qfrc_bias": lambda b: b.result.qfrc_bias,
    "qfrc_passive": lambda b: b.result.passive.total,
    "qfrc_fluid": lambda b: b.result.passive.fluid,
    "qfrc_gravcomp": lambda b: b.result.passive.gravcomp,
    "qfrc_smooth": lambda b: b.result.smooth.force,
    "qfrc_constraint": _constraint_force,
    "qacc_smooth": lambda b: Factorisation(b.result.smooth.matrix).solve(b.result.smooth.force),
    "qacc": lambda b: b.result.qacc,
    "sensordata": sensor_data,
}
