"""A point in a plane that two motors must bring to the origin."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.base import ControlTask, radius
from mjxshift.tasks.dmc.rewards import bell, thrift
from mjxshift.tasks.draws import draw_until, given_or, symmetric
from mjxshift.tasks.lookup import geom_position


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointMass(ControlTask):
    domain: ClassVar = "point_mass"

    def reward(self, scene: Scene) -> jax.Array:
        miss = geom_position(scene, "target") - geom_position(scene, "pointmass")
        size = radius(scene, "target")
        return bell(jnp.linalg.norm(miss), 0, size, margin=size) * thrift(scene.data.ctrl)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HardPointMass(PointMass):
    """Each episode draws the `directions`, one row per motor, in which the motors push."""

    start_keys: ClassVar = ("qpos", "qvel", "directions")

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        angle_key, pose_key = jax.random.split(key)
        angles = draw_until(
            lambda angles: jnp.abs(jnp.cos(angles[0] - angles[1])) <= 0.9,
            lambda key: symmetric(key, jnp.pi, (2,)),
            angle_key,
        )
        directions = given_or(start, "directions", jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1))
        return super().reset(
            scene.with_model(wrap_prm=directions.ravel()), pose_key, start, physics
        )
