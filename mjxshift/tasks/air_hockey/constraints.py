"""What the real robot must not do. A value above 0 is a violation, in radians, rad/s or metres."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.air_hockey import table
from mjxshift.tasks.air_hockey.robots import Robot

_USABLE_SHARE = 0.95
_HEIGHT_TOLERANCE = 0.02
_LOWEST_LINK = 0.25
_WRIST_AND_ELBOW = np.array([6, 3])


def constraint_values(robot: Robot, angles: Any, velocities: Any) -> dict[str, jax.Array]:
    """Returns them under Fancy Gym's names, from the nominal arm's kinematics.

    The joints' come for all upper limits and then for all lower ones. The end effector's are for
    the near rim, the right and the left one, and for being too low and too high.
    """
    origins = robot.chain.frames(angles).origins
    x, y, z = origins[-1]
    nearest = table.MALLET_RADIUS - table.LENGTH / 2 - table.ROBOT_BASE[0]
    side, lift = table.WIDTH / 2 - table.MALLET_RADIUS, z - robot.tip_height
    values = {
        "joint_pos_constr": _excess(angles, robot.angle_limits),
        "joint_vel_constr": _excess(velocities, robot.speed_limits),
        "ee_constr": jnp.stack(
            [nearest - x, -y - side, y - side, -lift - _HEIGHT_TOLERANCE, lift - _HEIGHT_TOLERANCE]
        ),
    }
    if robot.has_universal_joint:
        values["link_constr"] = _LOWEST_LINK - origins[_WRIST_AND_ELBOW, 2]
    return values


def _excess(values: Any, limits: np.ndarray) -> jax.Array:
    low, high = _USABLE_SHARE * limits
    return jnp.concatenate([values - high, low - values])
