"""A two-link arm that must bring its fingertip to a target, which sits on two slide joints."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.draws import given_or, symmetric
from mjxshift.tasks.gym.base import GymnasiumTask
from mjxshift.tasks.lookup import body_position

GOAL_RADIUS = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reacher(GymnasiumTask):
    xml_file: str = "reacher.xml"
    max_episode_steps: int = 50
    frame_skip: int = 2
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    start_keys: ClassVar = ("qpos", "qvel", "goal")
    observed_axes: ClassVar[int] = 2

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        qpos, qvel = scene.data.qpos, scene.data.qvel
        position_key, velocity_key, goal_key = jax.random.split(key, 3)
        area, turn = jax.random.uniform(goal_key, (2,))
        direction = jnp.stack([jnp.cos(2 * jnp.pi * turn), jnp.sin(2 * jnp.pi * turn)])
        qpos += symmetric(position_key, 0.1, qpos.shape)
        qvel += symmetric(velocity_key, 0.005, qvel.shape)
        return qpos.at[-2:].set(GOAL_RADIUS * jnp.sqrt(area) * direction), qvel.at[-2:].set(0)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        qpos = given_or(start, "qpos", self.initial_state(scene, key)[0])
        qpos = qpos.at[-2:].set(given_or(start, "goal", qpos[-2:]))
        return super().reset(scene, key, {**start, "qpos": qpos}, physics)

    def observe(self, scene: Scene) -> jax.Array:
        angles, goal = scene.data.qpos[:2], scene.data.qpos[2:]
        miss = _miss(scene)[: self.observed_axes]
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), goal, scene.data.qvel[:2], miss])

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        terms = {
            "reward_dist": -self.reward_dist_weight * jnp.linalg.norm(_miss(after)),
            "reward_ctrl": -self.reward_control_weight * jnp.sum(action**2),
        }
        return Outcome(sum(terms.values()), False, terms)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReacherV4(Reacher):
    """Pays for the distance before the step, and also observes the miss along z."""

    observed_axes: ClassVar = 3

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        return super().judge(before, action, before, dt)


def _miss(scene: Scene) -> jax.Array:
    return body_position(scene, "fingertip") - body_position(scene, "target")
