"""The bodies' orientations as quaternions, which only welds and readouts need."""

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.rotations import axis_quaternion, product, unit_quaternion
from mjxshift.physics.fused.smooth.kinematics import BALL, FREE, HINGE, Pose


def body_quaternions(pose: Pose) -> Array:
    """Returns `xquat`. Its signs follow from the joints, so it cannot be had from `xmat`."""
    model, mj = pose.model, pose.model.mj
    quaternions = [array(1.0, 0.0, 0.0, 0.0)]
    for body in range(1, mj.nbody):
        quaternion = product(quaternions[mj.body_parentid[body]], pose.placement(body)[1])
        for joint in model.joints_of(body):
            kind, address = mj.jnt_type[joint], mj.jnt_qposadr[joint]
            if kind == FREE:
                quaternion = unit_quaternion(pose.qpos[address + 3 : address + 7])
            elif kind == BALL:
                quaternion = product(quaternion, unit_quaternion(pose.qpos[address : address + 4]))
            elif kind == HINGE:
                angle = pose.qpos[address] - model["qpos0"][address]
                quaternion = product(quaternion, axis_quaternion(model["jnt_axis"][joint], angle))
        quaternions.append(quaternion)
    return array(*quaternions)
