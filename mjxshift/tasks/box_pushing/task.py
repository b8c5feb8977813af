"""BoxPushing and its three rewards."""

import copy
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.tasks.box_pushing import panda
from mjxshift.tasks.draws import draw_until, given_or
from mjxshift.tasks.fancy.models import model_path
from mjxshift.tasks.fancy.sampling import between
from mjxshift.tasks.lookup import index_of
from mjxshift.tasks.mjcf import load_mjcf
from shifts import draws

_MODEL = "box_pushing/assets/box_pushing.xml"
_MARKERS = ("target_pos", "replan_target_pos")
_ARM, _BOX = np.s_[:7], np.s_[9:]
_BOX_START = (0.4, 0.3, -0.01, 0.0, 0.0, 0.0, 1.0)
_TOOL_OVER_BOX = (0.0, 0.0, 0.15)
_LEAST_PUSH, _TORQUE_SCALE = 0.3, 10.0


class Errors(NamedTuple):
    """How far the box is from the goal, in metres and in radians."""

    distance: jax.Array
    angle: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class BoxPushing(Task):
    """The action is the seven joints' torques, in tens of N m, beyond those that hold the arm.

    `qpos` holds those joints, the two fingers and the box. `box` and `goal` are each a position
    and a quaternion. Unless `qpos` is given, the arm starts with its rod in the box.
    """

    max_episode_steps: int = 100
    frame_skip: int = 10
    random_init: bool = False

    start_keys: ClassVar = ("qpos", "qvel", "box", "goal")
    observes_float64 = True
    energy_weight: ClassVar[float] = 0.02

    def make_model(self) -> mujoco.MjModel:
        return copy.copy(_compiled(model_path(_MODEL))[0])

    def action_space(self, mj_model: mujoco.MjModel) -> gymnasium.Space:
        return gymnasium.spaces.Box(-1, 1, (7,), np.float32)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        qpos = self._first_qpos(draws.fold_in(key, 0), start)
        goal = _pose_away_from(qpos[_BOX], draws.fold_in(key, 1))
        markers = jnp.tile(given_or(start, "goal", goal), (len(_MARKERS), 1))
        placed = scene.replace(memory={"energy": jnp.zeros(())}).with_data(
            qpos=qpos,
            qvel=start.get("qvel", scene.data.qvel),
            mocap_pos=markers[:, :3],
            mocap_quat=markers[:, 3:],
        )
        return physics.forward(placed)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        torque, limits = _TORQUE_SCALE * jnp.clip(action, -1, 1), jnp.array(panda.STRONGEST)
        ctrl = jnp.clip(torque + scene.data.qfrc_bias[_ARM], -limits, limits)
        after, effort = physics.step(scene.with_data(ctrl=ctrl)), jnp.sum(torque**2)
        after = after.replace(memory={"energy": scene.memory["energy"] + effort})
        errors, is_last = _errors(after), scene.t + 1 >= self.max_episode_steps
        reward = self.goal_reward(after, errors, is_last) - self.energy_weight * effort
        success = is_last & (errors.distance < 0.05) & (errors.angle < 0.5)
        info = {
            "episode_end": is_last,
            "box_goal_pos_dist": jnp.where(is_last, errors.distance, 0.0),
            "box_goal_rot_dist": jnp.where(is_last, errors.angle, 0.0),
            "episode_energy": jnp.where(is_last, after.memory["energy"], 0.0),
            "is_success": success,
            "num_steps": scene.t + 1,
        }
        return after, Outcome(reward - _posture_cost(after), success, info)

    def goal_reward(self, scene: Scene, errors: Errors, is_last: jax.Array) -> jax.Array:
        """Returns the part of a step's reward in which the three tasks differ."""
        raise NotImplementedError

    def observe(self, scene: Scene) -> jax.Array:
        poses = [*_pose(scene, "box_0"), *_pose(scene, _MARKERS[1])]
        return jnp.concatenate([scene.data.qpos[_ARM], scene.data.qvel[_ARM], *poses])

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        errors = _errors(scene)
        return {"final_distance": errors.distance, "final_angle": errors.angle}

    def training_defaults(self, algo: str, primitive: str | None) -> Mapping[str, Any]:
        if (algo, primitive) != ("episodic", "ProMP"):
            return {}
        # Wider tries mostly lift the rod out of the box.
        return {"steps": 100_000, "contexts": 64, "initial_std": 0.3, "covariance_rate": 0.2}

    def _first_qpos(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        if "qpos" in start:
            qpos = jnp.asarray(start["qpos"], float)
            return qpos.at[_BOX].set(given_or(start, "box", qpos[_BOX]))
        arm = _compiled(model_path(_MODEL))[1]
        box = _pose_on_table(key) if self.random_init else _BOX_START
        if self.random_init and "goal" in start:
            box = _pose_away_from(given_or(start, "goal", box), key)
        box = given_or(start, "box", box)
        if self.random_init or "box" in start:
            angles = arm.angles_for(box[:3] + jnp.array(_TOOL_OVER_BOX))
        else:
            angles = jnp.array(arm.angles_for_known(*np.add(_BOX_START[:3], _TOOL_OVER_BOX)))
        return jnp.concatenate([angles, jnp.zeros(2), box])


class BoxPushingDense(BoxPushing):
    """Charges for the box's errors at every step."""

    energy_weight = 0.0005

    def goal_reward(self, scene: Scene, errors: Errors, is_last: jax.Array) -> jax.Array:
        return -_goal_cost(errors)


class BoxPushingTemporalSparse(BoxPushing):
    """Charges for the box's errors, and for an arm that still moves, at the last step."""

    def goal_reward(self, scene: Scene, errors: Errors, is_last: jax.Array) -> jax.Array:
        cost = 100 * _goal_cost(errors) + 50 * jnp.linalg.norm(scene.data.qvel[_ARM])
        return jnp.where(is_last, -cost, 0.0)


class BoxPushingTemporalSpatialSparse(BoxPushing):
    """Pays at the last step, and only for a box within 10 cm of the goal."""

    def goal_reward(self, scene: Scene, errors: Errors, is_last: jax.Array) -> jax.Array:
        costs = jnp.array([1050 * errors.distance, 150 * errors.angle / jnp.pi])
        bonus = 300 - jnp.minimum(costs, 100).sum()
        return jnp.where(is_last & (errors.distance < 0.1), bonus, 0.0)


@functools.cache
def _compiled(path: Path) -> tuple[mujoco.MjModel, panda.Arm]:
    def edit(spec: mujoco.MjSpec) -> None:
        # Its friction overrides the table's, so a shift needs a name for it.
        spec.body("box_0").geoms[0].name = "box_floor"
        # These have no geoms. As mocap bodies they move with the data, and not the model.
        for name in _MARKERS:
            spec.body(name).mocap = True

    # MuJoCo has dropped this option, and always does what its value asks for.
    text = path.read_bytes().replace(b'collision="all"', b"")
    mj_model = load_mjcf(path, edit, {path.name: text})
    return mj_model, panda.Arm(mj_model)


def _pose_away_from(other: jax.Array, key: jax.Array) -> jax.Array:
    return draw_until(
        lambda pose: jnp.linalg.norm(pose[:2] - other[:2]) >= _LEAST_PUSH, _pose_on_table, key
    )


def _pose_on_table(key: jax.Array) -> jax.Array:
    x, y, half = between(key, np.array([0.3, -0.45, 0.0]), np.array([0.6, 0.45, np.pi]))
    return jnp.array([x, y, _BOX_START[2], jnp.sin(half), 0.0, 0.0, jnp.cos(half)])


def _pose(scene: Scene, body: str) -> tuple[jax.Array, jax.Array]:
    index = index_of(scene, "body", body)
    return scene.data.xpos[index], scene.data.xquat[index]


def _errors(scene: Scene) -> Errors:
    box, goal = _pose(scene, "box_0"), _pose(scene, _MARKERS[1])
    return Errors(jnp.linalg.norm(box[0] - goal[0]), _angle_between(box[1], goal[1]))


def _angle_between(first: Any, second: Any) -> jax.Array:
    """Of unit quaternions. Near zero, an arccosine would lose half the digits or be NaN."""
    chords = jnp.linalg.norm(first - second), jnp.linalg.norm(first + second)
    return 4 * jnp.arctan2(jnp.minimum(*chords), jnp.maximum(*chords))


def _goal_cost(errors: Errors) -> jax.Array:
    return 3.5 * errors.distance + errors.angle / jnp.pi


def _posture_cost(scene: Scene) -> jax.Array:
    """For joints past their limits, and for a rod that is far from the box or tilted."""
    angles, speeds = scene.data.qpos[_ARM], scene.data.qvel[_ARM]
    excess = jnp.abs(angles - jnp.clip(angles, *jnp.array(panda.RANGES)))
    excess += jnp.maximum(jnp.abs(speeds) - jnp.array(panda.FASTEST), 0)
    tip = scene.data.site_xpos[index_of(scene, "site", "rod_tip")]
    gap = jnp.clip(jnp.linalg.norm(tip - _pose(scene, "box_0")[0]), 0.05, 100)
    tilt = _angle_between(_pose(scene, "push_rod")[1], jnp.array(panda.DOWN))
    return excess.sum() + 2 * gap + jnp.where(tilt > jnp.pi / 4, tilt / jnp.pi, 0.0)
