"""FetchReach, FetchPush, FetchSlide and FetchPickAndPlace, as in Gymnasium-Robotics' v4."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.tasks.draws import draw_until, given_or, symmetric
from mjxshift.tasks.fetch.robot import (
    DOWNWARDS,
    FINGERS,
    Setup,
    euler_angles,
    settled,
    site_velocity,
)
from shifts import Parameter
from shifts.model.parameters import PARAMETERS

_CLEARANCE = 0.1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fetch(Task):
    """An action moves the gripper's target in x, y and z, and opens the fingers.

    `scene.memory` is the goal. `start` may also hold `goal` and `object`, both (3,) positions.
    """

    max_episode_steps: int = 50
    frame_skip: int = 20
    reward_type: Literal["sparse", "dense"] = "sparse"
    distance_threshold: float = 0.05

    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "goal", "object")
    setup: ClassVar[Setup]
    fingers_locked: ClassVar[bool] = True
    object_range: ClassVar[float] = 0.15
    goal_range: ClassVar[float] = 0.15
    default_camera_config: ClassVar[Mapping[str, Any]] = {
        "distance": 2.5,
        "azimuth": 132.0,
        "elevation": -14.0,
        "lookat": (1.3, 0.75, 0.55),
    }
    observes_float64 = True

    @property
    def _model(self) -> mujoco.MjModel:
        return settled(self.setup)[0]

    @property
    def _rest(self) -> mujoco.MjData:
        return settled(self.setup)[1]

    def _rest_site(self, name: str) -> np.ndarray:
        # JAX remembers the precision of an array that it has seen, so shared ones go in as copies.
        return self._rest.site(name).xpos.copy()

    def make_model(self) -> mujoco.MjModel:
        return copy.copy(self._model)

    def parameters(self) -> Mapping[str, Parameter]:
        fingers = {"finger_gear": PARAMETERS["actuator_gear"]} if self._model.nu else {}
        return {**PARAMETERS, "actuator_gear": Parameter("sensor_cutoff"), **fingers}

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1.0, 1.0, (4,), np.float32)

    def draw_goal(self, key: jax.Array) -> jax.Array:
        """By default on the table, around the gripper's start."""
        goal = self._near_gripper(key)
        return goal.at[2].set(self._rest_site("object0")[2])

    def _near_gripper(self, key: jax.Array) -> jax.Array:
        return self._rest_site("robot0:grip") + symmetric(key, self.goal_range, (3,))

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        object_key, goal_key = jax.random.split(key)
        qpos = jnp.asarray(self._rest.qpos.copy())
        if self.setup.object_pos is not None:
            offset = draw_until(
                lambda offset: jnp.linalg.norm(offset) >= _CLEARANCE,
                lambda key: symmetric(key, self.object_range, (2,)),
                object_key,
            )
            at = self._model.joint("object0:joint").qposadr[0]
            qpos = qpos.at[at : at + 2].set(self._rest_site("robot0:grip")[:2] + offset)
            qpos = qpos.at[at : at + 3].set(given_or(start, "object", qpos[at : at + 3]))
        goal = given_or(start, "goal", self.draw_goal(goal_key))
        marker = self._model.site("target0")
        on_floor = goal - self._model.body_pos[marker.bodyid[0]]
        scene = scene.with_model(site_pos=scene.model.site_pos.at[marker.id].set(on_floor))
        scene = scene.with_data(
            time=self._rest.time,
            qpos=start.get("qpos", qpos),
            qvel=start.get("qvel", self._rest.qvel.copy()),
        )
        return physics.forward(scene.replace(memory=goal))

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        action, data, mj_model = jnp.clip(action, -1.0, 1.0), scene.data, self._model
        gripper = mj_model.body("robot0:gripper_link").id
        scene = scene.with_data(
            mocap_pos=data.xpos[gripper, None] + scene.model.sensor_cutoff * action[:3],
            mocap_quat=data.xquat[gripper, None] + np.array(DOWNWARDS),
        )
        if not self.fingers_locked:
            driven = mj_model.jnt_qposadr[mj_model.actuator_trnid[:, 0]]
            scene = scene.with_data(ctrl=data.qpos[driven] + action[3])
        scene = physics.step(scene)
        if self.fingers_locked:
            closed = scene.data.qpos.at[self._fingers("qposadr")].set(0.0)
            scene = physics.forward(scene.with_data(qpos=closed))
        reward = self.compute_reward(self._achieved(scene), scene.memory)
        return scene, Outcome(reward, info={"is_success": self.metrics(scene)["final_success"]})

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        """Papers on these tasks count an episode only if it ends at the goal."""
        distance = jnp.linalg.norm(self._achieved(scene) - scene.memory)
        success = (distance < self.distance_threshold).astype(float)
        return {"final_success": success, "final_distance": distance}

    def observe(self, scene: Scene) -> dict[str, jax.Array]:
        """Velocities are multiplied by the control period, which no latency shift stretches."""
        data, mj_model = scene.data, self._model
        dt = scene.model.opt.timestep * self.frame_skip
        grip = mj_model.site("robot0:grip").id
        grip_pos, grip_vel = data.site_xpos[grip], site_velocity(mj_model, data, grip)[0]
        fingers = data.qpos[self._fingers("qposadr")]
        if self.setup.object_pos is None:
            parts = [grip_pos, fingers]
        else:
            site = mj_model.site("object0").id
            pos, (linear, angular) = data.site_xpos[site], site_velocity(mj_model, data, site)
            angles = euler_angles(data.site_xmat[site])
            parts = [grip_pos, pos, pos - grip_pos, fingers, angles]
            parts += [(linear - grip_vel) * dt, angular * dt]
        parts += [grip_vel * dt, data.qvel[self._fingers("dofadr")] * dt]
        return {
            "observation": jnp.concatenate(parts),
            "achieved_goal": self._achieved(scene),
            "desired_goal": scene.memory,
        }

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> Any:
        """Returns the (...) rewards for (..., 3) goals; NumPy arrays give a NumPy array."""
        in_jax = isinstance(achieved_goal, jax.Array) or isinstance(desired_goal, jax.Array)
        xp: Any = jnp if in_jax else np
        distance = xp.linalg.norm(xp.asarray(achieved_goal) - xp.asarray(desired_goal), axis=-1)
        if self.reward_type == "dense":
            return -distance
        return -(distance > self.distance_threshold).astype(np.float32)

    def compute_terminated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> bool:
        """Reaching the goal ends no episode."""
        return False

    def compute_truncated(self, achieved_goal: Any, desired_goal: Any, info: Any = None) -> bool:
        """Only the time limit cuts an episode short, whatever its goal."""
        return False

    def _achieved(self, scene: Scene) -> jax.Array:
        name = "robot0:grip" if self.setup.object_pos is None else "object0"
        return scene.data.site_xpos[self._model.site(name).id]

    def _fingers(self, address: str) -> np.ndarray:
        return np.concatenate([getattr(self._model.joint(name), address) for name in FINGERS])


