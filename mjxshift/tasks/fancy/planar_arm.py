"""What the arms without a physics engine share: a chain of links, driven by torque or speed."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.planar_geometry import chain, crosses_itself, distance_to
from shifts import Parameter, draws

TIMESTEP = 0.01
SUCCESS_DISTANCE = 0.005

_MARKS = {"goal": (220, 50, 50), "via_point": (40, 160, 70)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlanarArm(Task):
    """`scene.data` holds `qpos` and `qvel`, and `scene.memory` is a dict that holds the `goal`.

    The observation is cos q, sin q, q̇, the task's own entries, and the number of steps taken.

    Attributes:
        by_torque: whether the action is the joints' acceleration; otherwise it is their velocity.
        first_angle: of the first joint, without `random_start`.
    """

    max_episode_steps: int = 200
    n_links: int = 5
    random_start: bool = False
    allow_self_collision: bool = False

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "random_start", "goal")
    by_torque: ClassVar[bool] = False
    first_angle: ClassVar[float] = np.pi / 2
    observes_float64 = True

    def __post_init__(self) -> None:
        if not 1 <= self.n_links <= 100:
            raise UsageError(f"'n_links' must be from 1 to 100, not {self.n_links}.")

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> dict[str, jax.Array]:
        """Returns the memory with which an episode begins."""
        raise NotImplementedError

    def own_entries(self, scene: Scene, tip: jax.Array) -> list[jax.Array]:
        return [tip - scene.memory["goal"]]

    def is_ground(self, scene: Scene, x: jax.Array, y: jax.Array) -> Any:
        return False

    def constants(self) -> Mapping[str, Any]:
        return {"link_length": np.ones(self.n_links), "actuator_gear": np.ones(self.n_links)}

    def parameters(self) -> Mapping[str, Parameter]:
        return {name: Parameter(name, positive=name == "link_length") for name in self.constants()}

    def variables(self) -> Mapping[str, Any]:
        return {"qpos": np.zeros(self.n_links), "qvel": np.zeros(self.n_links)}

    def control_period(self, mj_model: Any) -> float:
        return TIMESTEP * self.frame_skip

    def action_space(self, mj_model: Any) -> gymnasium.Space:
        reach = np.full(self.n_links, 1000 if self.by_torque else 2 * np.pi, np.float32)
        return gymnasium.spaces.Box(-reach, reach)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        drawn = np.pi / 4 + np.pi / 2 * draws.uniform(draws.fold_in(key, 0))
        first = jnp.where(start.get("random_start", self.random_start), drawn, self.first_angle)
        qpos = given_or(start, "qpos", scene.data["qpos"].at[0].set(first))
        scene = scene.with_data(qpos=qpos, qvel=given_or(start, "qvel", scene.data["qvel"]))
        return scene.replace(memory=self.layout(draws.fold_in(key, 1), start))

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        after = self.advance(scene, action, physics.dt)
        return after, self.judge(scene, action, after, physics.dt)

    def advance(self, scene: Scene, action: Any, dt: Any) -> Scene:
        qpos, qvel = scene.data["qpos"], scene.data["qvel"]
        drive = scene.model["actuator_gear"] * action
        if not self.by_torque:
            return scene.with_data(qpos=qpos + dt * drive, qvel=drive)
        # The sum of dt / TIMESTEP semi-implicit Euler steps.
        mean_velocity = qvel + (dt + TIMESTEP) / 2 * drive
        return scene.with_data(qpos=qpos + dt * mean_velocity, qvel=qvel + dt * drive)

    def observe(self, scene: Scene) -> jax.Array:
        qpos, own = scene.data["qpos"], self.own_entries(scene, joints_of(scene)[-1])
        steps = jnp.asarray(scene.t, float)[None]
        return jnp.concatenate([jnp.cos(qpos), jnp.sin(qpos), scene.data["qvel"], *own, steps])

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"final_distance": jnp.linalg.norm(joints_of(scene)[-1] - scene.memory["goal"])}

    def hits_itself(self, scene: Scene, joints: jax.Array) -> jax.Array:
        if self.allow_self_collision:
            return jnp.bool_(False)
        return jnp.any(jnp.abs(scene.data["qpos"]) > np.pi) | crosses_itself(joints)

    def render(self, scene: Scene, width: int, height: int) -> jax.Array:
        pixel = 2.2 * self.n_links / min(width, height)
        x, y = jnp.meshgrid(
            (jnp.arange(width) - (width - 1) / 2) * pixel,
            ((height - 1) / 2 - jnp.arange(height)) * pixel,
        )
        thickness = max(0.012 * self.n_links, pixel)
        layers = [(self.is_ground(scene, x, y), (120, 120, 120))]
        for name in filter(scene.memory.__contains__, _MARKS):
            mark = scene.memory[name]
            layers.append((jnp.hypot(x - mark[0], y - mark[1]) < 2 * thickness, _MARKS[name]))
        layers.append((distance_to(joints_of(scene), x, y) < thickness, (25, 100, 180)))
        picture = jnp.full((height, width, 3), 255, jnp.uint8)
        for covered, colour in layers:
            picture = jnp.where(
                jnp.asarray(covered)[..., None], np.array(colour, np.uint8), picture
            )
        return picture


def joints_of(scene: Scene) -> jax.Array:
    """Returns the (n + 1, 2) positions of the joints and, last, of the tip."""
    return chain(scene.data["qpos"], scene.model["link_length"])
