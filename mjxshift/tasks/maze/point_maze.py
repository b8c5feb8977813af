"""A ball that is pushed along x and y to a goal in a maze."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import jax
import jax.core
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.tasks.draws import given_or, symmetric
from mjxshift.tasks.lookup import index_of
from mjxshift.tasks.maze.layout import Layout
from mjxshift.tasks.registry import require_extra
from shifts import Writes

GOAL_RADIUS = 0.45
MAX_SPEED = 5.0
PLACEMENT_NOISE = 0.25


@dataclasses.dataclass(frozen=True, kw_only=True)
class PointMaze(Task):
    """Reaching the goal ends the episode unless `continuing_task`; then `reset_target` moves it.

    `start` takes `goal` and `qpos` as points, or `goal_cell` and `reset_cell` as row and column.
    """

    maze_map: Any = dataclasses.field(default="U_MAZE", hash=False)
    max_episode_steps: int = 300
    reward_type: Literal["sparse", "dense"] = "sparse"
    continuing_task: bool = True
    reset_target: bool = False

    start_keys: ClassVar = ("qpos", "qvel", "goal", "goal_cell", "reset_cell")
    observes_float64 = True

    @functools.cached_property
    def layout(self) -> Layout:
        require_extra("robotics", "PointMaze")
        return Layout(self.maze_map)

    def make_model(self) -> mujoco.MjModel:
        return self.layout.make_model()

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        marker = np.zeros(mj_model.site_pos.shape, bool)
        marker[mj_model.site("target").id, :2] = True
        return Writes({"site_pos": marker})

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        goal_key, ball_key, noise_key = jax.random.split(key, 3)
        goal_noise, ball_noise = symmetric(noise_key, PLACEMENT_NOISE, (2, 2))
        goal_cell = self._centre(start, "goal_cell", jax.random.choice(goal_key, self.layout.goals))
        goal = given_or(start, "goal", goal_cell + goal_noise)
        elsewhere = jnp.linalg.norm(self.layout.starts - goal, axis=1) > 0.5
        drawn = jax.random.choice(ball_key, self.layout.starts, p=elsewhere / elsewhere.sum())
        ball = self._centre(start, "reset_cell", drawn) + ball_noise
        return super().reset(_aimed(scene, goal, goal), key, {"qpos": ball, **start}, physics)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        braked = jnp.clip(scene.data.qvel, -MAX_SPEED, MAX_SPEED)
        after = physics.step(scene.with_data(qvel=braked, ctrl=jnp.clip(action, -1, 1)))
        ball, goal = after.data.qpos, self.goal(scene)
        success = _reaches(ball, goal)
        moves = self.continuing_task and self.reset_target and len(self.layout.goals) > 1
        after = _aimed(after, self._next_goal(after) if moves else goal, shown=goal)
        ends = self.compute_terminated(ball, goal)
        return after, Outcome(self.compute_reward(ball, goal), ends, {"success": success})

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        """Returns the (...) rewards for (..., 2) points; NumPy arrays give a NumPy array."""
        if self.reward_type == "sparse":
            return _reaches(achieved_goal, desired_goal).astype(float)
        distance = _distance(achieved_goal, desired_goal)
        return (jnp if isinstance(distance, jax.Array) else np).exp(-distance)

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        return _reaches(achieved_goal, desired_goal) & (not self.continuing_task)

    def compute_truncated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> bool:
        """Only the time limit cuts an episode short, whatever its goal."""
        return False

    def observe(self, scene: Scene) -> dict[str, jax.Array]:
        return {
            "observation": super().observe(scene),
            "achieved_goal": scene.data.qpos,
            "desired_goal": scene.memory["shown"],
        }

    def reset_info(self, scene: Scene) -> Mapping[str, Any]:
        return {"success": _reaches(scene.data.qpos, self.goal(scene))}

    def goal(self, scene: Scene) -> jax.Array:
        return scene.memory["goal"]

    def _next_goal(self, scene: Scene) -> jax.Array:
        def redraw(carry: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            cell_key, noise_key = jax.random.split(jax.random.fold_in(scene.step_key, carry[0]))
            cell = jax.random.choice(cell_key, self.layout.goals)
            return carry[0] + 1, cell + symmetric(noise_key, PLACEMENT_NOISE, (2,))

        return jax.lax.while_loop(
            lambda carry: _reaches(scene.data.qpos, carry[1]), redraw, (0, self.goal(scene))
        )[1]

    def _centre(self, start: Mapping[str, Any], name: str, drawn: jax.Array) -> jax.Array:
        if name not in start:
            return drawn
        cell = given_or(start, name, drawn)
        if not isinstance(start[name], jax.core.Tracer):
            self.layout.check_cell(name, np.asarray(start[name]))
        # A traced cell cannot be refused, so one that is not free makes the episode diverge.
        is_free = (cell == np.argwhere(~self.layout.walls)).all(1).any()
        return jnp.where(is_free, self.layout.centre(cell), jnp.nan)


def _distance(ball: Any, goal: Any) -> Any:
    return ((ball - goal) ** 2).sum(-1) ** 0.5


def _reaches(ball: Any, goal: Any) -> Any:
    return _distance(ball, goal) <= GOAL_RADIUS


def _aimed(scene: Scene, goal: jax.Array, shown: jax.Array) -> Scene:
    """The step that moves the goal still shows the old one, as in the original."""
    markers = scene.model.site_pos.at[index_of(scene, "site", "target"), :2].set(goal)
    return scene.with_model(site_pos=markers).replace(memory={"goal": goal, "shown": shown})
