"""A two-link finger that spins a body on a hinge, or turns its tip to a target."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.base import ContactFreeTask, readings_of
from mjxshift.tasks.draws import given_or, symmetric
from mjxshift.tasks.lookup import index_of, sensor_reading
from shifts import Writes

SPIN_RATE = 15.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Finger(ContactFreeTask):
    frame_skip: int = 2

    domain: ClassVar = "finger"

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {
            "position": jnp.append(
                readings_of(scene, "proximal", "distal"), _from_hub(scene, "tip")
            ),
            "velocity": readings_of(
                scene, "proximal_velocity", "distal_velocity", "hinge_velocity"
            ),
            "touch": jnp.log1p(readings_of(scene, "touchtop", "touchbottom")),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spin(_Finger):
    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.joint("hinge").damping[0] = 0.03
        spec.site("target").rgba[3] = spec.site("tip").rgba[3] = 0

    def reward(self, scene: Scene) -> jax.Array:
        return (sensor_reading(scene, "hinge_velocity")[0] <= -SPIN_RATE).astype(float)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Turn(_Finger):
    """A `goal` is the target's x and z in the world."""

    target_radius: float = 0.07

    start_keys: ClassVar = ("qpos", "qvel", "goal")

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.site("target").size[0] = self.target_radius

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        mask = np.zeros(mj_model.site_pos.shape, bool)
        mask[mj_model.site("target").id, ::2] = True
        return Writes({"site_pos": mask})

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        model, (goal_key, pose_key) = scene.model, jax.random.split(key)
        hub = model.body_pos[index_of(scene, "body", "spinner"), ::2]
        reach = jnp.sum(model.geom_size[index_of(scene, "geom", "cap1")])
        angle = symmetric(goal_key, jnp.pi)
        goal = given_or(start, "goal", hub + reach * jnp.stack([jnp.sin(angle), jnp.cos(angle)]))
        sites = model.site_pos.at[index_of(scene, "site", "target"), ::2].set(goal)
        return super().reset(scene.with_model(site_pos=sites), pose_key, start, physics)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        target = {"target_position": _from_hub(scene, "target"), "dist_to_target": _miss(scene)}
        return {**super().readings(scene), **target}

    def reward(self, scene: Scene) -> jax.Array:
        return (_miss(scene) <= 0).astype(float)


def _from_hub(scene: Scene, sensor: str) -> jax.Array:
    return (sensor_reading(scene, sensor) - sensor_reading(scene, "spinner"))[::2]


def _miss(scene: Scene) -> jax.Array:
    distance = jnp.linalg.norm(_from_hub(scene, "target") - _from_hub(scene, "tip"))
    return distance - scene.model.site_size[index_of(scene, "site", "target"), 0]
