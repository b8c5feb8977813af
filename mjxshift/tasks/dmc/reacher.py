"""A two-link arm that must keep its finger on a target."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Physics, Scene
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc.base import ControlTask, radius, target_writes, with_target
from mjxshift.tasks.dmc.rewards import inside
from mjxshift.tasks.draws import given_or, symmetric
from mjxshift.tasks.lookup import geom_position
from shifts import Writes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reacher(ControlTask):
    target_size: float = 0.05

    domain: ClassVar = "reacher"
    start_keys: ClassVar = ("qpos", "qvel", "goal")

    def edit(self, spec: mujoco.MjSpec) -> None:
        if self.target_size <= 0:
            raise UsageError(f"'target_size' must be positive, not {self.target_size}.")
        spec.geom("target").size[0] = self.target_size

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        return target_writes(mj_model, 2)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        angle_key, distance_key, pose_key = jax.random.split(key, 3)
        angle = symmetric(angle_key, jnp.pi)
        distance = jax.random.uniform(distance_key, minval=0.05, maxval=0.2)
        goal = given_or(start, "goal", distance * jnp.stack([jnp.sin(angle), jnp.cos(angle)]))
        return super().reset(with_target(scene, goal), pose_key, start, physics)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        data = scene.data
        return {"position": data.qpos, "to_target": _to_target(scene), "velocity": data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        reach = radius(scene, "target") + radius(scene, "finger")
        return inside(jnp.linalg.norm(_to_target(scene)), 0, reach)


def _to_target(scene: Scene) -> jax.Array:
    return (geom_position(scene, "target") - geom_position(scene, "finger"))[:2]
