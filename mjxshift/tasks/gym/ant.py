"""A four-legged robot that is paid for moving along x."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.errors import UsageError
from mjxshift.tasks.gym.base import (
    GymnasiumTask,
    contact_forces,
    fixed,
    jittered,
    velocities,
    whereabouts,
)
from mjxshift.tasks.lookup import index_of


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ant(GymnasiumTask):
    xml_file: str = "ant.xml"
    frame_skip: int = 5
    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    healthy_reward: float = 1.0
    main_body: int | str = 1
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = (0.2, 1.0)
    contact_force_range: tuple[float, float] = (-1.0, 1.0)
    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return jittered(scene, key, self.reset_noise_scale, normal_velocity=True)

    def observe(self, scene: Scene) -> jax.Array:
        hidden = 2 * self.exclude_current_positions_from_observation
        return jnp.concatenate([scene.data.qpos[hidden:], scene.data.qvel, *self.felt(scene)])

    def felt(self, scene: Scene) -> list[jax.Array]:
        if not self.include_cfrc_ext_in_observation:
            return []
        return [jnp.clip(contact_forces(scene)[1:], *self.contact_force_range).ravel()]

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return whereabouts(scene.data.qpos)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        motion, healthy = velocities(self.place(before), self.place(after), dt), self.healthy(after)
        terms = {
            "reward_forward": self.forward_reward_weight * motion["x_velocity"],
            "reward_ctrl": -self.ctrl_cost_weight * jnp.sum(action**2),
            "reward_contact": -self.contact_cost(after),
            "reward_survive": self.healthy_reward * healthy.astype(float),
        }
        info = whereabouts(after.data.qpos) | motion | terms
        return Outcome(sum(terms.values()), ~healthy & self.terminate_when_unhealthy, info)

    def place(self, scene: Scene) -> jax.Array:
        body, count = self.main_body, scene.model.nbody
        if isinstance(body, int) and not 0 <= body < count:
            raise UsageError(f"'main_body' must be a name or 0 to {count - 1}, not {body}.")
        return scene.data.xpos[index_of(scene, "body", body) if isinstance(body, str) else body]

    def healthy(self, scene: Scene) -> jax.Array:
        low, high = self.healthy_z_range
        return (low <= scene.data.qpos[2]) & (scene.data.qpos[2] <= high)

    def contact_cost(self, scene: Scene) -> jax.Array:
        forces = jnp.clip(scene.data.cfrc_ext, *self.contact_force_range)
        return self.contact_cost_weight * jnp.sum(forces**2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AntV4(Ant):
    """Feels no contacts by default, and pays the healthy bonus for a fall too."""

    use_contact_forces: bool = False
    main_body: int | str = fixed("torso")
    forward_reward_weight: float = fixed(1.0)
    include_cfrc_ext_in_observation: bool = fixed(False)

    def felt(self, scene: Scene) -> list[jax.Array]:
        if not self.use_contact_forces:
            return []
        return [jnp.clip(contact_forces(scene), *self.contact_force_range).ravel()]

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        motion, healthy = velocities(self.place(before), self.place(after), dt), self.healthy(after)
        forward, effort = motion["x_velocity"], self.ctrl_cost_weight * jnp.sum(action**2)
        bonus = self.healthy_reward * (healthy | self.terminate_when_unhealthy).astype(float)
        impact = self.contact_cost(after) if self.use_contact_forces else 0.0
        terms = {
            "reward_forward": forward,
            "forward_reward": forward,
            # Gymnasium reports the contact cost under this name when there is one.
            "reward_ctrl": -impact if self.use_contact_forces else -effort,
            "reward_survive": bonus,
        }
        info = whereabouts(self.place(after)) | motion | terms
        fell = ~healthy & self.terminate_when_unhealthy
        return Outcome(forward + bonus - effort - impact, fell, info)
