"""A fish with a tail and two fins that rights itself, or swims to a target."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.base import ControlTask, in_frame, radius, target_writes, with_target
from mjxshift.tasks.dmc.rewards import bell
from mjxshift.tasks.draws import given_or, symmetric
from mjxshift.tasks.lookup import body_rotation, geom_position, index_of
from shifts import Writes


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Fish(ControlTask):
    frame_skip: int = 10

    domain: ClassVar = "fish"

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        qpos, (turn_key, joint_key) = scene.data.qpos, jax.random.split(key)
        turn, joints = jax.random.normal(turn_key, (4,)), symmetric(joint_key, 0.2, qpos[7:].shape)
        return jnp.concatenate([qpos[:3], turn / jnp.linalg.norm(turn), joints]), scene.data.qvel


@dataclasses.dataclass(frozen=True, kw_only=True)
class Upright(_Fish):
    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("target").rgba[3] = 0

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {**_posture(scene), "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        return bell(_posture(scene)["upright"], 1, 1, margin=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Swim(_Fish):
    start_keys: ClassVar = ("qpos", "qvel", "goal")

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        return target_writes(mj_model, 3)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        goal_key, pose_key = jax.random.split(key)
        drawn = jnp.array([0, 0, 0.2]) + symmetric(goal_key, jnp.array([0.4, 0.4, 0.1]), (3,))
        aimed = with_target(scene, given_or(start, "goal", drawn))
        return super().reset(aimed, pose_key, start, physics)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {**_posture(scene), "target": _to_target(scene), "velocity": scene.data.qvel}

    def reward(self, scene: Scene) -> jax.Array:
        reach = radius(scene, "mouth") + radius(scene, "target")
        near = bell(jnp.linalg.norm(_to_target(scene)), 0, reach, margin=2 * reach)
        return (7 * near + (1 + _posture(scene)["upright"]) / 2) / 8


def _posture(scene: Scene) -> dict[str, jax.Array]:
    return {"joint_angles": scene.data.qpos[7:], "upright": body_rotation(scene, "torso")[2, 2]}


def _to_target(scene: Scene) -> jax.Array:
    mouth = scene.data.geom_xmat[index_of(scene, "geom", "mouth")]
    return in_frame(mouth, geom_position(scene, "target") - geom_position(scene, "mouth"))
