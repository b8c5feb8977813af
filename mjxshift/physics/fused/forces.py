"""Springs, dampers, actuators and applied forces, each as a (nv,) joint force."""

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, zeros
from mjxshift.physics.fused.kinematics import Pose
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.tracer import clip, is_zero


def passive_force(model: Model, qpos: Array, qvel: Array) -> Array:
    force = zeros(model.mj.nv)
    if model.enabled("SPRING"):
        stretch = (qpos - model["qpos_spring"])[model.mj.jnt_qposadr]
        force[model.mj.jnt_dofadr] -= model["jnt_stiffness"] * stretch
    if model.enabled("DAMPER"):
        force -= model["dof_damping"] * qvel
    return force


def actuation(model: Model, qpos: Array, qvel: Array, ctrl: Array) -> tuple[Array, Array]:
    """Returns `actuator_force`, shaped (nu,), and `qfrc_actuator`."""
    mj = model.mj
    scalar_forces, force = zeros(mj.nu), zeros(mj.nv)
    if not model.enabled("ACTUATION"):
        return scalar_forces, force
    for actuator in range(mj.nu):
        joint, gear = mj.actuator_trnid[actuator, 0], model["actuator_gear"][actuator, 0]
        dof, command = mj.jnt_dofadr[joint], ctrl[actuator]
        if mj.actuator_ctrllimited[actuator] and model.enabled("CLAMPCTRL"):
            command = clip(command, *model["actuator_ctrlrange"][actuator])
        effort = model["actuator_gainprm"][actuator, 0] * command
        if mj.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE):
            offset, stiffness, damping = model["actuator_biasprm"][actuator, :3]
            effort += offset + gear * (
                stiffness * qpos[mj.jnt_qposadr[joint]] + damping * qvel[dof]
            )
        if mj.actuator_forcelimited[actuator]:
            effort = clip(effort, *model["actuator_forcerange"][actuator])
        scalar_forces[actuator] = effort
        force[dof] += gear * effort
    for joint in np.flatnonzero(mj.jnt_actfrclimited):
        dof = mj.jnt_dofadr[joint]
        force[dof] = clip(force[dof], *model["jnt_actfrcrange"][joint])
    return scalar_forces, force


def wrench_force(pose: Pose, wrenches: Array) -> Array:
    """Maps `xfrc_applied`: for each body a world force at its centre of mass, then a torque."""
    force = zeros(len(pose.links))
    for body, (frame, wrench) in enumerate(zip(pose.bodies, wrenches, strict=True)):
        if not all(map(is_zero, wrench)):
            linear, angular = pose.jacobian(frame.link, frame.arm(pose.model["body_ipos"][body]))
            force += wrench[:3] @ linear + wrench[3:] @ angular
    return force
