"""A planar biped that gets up and stands, or moves forward at a given speed."""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar

import jax

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.dmc.rewards import bell, ramp
from mjxshift.tasks.lookup import body_position, body_rotation, sensor_reading

TORSO_HEIGHT = 1.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walker(ControlTask):
    """`move_speed` is in m/s; with 0 the speed does not count."""

    frame_skip: int = 10
    move_speed: float = 0.0

    domain: ClassVar = "walker"

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {
            "orientations": scene.data.xmat[1:, 0, ::2].ravel(),
            "height": body_position(scene, "torso")[2],
            "velocity": scene.data.qvel,
        }

    def reward(self, scene: Scene) -> jax.Array:
        height = body_position(scene, "torso")[2]
        tall = bell(height, TORSO_HEIGHT, math.inf, margin=TORSO_HEIGHT / 2)
        standing = (3 * tall + (1 + body_rotation(scene, "torso")[2, 2]) / 2) / 4
        if not self.move_speed:
            return standing
        speed = sensor_reading(scene, "torso_subtreelinvel")[0]
        return standing * (1 + 5 * ramp(speed, 0, self.move_speed)) / 6
