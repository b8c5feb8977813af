"""A humanoid that is paid for walking along x, or for getting up from the ground."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.gym.base import (
    GymnasiumTask,
    contact_forces,
    fixed,
    jittered,
    velocities,
    whereabouts,
)
from mjxshift.tasks.gym.planar import within


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Body(GymnasiumTask):
    """`observes_zeros`: version 4 also shows the world's rows and the root's actuator forces."""

    frame_skip: int = 5
    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = 1e-2
    exclude_current_positions_from_observation: bool = True
    include_cinert_in_observation: bool = True
    include_cvel_in_observation: bool = True
    include_qfrc_actuator_in_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    observes_zeros: ClassVar[bool] = False

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return jittered(scene, key, self.reset_noise_scale)

    def observe(self, scene: Scene) -> jax.Array:
        data = scene.data
        body, dof = (0, 0) if self.observes_zeros else (1, 6)
        parts = [data.qpos[2 * self.exclude_current_positions_from_observation :], data.qvel]
        if self.include_cinert_in_observation:
            parts.append(data.cinert[body:])
        if self.include_cvel_in_observation:
            parts.append(data.cvel[body:])
        if self.include_qfrc_actuator_in_observation:
            parts.append(data.qfrc_actuator[dof:])
        if self.include_cfrc_ext_in_observation:
            parts.append(contact_forces(scene)[body:])
        return jnp.concatenate([part.ravel() for part in parts])

    def effort(self, action: jax.Array) -> jax.Array:
        return self.ctrl_cost_weight * jnp.sum(action**2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Humanoid(_Body):
    xml_file: str = "humanoid.xml"
    forward_reward_weight: float = 1.25
    contact_cost_weight: float = 5e-7
    contact_cost_range: tuple[float, float] = (-math.inf, 10.0)
    healthy_reward: float = 5.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = (1.0, 2.0)

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return whereabouts(scene.data.qpos) | _tendons(scene)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        motion = velocities(_centre_of_mass(before), _centre_of_mass(after), dt)
        healthy = within(after.data.qpos[2], self.healthy_z_range)
        terms = {
            "reward_survive": self.healthy_reward * healthy.astype(float),
            "reward_forward": self.forward_reward_weight * motion["x_velocity"],
            "reward_ctrl": -self.effort(action),
            "reward_contact": -_impact(after, self.contact_cost_weight, self.contact_cost_range),
        }
        info = {**self.reset_info(after), **motion, **terms}
        return Outcome(sum(terms.values()), ~healthy & self.terminate_when_unhealthy, info)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HumanoidV4(Humanoid):
    """Charges nothing for contacts, and pays the healthy bonus for a fall too."""

    contact_cost_weight: float = fixed(0.0)
    contact_cost_range: tuple[float, float] = fixed((0.0, 0.0))

    observes_zeros: ClassVar = True

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        centre = _centre_of_mass(after)
        motion = velocities(_centre_of_mass(before), centre, dt)
        healthy = within(after.data.qpos[2], self.healthy_z_range)
        earns_bonus = healthy | self.terminate_when_unhealthy
        terms = {
            "reward_linvel": self.forward_reward_weight * motion["x_velocity"],
            "reward_quadctrl": -self.effort(action),
            "reward_alive": self.healthy_reward * earns_bonus.astype(float),
        }
        info = whereabouts(centre) | motion | terms | {"forward_reward": terms["reward_linvel"]}
        return Outcome(sum(terms.values()), ~healthy & self.terminate_when_unhealthy, info)


@dataclasses.dataclass(frozen=True, kw_only=True)
class HumanoidStandup(_Body):
    xml_file: str = "humanoidstandup.xml"
    uph_cost_weight: float = 1.0
    impact_cost_weight: float = 5e-7
    impact_cost_range: tuple[float, float] = (-math.inf, 10.0)

    def __post_init__(self) -> None:
        if self.uph_cost_weight != 1:
            warnings.warn("As in Gymnasium, 'uph_cost_weight' has no effect.", stacklevel=2)

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        x, y, z = scene.data.qpos[:3]
        rise = z - scene.model.qpos0[2]
        return {"x_position": x, "y_position": y, "z_distance_from_origin": rise} | _tendons(scene)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        terms = {
            "reward_linup": after.data.qpos[2] / after.model.opt.timestep,
            "reward_quadctrl": -self.effort(action),
            "reward_impact": -_impact(after, self.impact_cost_weight, self.impact_cost_range),
        }
        return Outcome(sum(terms.values()) + 1, False, {**self.reset_info(after), **terms})


@dataclasses.dataclass(frozen=True, kw_only=True)
class HumanoidStandupV4(HumanoidStandup):
    observes_zeros: ClassVar = True

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {}


def _centre_of_mass(scene: Scene) -> jax.Array:
    mass = scene.model.body_mass
    return jnp.sum(mass[:, None] * scene.data.xipos, 0) / jnp.sum(mass)


def _impact(scene: Scene, weight: float, bounds: tuple[float, float]) -> jax.Array:
    return jnp.clip(weight * jnp.sum(scene.data.cfrc_ext**2), *bounds)


def _tendons(scene: Scene) -> dict[str, jax.Array]:
    return {"tendon_length": scene.data.ten_length, "tendon_velocity": scene.data.ten_velocity}
