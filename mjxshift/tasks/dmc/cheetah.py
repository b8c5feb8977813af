"""A planar runner that is paid for speed, up to 10 m/s."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.dmc.poses import random_pose
from mjxshift.tasks.dmc.rewards import ramp
from mjxshift.tasks.lookup import sensor_reading

SETTLING_STEPS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cheetah(ControlTask):
    domain: ClassVar = "cheetah"

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        if "qpos" not in start:
            limited = scene.model.jnt_limited.astype(bool)
            bent = jnp.where(limited, random_pose(scene, key), scene.data.qpos)
            scene = physics.step(scene.with_data(qpos=bent), SETTLING_STEPS).with_data(time=0)
            start = {**start, "qpos": scene.data.qpos}
        return super().reset(scene, key, start, physics)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {"position": scene.data.qpos[1:], "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        return ramp(sensor_reading(scene, "torso_subtreelinvel")[0], 0, 10)
