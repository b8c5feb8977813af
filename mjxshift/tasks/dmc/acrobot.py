"""Two links, driven at the elbow alone, whose tip must swing up to a target."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.dmc.rewards import bell, inside
from mjxshift.tasks.lookup import body_rotation, index_of, site_position


@dataclasses.dataclass(frozen=True, kw_only=True)
class Acrobot(ControlTask):
    sparse: bool = False

    domain: ClassVar = "acrobot"

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        links = jnp.stack([body_rotation(scene, name) for name in ("upper_arm", "lower_arm")])
        orientations = jnp.concatenate([links[:, 0, 2], links[:, 2, 2]])
        return {"orientations": orientations, "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        distance = jnp.linalg.norm(site_position(scene, "target") - site_position(scene, "tip"))
        size = scene.model.site_size[index_of(scene, "site", "target"), 0]
        return inside(distance, 0, size) if self.sparse else bell(distance, 0, size, margin=1)
