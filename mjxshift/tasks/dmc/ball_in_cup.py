"""A cup that must catch the ball that hangs from it on a string."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.tasks.dmc.base import ContactFreeTask, radius
from mjxshift.tasks.lookup import body_position, index_of, site_position


@dataclasses.dataclass(frozen=True, kw_only=True)
class BallInCup(ContactFreeTask):
    frame_skip: int = 10

    domain: ClassVar = "ball_in_cup"

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        low, high = jnp.array([-0.2, 0.2]), jnp.array([0.2, 0.5])
        ball = jax.random.uniform(key, (2,), minval=low, maxval=high)
        return scene.data.qpos.at[2:].set(ball), scene.data.qvel

    def reward(self, scene: Scene) -> jax.Array:
        miss = site_position(scene, "target") - body_position(scene, "ball")
        room = scene.model.site_size[index_of(scene, "site", "target")] - radius(scene, "ball")
        return jnp.all((jnp.abs(miss) < room)[::2]).astype(float)
