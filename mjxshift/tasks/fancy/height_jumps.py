"""AntJump, HalfCheetahJump and Walker2DJump: make the greatest height equal the goal."""

import dataclasses
import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.fancy.jumper import Jumper, height_of, heights


@dataclasses.dataclass(frozen=True, kw_only=True)
class AntJump(Jumper):
    max_episode_steps: int = 200
    frame_skip: int = 5
    ctrl_cost_weight: float = 0.0

    robot: ClassVar = "ant.xml"
    floor_axes: ClassVar = 2
    speed_limit: ClassVar = math.inf
    goal_range: ClassVar = (1.0, 2.5)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        fallen, info = height_of(after) < 0.3, heights(after) | {"goal": self.goal_entries(after)}
        return Outcome(self.paid_at_end(before, fallen, _nearness(after)), fallen, info)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HalfCheetahJump(Jumper):
    """Without `context` the goal does not count, and the greatest height is the reward."""

    max_episode_steps: int = 100
    frame_skip: int = 5
    ctrl_cost_weight: float = 0.0
    forward_reward_weight: float = 1.0
    context: bool = True

    robot: ClassVar = "half_cheetah.xml"
    speed_limit: ClassVar = math.inf
    goal_range: ClassVar = (1.1, 1.6)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        score = _nearness(after) + 1e-8 if self.context else after.memory["max_height"]
        reward = self.paid_at_end(before, False, self.forward_reward_weight * score)
        return Outcome(reward, False, heights(after))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walker2dJump(Jumper):
    max_episode_steps: int = 300
    healthy_reward: float = 0.0025

    robot: ClassVar = "walker2d.xml"
    goal_range: ClassVar = (1.5, 2.5)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        fallen, info = height_of(after) < 0.2, heights(after) | {"goal": self.goal_entries(after)}
        score = _nearness(after) + self.healthy_reward * (before.t + 1)
        return Outcome(self.paid_at_end(before, fallen, score), fallen, info)


def _nearness(scene: Scene) -> jax.Array:
    return -10 * jnp.abs(scene.memory["max_height"] - scene.memory["goal"])
