"""One pole, or two on top of each other, balanced on a cart."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.gym.base import GymnasiumTask, jittered


@dataclasses.dataclass(frozen=True, kw_only=True)
class InvertedPendulum(GymnasiumTask):
    xml_file: str = "inverted_pendulum.xml"
    frame_skip: int = 2
    reset_noise_scale: float = 0.01

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return jittered(scene, key, self.reset_noise_scale)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        fell = jnp.abs(after.data.qpos[1]) > 0.2
        reward = jnp.where(fell, 0.0, 1.0)
        return Outcome(reward, fell, {"reward_survive": reward})


@dataclasses.dataclass(frozen=True, kw_only=True)
class InvertedPendulumV4(InvertedPendulum):
    """Pays for the fall too."""

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        return Outcome(1.0, super().judge(before, action, after, dt).terminated)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InvertedDoublePendulum(GymnasiumTask):
    xml_file: str = "inverted_double_pendulum.xml"
    frame_skip: int = 5
    healthy_reward: float = 10.0
    reset_noise_scale: float = 0.1

    observed_forces: ClassVar[int] = 1

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return jittered(scene, key, self.reset_noise_scale, normal_velocity=True)

    def observe(self, scene: Scene) -> jax.Array:
        cart, angles = scene.data.qpos[:1], scene.data.qpos[1:]
        fast = jnp.append(scene.data.qvel, scene.data.qfrc_constraint[: self.observed_forces])
        return jnp.concatenate([cart, jnp.sin(angles), jnp.cos(angles), jnp.clip(fast, -10, 10)])

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        x, _, height = after.data.site_xpos[0]
        lower, upper = after.data.qvel[1:3]
        fell = height <= 1
        terms = {
            "reward_survive": jnp.where(fell, 0.0, self.healthy_reward),
            "distance_penalty": -0.01 * x**2 - (height - 2) ** 2,
            "velocity_penalty": -1e-3 * lower**2 - 5e-3 * upper**2,
        }
        return Outcome(sum(terms.values()), fell, terms)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InvertedDoublePendulumV4(InvertedDoublePendulum):
    """Pays for the fall too, and observes the constraint force of every joint."""

    observed_forces: ClassVar = 3

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        _, fell, terms, _ = super().judge(before, action, after, dt)
        penalties = terms["distance_penalty"] + terms["velocity_penalty"]
        return Outcome(self.healthy_reward + penalties, fell)
