"""The Fetch models, the pose that every episode starts from, and what the arm senses."""

import dataclasses
import functools
import importlib.util
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.workarounds import set_welds

COMMAND_GAIN = 0.05
"""The metres by which an action of 1 moves the gripper's target."""

DOWNWARDS = (1.0, 0.0, 1.0, 0.0)
FINGERS = ("robot0:r_gripper_finger_joint", "robot0:l_gripper_finger_joint")

_WELD = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
_TO_START = np.array([-0.498, 0.005, -0.431])
_SETTLING_STEPS = 200


@dataclasses.dataclass(frozen=True)
class Setup:
    """How a task arranges the robot.

    Attributes:
        base: the x and y of the robot's base on its rails.
        extra_height: of the gripper's start, in metres.
        object_pos: where the object is dropped before it settles; None if there is none.
    """

    xml_file: str
    base: tuple[float, float]
    extra_height: float
    object_pos: tuple[float, float, float] | None


@functools.cache
def settled(setup: Setup) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """Returns the model, and its data once the arm has moved to its start. Edit neither."""
    mj_model = _compile(setup.xml_file)
    data = mujoco.MjData(mj_model)
    data.joint("robot0:slide0").qpos, data.joint("robot0:slide1").qpos = setup.base
    if setup.object_pos is not None:
        data.joint("object0:joint").qpos[:3] = setup.object_pos
    mujoco.mj_forward(mj_model, data)
    data.mocap_pos[0] = data.site("robot0:grip").xpos + _TO_START + [0, 0, setup.extra_height]
    data.mocap_quat[0] = DOWNWARDS
    mujoco.mj_step(mj_model, data, _SETTLING_STEPS)
    return mj_model, data


def _compile(xml_file: str) -> mujoco.MjModel:
    # Importing the package would print a notice and replace some of Gymnasium's ids.
    package = importlib.util.find_spec("gymnasium_robotics")
    assert package is not None and package.origin is not None
    path = Path(package.origin).parent / "envs" / "assets" / "fetch" / xml_file
    with quiet_mujoco():
        spec = mujoco.MjSpec.from_file(str(path))
        # Shifts edit the arrays of an `mjx.Model`, which has none for a task's own numbers. The
        # cutoff of a sensor that nothing reads holds the gain without touching the physics.
        clock = mujoco.mjtSensor.mjSENS_CLOCK
        spec.add_sensor(name="command_gain", type=clock, cutoff=COMMAND_GAIN)
        mj_model = spec.compile()
    set_welds(mj_model, _WELD)
    return mj_model


def site_velocity(mj_model: mujoco.MjModel, data: Any, site: int) -> tuple[jax.Array, jax.Array]:
    """Returns the linear and angular velocity: the last computed Jacobian times today's `qvel`."""
    body = mj_model.site_bodyid[site]
    dofs = []
    while body:
        dofs += [mj_model.body_dofadr[body] + i for i in range(mj_model.body_dofnum[body])]
        body = mj_model.body_parentid[body]
    chain = np.array(dofs)
    twist = jnp.sum(data.cdof[chain] * data.qvel[chain, None], 0)
    root = mj_model.body_rootid[mj_model.site_bodyid[site]]
    lever = data.site_xpos[site] - data.subtree_com[root]
    return twist[3:] + jnp.cross(twist[:3], lever), twist[:3]


def euler_angles(rotation: jax.Array) -> jax.Array:
    """Returns the turns about x, y and z, in that order and about the moving axes."""
    cos_y = jnp.hypot(rotation[2, 2], rotation[1, 2])
    regular = cos_y > 4 * np.finfo(float).eps
    about_x = jnp.where(regular, jnp.arctan2(-rotation[1, 2], rotation[2, 2]), 0.0)
    about_z = jnp.where(
        regular,
        jnp.arctan2(-rotation[0, 1], rotation[0, 0]),
        jnp.arctan2(rotation[1, 0], rotation[1, 1]),
    )
    return jnp.stack([about_x, jnp.arctan2(rotation[0, 2], cos_y), about_z])
