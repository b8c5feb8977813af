"""A chain of three links in a viscous fluid that is paid for moving along x."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.gym.base import GymnasiumTask, jittered, velocities, whereabouts


@dataclasses.dataclass(frozen=True, kw_only=True)
class Swimmer(GymnasiumTask):
    xml_file: str = "swimmer.xml"
    frame_skip: int = 4
    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 1e-4
    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return jittered(scene, key, self.reset_noise_scale)

    def observe(self, scene: Scene) -> jax.Array:
        return super().observe(scene)[2 * self.exclude_current_positions_from_observation :]

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return whereabouts(scene.data.qpos)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        motion = velocities(before.data.qpos[:2], after.data.qpos[:2], dt)
        terms = {
            "reward_forward": self.forward_reward_weight * motion["x_velocity"],
            "reward_ctrl": -self.ctrl_cost_weight * jnp.sum(action**2),
        }
        return Outcome(sum(terms.values()), False, whereabouts(after.data.qpos) | motion | terms)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SwimmerV4(Swimmer):
    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        outcome = super().judge(before, action, after, dt)
        info = dict(outcome.info)
        info["reward_fwd"] = info["forward_reward"] = info.pop("reward_forward")
        return outcome._replace(info=info)
