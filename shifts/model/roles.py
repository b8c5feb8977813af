"""The parts that most robots have, found by what they do, whatever the model calls them."""

from collections.abc import Callable

import mujoco
import numpy as np

from shifts.errors import ShiftError
from shifts.model.mobility import driven_joints

FREE, SLIDE = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)
_INERTIAL = [int(mujoco.mjtSensor.mjSENS_GYRO), int(mujoco.mjtSensor.mjSENS_ACCELEROMETER)]


def floating_base(model: mujoco.MjModel) -> int:
    """Returns the body that carries the robot, on a free joint or on slides that nothing drives.

    A loose object is no base, unless the model has no actuators.
    """
    driven = np.asarray(driven_joints(model).any(0))
    trees, bases = model.body_treeid[model.jnt_bodyid], []
    for tree in range(model.ntree):
        root = int(model.jnt_bodyid[trees == tree][0])
        own = model.jnt_bodyid == root
        slides = own & (model.jnt_type == SLIDE)
        floats = FREE in model.jnt_type[own] or (slides.any() and not driven[slides].any())
        if floats and (driven[trees == tree].any() or not driven.any()):
            bases.append(root)
    if len(bases) != 1:
        names = ", ".join(model.body(body).name or str(body) for body in bases)
        found = f"several floating bases ({names})" if bases else "no floating base"
        raise ShiftError(f"This model has {found}. Name a body; `mjxshift list TASK` shows them.")
    return bases[0]


def _actuated(model: mujoco.MjModel) -> np.ndarray:
    joints = driven_joints(model).any(0) & (model.jnt_type != FREE)
    if not joints.any():
        raise ShiftError("This model has no joint that an actuator drives.")
    return np.asarray(joints)


def _inertial_sites(model: mujoco.MjModel) -> np.ndarray:
    sites = model.sensor_objid[np.isin(model.sensor_type, _INERTIAL)]
    if not sites.size:
        raise ShiftError(
            "This model has no site with a gyro or an accelerometer; give a site's name, which "
            "`mjxshift list TASK` shows."
        )
    return np.isin(np.arange(model.nsite), sites)


ROLES: dict[str, dict[str, Callable[[mujoco.MjModel], np.ndarray]]] = {
    "body": {"base": lambda model: np.arange(model.nbody) == floating_base(model)},
    "joint": {"actuated": _actuated},
    "dof": {"actuated": lambda model: _actuated(model)[model.dof_jntid]},
    "site": {"imu": _inertial_sites},
}
"""For each kind of entity, the words that `index` takes, each with the rows that it marks."""
