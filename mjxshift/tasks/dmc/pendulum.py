"""A pole that a weak motor must swing to within 8 degrees of upright."""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.lookup import body_rotation


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pendulum(ControlTask):
    domain: ClassVar = "pendulum"

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        sine, _, cosine = body_rotation(scene, "pole")[:, 2]
        return {"orientation": jnp.stack([cosine, sine]), "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        return (body_rotation(scene, "pole")[2, 2] >= math.cos(math.radians(8))).astype(float)
