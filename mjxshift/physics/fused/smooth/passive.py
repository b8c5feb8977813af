"""Springs, dampers, gravity compensation and fluid forces."""

from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, unit_vector, zeros
from mjxshift.physics.fused.codegen.tracer import clip
from mjxshift.physics.fused.rotations import axis_and_angle, conjugate, product, unit_quaternion
from mjxshift.physics.fused.smooth.fluid import fluid_force
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE, Pose
from mjxshift.physics.fused.smooth.lines import Drag, Line
from mjxshift.physics.fused.smooth.motion import Motions, gravity, wrench_force
from mjxshift.physics.fused.smooth.rotors import of_dofs, of_tendons


class Passive(NamedTuple):
    """(nv,) joint forces, and how `total` depends on the velocity."""

    total: Array
    fluid: Array
    gravcomp: Array
    drags: list[Drag]


def passive_forces(pose: Pose, tendons: list[Line], qvel: Array, motions: Motions) -> Passive:
    model, nv = pose.model, pose.model.mj.nv
    if not model.enabled("SPRING") and not model.enabled("DAMPER"):
        return Passive(zeros(nv), zeros(nv), zeros(nv), [])
    force, dampers = zeros(nv), []
    if model.enabled("SPRING"):
        force -= model["jnt_stiffness"][model.mj.dof_jntid] * _joint_stretch(pose)
        for tendon, (length, jacobian) in enumerate(tendons):
            stretch = length - clip(length, *model["tendon_lengthspring"][tendon])
            force -= jacobian * (stretch * model["tendon_stiffness"][tendon])
    if model.enabled("DAMPER"):
        dampers += [Drag(unit_vector(nv, i), b) for i, b in enumerate(of_dofs(model, "damping"))]
        dampers += map(Drag, (line.jacobian for line in tendons), of_tendons(model, "damping"))
    for jacobian, coefficient in dampers:
        force -= jacobian * ((jacobian @ qvel) * coefficient)
    lifts = np.outer(model["body_mass"] * model["body_gravcomp"], -gravity(model))
    gravcomp = wrench_force(pose, np.hstack([lifts, zeros(model.mj.nbody, 3)]))
    fluid, fluid_drags = fluid_force(pose, motions)
    unpowered = np.where(model.mj.jnt_actgravcomp[model.mj.dof_jntid], 0.0, gravcomp)
    return Passive(force + fluid + unpowered, fluid, gravcomp, dampers + fluid_drags)


def _joint_stretch(pose: Pose) -> Array:
    mj, rest, stretch = pose.model.mj, pose.model["qpos_spring"], []
    for kind, address in zip(mj.jnt_type, mj.jnt_qposadr, strict=True):
        straight = {FREE: 3, BALL: 0}.get(kind, 1)
        stretch += list((pose.qpos - rest)[address : address + straight])
        if kind in (FREE, BALL):
            part = slice(address + straight, address + straight + 4)
            turn = unit_quaternion(product(conjugate(rest[part]), pose.qpos[part]))
            axis, angle = axis_and_angle(turn)
            stretch += list(axis * angle)
    return np.array(stretch, object)
