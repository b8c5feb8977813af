"""AdroitHandDoor as a native task: undo a latch and swing a door open with a hand of 24 joints."""

import dataclasses
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError, unknown_name
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.lookup import index_of, site_position
from mjxshift.tasks.mjcf import load_mjcf
from mjxshift.tasks.registry import require_extra
from shifts import Writes

OPEN = 1.35
"""The angle of the door, in radians, that counts as success."""

_REWARD_TYPES = ("dense", "sparse")
_BONUSES = {0.2: 2.0, 1.0: 8.0, OPEN: 10.0}
_FRAME_RANGE = ((-0.3, 0.25, 0.252), (-0.2, 0.35, 0.35))
# The first and last of a run of servos, and their gain.
_SERVOS = (("A_WRJ1", "A_WRJ0", 10.0), ("A_FFJ3", "A_THJ0", 1.0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Door(Task):
    """An action from -1 to 1 spans each servo's range. A reset draws `door_body_pos`."""

    max_episode_steps: int = 200
    frame_skip: int = 5
    reward_type: Literal["dense", "sparse"] = "dense"

    start_keys: ClassVar = ("qpos", "qvel", "door_body_pos")
    default_camera_config: ClassVar[Mapping[str, Any]] = {"distance": 1.5, "azimuth": 90.0}
    observes_float64 = True

    def __post_init__(self) -> None:
        if self.reward_type not in _REWARD_TYPES:
            raise UsageError(unknown_name("reward_type", self.reward_type, _REWARD_TYPES))

    def make_model(self) -> mujoco.MjModel:
        require_extra("robotics", type(self).__name__)
        # Importing the package would print a notice and replace some of Gymnasium's ids.
        package = importlib.util.find_spec("gymnasium_robotics")
        assert package is not None and package.origin is not None
        model = load_mjcf(Path(package.origin).parent / "envs/assets/adroit_hand/adroit_door.xml")
        for first, last, gain in _SERVOS:
            run = slice(model.actuator(first).id, model.actuator(last).id + 1)
            model.actuator_gainprm[run, :3] = gain, 0, 0
            model.actuator_biasprm[run, :3] = 0, -gain, 0
        return model

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1.0, 1.0, (mj_model.nu,), np.float32)

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        moved = np.zeros(mj_model.body_pos.shape, bool)
        moved[mj_model.body("frame").id] = True
        return Writes({"body_pos": moved})

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        low, high = jnp.array(_FRAME_RANGE)
        place = given_or(start, "door_body_pos", jax.random.uniform(key, (3,), float, low, high))
        bodies = scene.model.body_pos.at[index_of(scene, "body", "frame")].set(place)
        # An action keeps its meaning under a shift of the ranges.
        placed = scene.with_model(body_pos=bodies).replace(memory=scene.model.actuator_ctrlrange)
        return super().reset(placed, key, start, physics)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        low, high = scene.memory.T
        ctrl = (low + high) / 2 + jnp.clip(action, -1, 1) * (high - low) / 2
        return super().step(scene, ctrl, physics)

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        angle = after.data.qpos[-2]
        info = {"success": angle >= OPEN}
        if self.reward_type == "sparse":
            return Outcome(jnp.where(info["success"], 10.0, -0.1), info=info)
        palm, handle = _palm_and_handle(after)
        # Gymnasium-Robotics' v1 adds the distance, where D4RL's task subtracts it.
        reward = 0.1 * (jnp.linalg.norm(palm - handle) - (angle - 1.57) ** 2)
        reward -= 1e-5 * jnp.sum(after.data.qvel**2)
        reward += sum(bonus * (angle > past) for past, bonus in _BONUSES.items())
        return Outcome(reward, info=info)

    def observe(self, scene: Scene) -> jax.Array:
        qpos, (palm, handle) = scene.data.qpos, _palm_and_handle(scene)
        door, latch = qpos[-2:]
        is_ajar = jnp.where(door > 1, 1.0, -1.0)
        return jnp.hstack([qpos[1:-2], latch, door, palm, handle, palm - handle, is_ajar])


def _palm_and_handle(scene: Scene) -> tuple[jax.Array, jax.Array]:
    return site_position(scene, "S_grasp"), site_position(scene, "S_handle")
