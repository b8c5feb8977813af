"""What the jumping and throwing tasks share: a Gymnasium robot, a goal, and its greatest height."""

import dataclasses
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.sampling import between
from mjxshift.tasks.lookup import body_position
from shifts import draws

_ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Jumper(Task):
    """`scene.memory` is a dict that holds the scalar `goal` and `max_height`.

    The observation is `qpos` without the root's place on the floor, `qvel` and the goal.

    Attributes:
        robot: the name of Gymnasium's MJCF file.
        floor_axes: how many leading entries of `qpos` give the root's place on the floor.
        speed_limit: observed velocities are clipped to it.
        goal_range: the goal is uniform in it.
    """

    frame_skip: int = 4
    ctrl_cost_weight: float = 1e-3
    exclude_current_positions_from_observation: bool = True

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "goal")
    robot: ClassVar[str]
    floor_axes: ClassVar[int] = 1
    speed_limit: ClassVar[float] = 10.0
    goal_range: ClassVar[tuple[float, float]]
    observes_float64 = True

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Makes this task's model out of Gymnasium's."""

    def arrange(self, scene: Scene) -> Scene:
        """Sets up what depends on the goal, and whatever else the memory is to hold."""
        return scene

    def track(self, scene: Scene) -> Mapping[str, Any]:
        """Returns the entries of the memory that a step changes, besides `max_height`."""
        return {}

    def draw_goal(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        return given_or(start, "goal", between(key, *self.goal_range))

    @property
    def hidden_positions(self) -> int:
        """How many leading entries of `qpos` the observation leaves out."""
        return self.floor_axes * self.exclude_current_positions_from_observation

    def make_model(self) -> mujoco.MjModel:
        with quiet_mujoco(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*'settotalmass' is deprecated")
            spec = mujoco.MjSpec.from_file(str(_ASSETS / self.robot))
            self.edit(spec)
            # A pair of geoms has the sum of their margins. In MuJoCo 2.3.3, on which these tasks
            # were defined, it had the larger one.
            for geom in spec.geoms:
                geom.margin /= 2
            return spec.compile()

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        memory = {"goal": self.draw_goal(draws.fold_in(key, 0), start), "max_height": jnp.zeros(())}
        scene = self.arrange(scene.replace(memory=memory))
        return super().reset(scene, draws.fold_in(key, 1), start, physics)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        after = physics.step(scene.with_data(ctrl=action))
        highest = jnp.maximum(after.memory["max_height"], height_of(after))
        after = after.replace(memory={**after.memory, **self.track(after), "max_height": highest})
        outcome = self.judge(scene, action, after, physics.dt)
        effort = self.ctrl_cost_weight * jnp.sum(action**2)
        return after, outcome._replace(reward=outcome.reward - effort)

    def observe(self, scene: Scene) -> jax.Array:
        velocities = jnp.clip(scene.data.qvel, -self.speed_limit, self.speed_limit)
        positions = scene.data.qpos[self.hidden_positions :]
        return jnp.concatenate([positions, velocities, self.goal_entries(scene)])

    def goal_entries(self, scene: Scene) -> jax.Array:
        return scene.memory["goal"][None]

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"max_height": scene.memory["max_height"]}

    def paid_at_end(self, before: Scene, terminated: Any, amount: Any) -> jax.Array:
        return jnp.where(terminated | (before.t + 1 >= self.max_episode_steps), amount, 0.0)


def height_of(scene: Scene) -> jax.Array:
    return body_position(scene, "torso")[2]


def heights(scene: Scene) -> dict[str, jax.Array]:
    return {"height": height_of(scene), "max_height": scene.memory["max_height"]}


def with_prop_at_goal(scene: Scene) -> Scene:
    """Moves the model's one mocap body along x."""
    return scene.with_data(mocap_pos=scene.memory["goal"] * np.eye(1, 3))
