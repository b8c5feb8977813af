"""A humanoid with 21 motors that gets up and stands, or moves at a given speed."""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.base import ContactFreeTask, in_frame
from mjxshift.tasks.dmc.rewards import bell, ramp, thrift
from mjxshift.tasks.lookup import body_position, body_rotation, sensor_reading

HEAD_HEIGHT = 1.4

_LIMBS = ("left_hand", "left_foot", "right_hand", "right_foot")
_SPEED_SENSOR = "torso_subtreelinvel"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Humanoid(ContactFreeTask):
    """`move_speed` is in m/s, in any horizontal direction; 0 asks for standing still."""

    frame_skip: int = 5
    move_speed: float = 0.0
    pure_state: bool = False

    domain: ClassVar = "humanoid"

    def edit(self, spec: mujoco.MjSpec) -> None:
        # No task reads the 33 other sensors, and their forces would cost a solve for each reading.
        for sensor in spec.sensors:
            if sensor.name != _SPEED_SENSOR:
                spec.delete(sensor)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        if self.pure_state:
            return super().readings(scene)
        origin, torso = body_position(scene, "torso"), body_rotation(scene, "torso")
        limbs = [in_frame(torso, body_position(scene, limb) - origin) for limb in _LIMBS]
        return {
            "joint_angles": scene.data.qpos[7:],
            "head_height": body_position(scene, "head")[2],
            "extremities": jnp.concatenate(limbs),
            "torso_vertical": torso[2],
            "com_velocity": sensor_reading(scene, _SPEED_SENSOR),
            "velocity": scene.data.qvel,
        }

    def reward(self, scene: Scene) -> jax.Array:
        tall = bell(body_position(scene, "head")[2], HEAD_HEIGHT, math.inf, margin=HEAD_HEIGHT / 4)
        upright = ramp(body_rotation(scene, "torso")[2, 2], -1, 0.9)
        velocity = sensor_reading(scene, _SPEED_SENSOR)[:2]
        if self.move_speed:
            pace = (1 + 5 * ramp(jnp.linalg.norm(velocity), 0, self.move_speed)) / 6
        else:
            pace = jnp.mean(bell(velocity, margin=2))
        return tall * upright * pace * thrift(scene.data.ctrl)
