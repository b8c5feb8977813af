"""A rod that a weak motor must swing up and hold."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.rendering.sketch import BODY, JOINT, Sketch
from mjxshift.tasks.classic.base import ClassicTask, symmetric_box, wrap_angle

TIMESTEP = 0.05
MAX_SPEED = 8.0
MAX_TORQUE = 2.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pendulum(ClassicTask):
    """The state is the angle from upright and its rate. `x_init` and `y_init` bound their draws."""

    max_episode_steps: int = 200
    g: float = 10.0

    start_keys: ClassVar = ("state", "x_init", "y_init")
    size: ClassVar = 2
    positive: ClassVar = ("mass", "length")

    def constants(self) -> Mapping[str, Any]:
        return {"gravity": float(self.g), "mass": 1.0, "length": 1.0, "max_torque": MAX_TORQUE}

    def control_period(self, mj_model: Any) -> float:
        return TIMESTEP * self.frame_skip

    def action_space(self, mj_model: Any) -> gymnasium.Space:
        return symmetric_box(MAX_TORQUE)

    def observation_space(self, sample: Any) -> gymnasium.Space:
        return symmetric_box(1, 1, MAX_SPEED)

    def draw(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        reach = jnp.array([start.get("x_init", jnp.pi), start.get("y_init", 1.0)])
        return reach * jax.random.uniform(key, (2,), minval=-1, maxval=1)

    def advance(self, constants: Mapping[str, Any], state: jax.Array, action: Any) -> jax.Array:
        angle, rate = state
        length = constants["length"]
        falling = 1.5 * constants["gravity"] / length * jnp.sin(angle)
        driven = 3 * _torque(constants, action) / (constants["mass"] * length**2)
        rate = jnp.clip(rate + TIMESTEP * (falling + driven), -MAX_SPEED, MAX_SPEED)
        return jnp.stack([angle + TIMESTEP * rate, rate])

    def render(self, scene: Scene, width: int, height: int) -> jax.Array:
        sketch = Sketch(width, height, 0, 4.0)
        sketch.line(0, 1j * scene.model["length"] * jnp.exp(1j * scene.data["state"][0]), 0.1, BODY)
        sketch.dot(0, 0.05, JOINT)
        return sketch.picture

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        angle, rate = before.data["state"]
        effort = _torque(before.model, action) ** 2
        return Outcome(-(wrap_angle(angle) ** 2 + 0.1 * rate**2 + 0.001 * effort))

    def observe(self, scene: Scene) -> jax.Array:
        angle, rate = scene.data["state"]
        return jnp.stack([jnp.cos(angle), jnp.sin(angle), rate])


def _torque(constants: Mapping[str, Any], action: jax.Array) -> jax.Array:
    return jnp.clip(action[0], -constants["max_torque"], constants["max_torque"])
