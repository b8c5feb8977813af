"""A pole on a cart that is pushed left or right (Barto, Sutton and Anderson, 1983)."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome
from mjxshift.rendering.sketch import BODY, GROUND, JOINT, Sketch
from mjxshift.tasks.classic.base import ClassicTask, symmetric_box, uniform_start

TIMESTEP = 0.02
TRACK_LIMIT = 2.4
TILT_LIMIT = math.radians(12)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CartPole(ClassicTask):
    """The state is position, speed, tilt and tilt rate. `length` is half the pole's."""

    max_episode_steps: int = 500
    sutton_barto_reward: bool = False

    size: ClassVar = 4
    positive: ClassVar = ("masscart", "masspole", "length")

    def constants(self) -> Mapping[str, Any]:
        return {"gravity": 9.8, "masscart": 1.0, "masspole": 0.1, "length": 0.5, "force_mag": 10.0}

    def control_period(self, mj_model: Any) -> float:
        return TIMESTEP * self.frame_skip

    def action_space(self, mj_model: Any) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(2)

    def observation_space(self, sample: Any) -> gymnasium.Space:
        return symmetric_box(2 * TRACK_LIMIT, math.inf, 2 * TILT_LIMIT, math.inf)

    def draw(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        return uniform_start(key, 4, start, -0.05, 0.05)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        return super().reset(scene, key, start, physics).replace(memory={"has_failed": False})

    def advance(self, constants: Mapping[str, Any], state: jax.Array, action: Any) -> jax.Array:
        _, speed, tilt, tilt_rate = state
        sin, cos, length = jnp.sin(tilt), jnp.cos(tilt), constants["length"]
        mass = constants["masscart"] + constants["masspole"]
        pole_share = constants["masspole"] / mass
        push = jnp.where(action == 1, 1, -1) * constants["force_mag"]
        drive = push / mass + pole_share * length * tilt_rate**2 * sin
        tipping = (constants["gravity"] * sin - drive * cos) / (
            length * (4 / 3 - pole_share * cos**2)
        )
        speeding = drive - pole_share * length * tipping * cos
        return state + TIMESTEP * jnp.stack([speed, speeding, tilt_rate, tipping])

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        after, outcome = super().step(scene, action, physics)
        has_failed = scene.memory["has_failed"] | outcome.terminated
        return after.replace(memory={"has_failed": has_failed}), outcome

    def render(self, scene: Scene, width: int, height: int) -> jax.Array:
        position, _, tilt, _ = scene.data["state"]
        sketch = Sketch(width, height, 0.5j, 2.3 * TRACK_LIMIT)
        sketch.line(-TRACK_LIMIT, TRACK_LIMIT, 0.01, GROUND)
        sketch.line(position - 0.15, position + 0.15, 0.12, JOINT)
        tip = position + 2j * scene.model["length"] * jnp.exp(-1j * tilt)
        sketch.line(position, tip, 0.04, BODY)
        return sketch.picture

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        position, _, tilt, _ = after.data["state"]
        failed = (jnp.abs(position) > TRACK_LIMIT) | (jnp.abs(tilt) > TILT_LIMIT)
        if self.sutton_barto_reward:
            return Outcome(jnp.where(failed, -1.0, 0.0), failed)
        return Outcome(jnp.where(failed & before.memory["has_failed"], 0.0, 1.0), failed)
