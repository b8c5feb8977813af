"""A cup that must catch the ball that hangs from it on a string."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.base import ControlTask, radius
from mjxshift.tasks.dmc.poses import without_contact
from mjxshift.tasks.lookup import body_position, index_of, site_position


@dataclasses.dataclass(frozen=True, kw_only=True)
class BallInCup(ControlTask):
    frame_skip: int = 10

    domain: ClassVar = "ball_in_cup"

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        start = without_contact(_ball_anywhere, scene, key, start, physics)
        return super().reset(scene, key, start, physics)

    def reward(self, scene: Scene) -> jax.Array:
        miss = site_position(scene, "target") - body_position(scene, "ball")
        room = scene.model.site_size[index_of(scene, "site", "target")] - radius(scene, "ball")
        return jnp.all((jnp.abs(miss) < room)[::2]).astype(float)


def _ball_anywhere(scene: Scene, key: jax.Array) -> jax.Array:
    low, high = jnp.array([-0.2, 0.2]), jnp.array([0.2, 0.5])
    return scene.data.qpos.at[2:].set(jax.random.uniform(key, (2,), minval=low, maxval=high))
