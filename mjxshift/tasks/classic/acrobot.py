"""Two links, driven at the elbow alone, whose tip must swing above a line (Sutton, 1996)."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.rendering.sketch import BODY, GOAL, JOINT, Sketch
from mjxshift.tasks.classic.base import ClassicTask, symmetric_box, uniform_start, wrap_angle

TIMESTEP = 0.2
MAX_RATES = (4 * math.pi, 9 * math.pi)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Acrobot(ClassicTask):
    """The state is the shoulder's angle from hanging down, the elbow's angle, and their rates."""

    max_episode_steps: int = 500

    size: ClassVar = 4
    positive: ClassVar = ("link_length_1", "link_mass_1", "link_mass_2", "link_moi")

    def constants(self) -> Mapping[str, Any]:
        return {
            "gravity": 9.8,
            "link_length_1": 1.0,
            "link_mass_1": 1.0,
            "link_mass_2": 1.0,
            "link_com_pos_1": 0.5,
            "link_com_pos_2": 0.5,
            "link_moi": 1.0,
            "torque": 1.0,
        }

    def control_period(self, mj_model: Any) -> float:
        return TIMESTEP * self.frame_skip

    def action_space(self, mj_model: Any) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(3)

    def observation_space(self, sample: Any) -> gymnasium.Space:
        return symmetric_box(1, 1, 1, 1, *MAX_RATES)

    def draw(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        return uniform_start(key, 4, start, -0.1, 0.1)

    def advance(self, constants: Mapping[str, Any], state: jax.Array, action: Any) -> jax.Array:
        torque = (action - 1) * constants["torque"]
        slopes = [_slope(constants, state, torque)]
        for share in (0.5, 0.5, 1.0):
            slopes.append(_slope(constants, state + share * TIMESTEP * slopes[-1], torque))
        state += TIMESTEP / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        limit = jnp.array(MAX_RATES)
        return jnp.concatenate([wrap_angle(state[:2]), jnp.clip(state[2:], -limit, limit)])

    def render(self, scene: Scene, width: int, height: int) -> jax.Array:
        upper, lower = -1j * jnp.exp(1j * jnp.cumsum(scene.data["state"][:2]))
        elbow, sketch = upper * scene.model["link_length_1"], Sketch(width, height, 0, 4.8)
        sketch.line(1j - 2.4, 1j + 2.4, 0.01, GOAL)
        sketch.line(0, elbow, 0.1, BODY)
        sketch.line(elbow, elbow + lower, 0.1, BODY)
        sketch.dot(0, 0.05, JOINT)
        sketch.dot(elbow, 0.05, JOINT)
        return sketch.picture

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        shoulder, elbow = after.data["state"][:2]
        is_up = -jnp.cos(shoulder) - jnp.cos(shoulder + elbow) > 1
        return Outcome(jnp.where(is_up, 0.0, -1.0), is_up)

    def observe(self, scene: Scene) -> jax.Array:
        angles, rates = jnp.split(scene.data["state"], 2)
        return jnp.concatenate([jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1).ravel(), rates])


def _slope(constants: Mapping[str, Any], state: jax.Array, torque: jax.Array) -> jax.Array:
    """Solves the equations of motion `inertia @ accelerations = forces`."""
    shoulder, elbow, shoulder_rate, elbow_rate = state
    upper_mass, lower_mass = constants["link_mass_1"], constants["link_mass_2"]
    upper_com, lower_com = constants["link_com_pos_1"], constants["link_com_pos_2"]
    length, moment = constants["link_length_1"], constants["link_moi"]

    coupling = lower_mass * length * lower_com
    lower = lower_mass * lower_com**2 + moment
    upper = upper_mass * upper_com**2 + lower_mass * length**2 + moment
    mixed = lower + coupling * jnp.cos(elbow)
    whole = upper + lower + 2 * coupling * jnp.cos(elbow)

    gravity, whirl = constants["gravity"], coupling * jnp.sin(elbow)
    lower_weight = gravity * lower_mass * lower_com * jnp.sin(shoulder + elbow)
    upper_weight = gravity * (upper_mass * upper_com + lower_mass * length) * jnp.sin(shoulder)
    at_shoulder = (
        whirl * elbow_rate * (elbow_rate + 2 * shoulder_rate) - upper_weight - lower_weight
    )
    at_elbow = torque - whirl * shoulder_rate**2 - lower_weight

    bending = (at_elbow - mixed / whole * at_shoulder) / (lower - mixed**2 / whole)
    swinging = (at_shoulder - mixed * bending) / whole
    return jnp.stack([shoulder_rate, elbow_rate, swinging, bending])
