"""A car too weak to climb out of its valley without rocking first (Moore, 1990)."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.rendering.sketch import BODY, GOAL, GROUND, Sketch
from mjxshift.tasks.classic.base import ClassicTask, box, symmetric_box, uniform_start

LEFT_WALL, RIGHT_END = -1.2, 0.6
MAX_SPEED = 0.07


@dataclasses.dataclass(frozen=True, kw_only=True)
class MountainCar(ClassicTask):
    """The state is the position and the distance covered per step. There is no clock."""

    max_episode_steps: int = 200
    goal_velocity: float = 0.0

    size: ClassVar = 2
    goal_position: ClassVar[float] = 0.5

    def constants(self) -> Mapping[str, Any]:
        return {"gravity": 0.0025, "force": 0.001}

    def action_space(self, mj_model: Any) -> gymnasium.Space:
        return gymnasium.spaces.Discrete(3)

    def observation_space(self, sample: Any) -> gymnasium.Space:
        return box([LEFT_WALL, -MAX_SPEED], [RIGHT_END, MAX_SPEED])

    def draw(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        return jnp.append(uniform_start(key, 1, start, -0.6, -0.4), 0.0)

    def thrust(self, constants: Mapping[str, Any], action: Any) -> jax.Array:
        return (action - 1) * constants["force"]

    def advance(self, constants: Mapping[str, Any], state: jax.Array, action: Any) -> jax.Array:
        position, speed = state
        speed += self.thrust(constants, action) - constants["gravity"] * jnp.cos(3 * position)
        speed = jnp.clip(speed, -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(position + speed, LEFT_WALL, RIGHT_END)
        return jnp.stack([position, jnp.where((position <= LEFT_WALL) & (speed < 0), 0, speed)])

    def has_arrived(self, scene: Scene) -> jax.Array:
        position, speed = scene.data["state"]
        return (position >= self.goal_position) & (speed >= self.goal_velocity)

    def render(self, scene: Scene, width: int, height: int) -> jax.Array:
        def on_slope(x: Any) -> jax.Array:
            return x + 1j * jnp.sin(3 * x) / 3

        sketch = Sketch(width, height, (LEFT_WALL + RIGHT_END) / 2, RIGHT_END - LEFT_WALL)
        sketch.fill(sketch.points.imag < on_slope(sketch.points.real).imag, GROUND)
        sketch.line(on_slope(self.goal_position), on_slope(self.goal_position) + 0.2j, 0.01, GOAL)
        sketch.dot(on_slope(scene.data["state"][0]) + 0.05j, 0.05, BODY)
        return sketch.picture

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        return Outcome(-1.0, self.has_arrived(after))


@dataclasses.dataclass(frozen=True, kw_only=True)
class MountainCarContinuous(MountainCar):
    max_episode_steps: int = 999

    goal_position: ClassVar[float] = 0.45

    def constants(self) -> Mapping[str, Any]:
        return {"gravity": 0.0025, "power": 0.0015}

    def action_space(self, mj_model: Any) -> gymnasium.Space:
        return symmetric_box(1)

    def thrust(self, constants: Mapping[str, Any], action: Any) -> jax.Array:
        return jnp.clip(action[0], -1, 1) * constants["power"]

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        arrived = self.has_arrived(after)
        return Outcome(100.0 * arrived - 0.1 * action[0] ** 2, arrived)
