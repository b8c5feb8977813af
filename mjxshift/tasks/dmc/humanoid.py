"""Humanoids with 21 and 56 motors that get up and stand, or move at a given speed."""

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
from mjxshift.tasks.lookup import body_position, body_rotation, index_of, sensor_reading

HEAD_HEIGHT = 1.4

_SPEED_SENSOR = "torso_subtreelinvel"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Humanoid(ContactFreeTask):
    """`move_speed` is in m/s, in any horizontal direction; 0 asks for standing still."""

    frame_skip: int = 5
    move_speed: float = 0.0
    pure_state: bool = False

    domain: ClassVar[str] = "humanoid"
    _trunk: ClassVar[str] = "torso"
    _spine_axis: ClassVar[int] = 2
    _limbs: ClassVar[tuple[str, ...]] = ("left_hand", "left_foot", "right_hand", "right_foot")

    def edit(self, spec: mujoco.MjSpec) -> None:
        # No task reads the 33 other sensors, and their forces would cost a solve for each reading.
        for sensor in spec.sensors:
            if sensor.name != _SPEED_SENSOR:
                spec.delete(sensor)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        if self.pure_state:
            return super().readings(scene)
        origin, torso = body_position(scene, self._trunk), body_rotation(scene, self._trunk)
        limbs = [in_frame(torso, body_position(scene, limb) - origin) for limb in self._limbs]
        return {
            "joint_angles": scene.data.qpos[7:],
            "head_height": body_position(scene, "head")[2],
            "extremities": jnp.concatenate(limbs),
            "torso_vertical": torso[2],
            "com_velocity": self._velocity(scene),
            "velocity": scene.data.qvel,
        }

    def reward(self, scene: Scene) -> jax.Array:
        tall = bell(body_position(scene, "head")[2], HEAD_HEIGHT, math.inf, margin=HEAD_HEIGHT / 4)
        upright = ramp(body_rotation(scene, self._trunk)[2, self._spine_axis], -1, 0.9)
        velocity = self._velocity(scene)[:2]
        if self.move_speed:
            pace = (1 + 5 * ramp(jnp.linalg.norm(velocity), 0, self.move_speed)) / 6
        else:
            pace = jnp.mean(bell(velocity, margin=2))
        return tall * upright * pace * thrift(scene.data.ctrl)

    def _velocity(self, scene: Scene) -> jax.Array:
        return sensor_reading(scene, _SPEED_SENSOR)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HumanoidCMU(Humanoid):
    """The skeleton of the CMU motion capture database."""

    frame_skip: int = 10

    domain = "humanoid_CMU"
    _trunk = "thorax"
    _spine_axis = 1
    _limbs = ("lhand", "lfoot", "rhand", "rfoot")

    def edit(self, spec: mujoco.MjSpec) -> None:
        """The sensors stay. They cost nothing, since the task reads none."""

    def _velocity(self, scene: Scene) -> jax.Array:
        return scene.data.subtree_linvel[index_of(scene, "body", self._trunk)]
