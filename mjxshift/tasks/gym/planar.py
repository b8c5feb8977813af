"""Hopper, Walker2d and HalfCheetah: robots in a vertical plane that are paid for moving along x.

Their first three joints are the root's x, z and pitch.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.gym.base import GymnasiumTask
from shifts import draws


@dataclasses.dataclass(frozen=True, kw_only=True)
class Runner(GymnasiumTask):
    frame_skip: int = 4
    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 1e-3
    reset_noise_scale: float = 5e-3
    exclude_current_positions_from_observation: bool = True

    speed_limit: ClassVar[float] = math.inf

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        qpos, qvel = scene.data.qpos, scene.data.qvel
        noise = self.reset_noise_scale * self.unit_noise(key, len(qpos), len(qvel))
        return qpos + noise[: len(qpos)], qvel + noise[len(qpos) :]

    def unit_noise(self, key: jax.Array, nq: int, nv: int) -> jax.Array:
        return 2 * draws.uniform(key, (nq + nv,)) - 1

    def observe(self, scene: Scene) -> jax.Array:
        positions = scene.data.qpos[int(self.exclude_current_positions_from_observation) :]
        velocities = jnp.clip(scene.data.qvel, -self.speed_limit, self.speed_limit)
        return jnp.concatenate([positions, velocities])

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {"x_position": scene.data.qpos[0]}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        velocity = (after.data.qpos[0] - before.data.qpos[0]) / dt
        forward = self.forward_reward_weight * velocity
        effort = -self.ctrl_cost_weight * jnp.sum(action**2)
        info = {"x_position": after.data.qpos[0], "x_velocity": velocity}
        terms = {"reward_forward": forward, "reward_ctrl": effort}
        return Outcome(forward + effort, False, info | terms)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HalfCheetah(Runner):
    xml_file: str = "half_cheetah.xml"
    frame_skip: int = 5
    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = 0.1

    score_anchors: ClassVar = (-280.18, 12135.0)

    def unit_noise(self, key: jax.Array, nq: int, nv: int) -> jax.Array:
        velocities = draws.normal(key, (nq + nv,))[nq:]
        return jnp.concatenate([2 * draws.uniform(key, (nq,)) - 1, velocities])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walker2d(Runner):
    xml_file: str = "walker2d_v5.xml"
    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = (0.8, 2.0)
    healthy_angle_range: tuple[float, float] = (-1.0, 1.0)

    speed_limit: ClassVar[float] = 10.0
    score_anchors: ClassVar = (1.63, 4592.3)

    def is_healthy(self, scene: Scene) -> jax.Array:
        qpos = scene.data.qpos
        return within(qpos[1], self.healthy_z_range) & within(qpos[2], self.healthy_angle_range)

    def earns_bonus(self, healthy: jax.Array) -> jax.Array:
        return healthy

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {"x_position": scene.data.qpos[0], "z_distance_from_origin": _rise(scene)}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        running, healthy = super().judge(before, action, after, dt), self.is_healthy(after)
        bonus = self.healthy_reward * self.earns_bonus(healthy).astype(float)
        info = {**running.info, "z_distance_from_origin": _rise(after), "reward_survive": bonus}
        return Outcome(running.reward + bonus, ~healthy & self.terminate_when_unhealthy, info)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hopper(Walker2d):
    xml_file: str = "hopper.xml"
    healthy_state_range: tuple[float, float] = (-100.0, 100.0)
    healthy_z_range: tuple[float, float] = (0.7, math.inf)
    healthy_angle_range: tuple[float, float] = (-0.2, 0.2)

    score_anchors: ClassVar = (-20.27, 3234.3)

    def is_healthy(self, scene: Scene) -> jax.Array:
        state = jnp.concatenate([scene.data.qpos[2:], scene.data.qvel])
        return super().is_healthy(scene) & within(state, self.healthy_state_range).all()


def within(value: jax.Array, bounds: tuple[float, float]) -> jax.Array:
    return (bounds[0] < value) & (value < bounds[1])


def _rise(scene: Scene) -> jax.Array:
    return scene.data.qpos[1] - scene.model.qpos0[1]
