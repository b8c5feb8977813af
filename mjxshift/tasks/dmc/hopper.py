"""A planar one-legged robot that gets up and stands, or hops at 2 m/s."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.dmc.rewards import inside, ramp, thrift
from mjxshift.tasks.lookup import index_of, sensor_reading


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hopper(ControlTask):
    frame_skip: int = 4
    hopping: bool = False

    domain: ClassVar = "hopper"

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        touch = jnp.append(sensor_reading(scene, "touch_toe"), sensor_reading(scene, "touch_heel"))
        state = {"position": scene.data.qpos[1:], "velocity": scene.data.qvel}
        return {**state, "touch": jnp.log1p(touch)}

    def reward(self, scene: Scene) -> jax.Array:
        torso, foot = (scene.data.xipos[index_of(scene, "body", n), 2] for n in ("torso", "foot"))
        standing = inside(torso - foot, 0.6, 2)
        if self.hopping:
            return standing * ramp(sensor_reading(scene, "torso_subtreelinvel")[0], 0, 2)
        return standing * thrift(scene.data.ctrl)