class FetchReach(Fetch):
    """Move the gripper to a point in the air."""

    setup = Setup("reach.xml", (0.4049, 0.48), 0.2, None)
    start_keys = ("qpos", "qvel", "goal")

    def draw_goal(self, key: jax.Array) -> jax.Array:
        return self._near_gripper(key)


class FetchPush(Fetch):
    """Push a block to a point on the table."""

    setup = Setup("push.xml", (0.405, 0.48), 0.0, (1.25, 0.53, 0.4))


class FetchSlide(Fetch):
    """Hit a puck so that it stops at a point out of reach."""

    setup = Setup("slide.xml", (0.05, 0.48), -0.02, (1.7, 1.1, 0.41))
    object_range = 0.1
    goal_range = 0.3

    def draw_goal(self, key: jax.Array) -> jax.Array:
        return super().draw_goal(key).at[0].add(0.4)


class FetchPickAndPlace(Fetch):
    """Bring a block to a point that is above the table in half of the episodes."""

    setup = Setup("pick_and_place.xml", (0.405, 0.48), 0.2, (1.25, 0.53, 0.4))
    fingers_locked = False

    def draw_goal(self, key: jax.Array) -> jax.Array:
        place_key, coin_key, height_key = jax.random.split(key, 3)
        height = jax.random.bernoulli(coin_key) * jax.random.uniform(height_key, maxval=0.45)
        return super().draw_goal(place_key).at[2].add(height)
