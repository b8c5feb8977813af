"""A dog with 38 motors that stands, moves at a given speed, or fetches a thrown ball."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc.base import ControlTask, heading, hinge_state, in_frame, radius, readings_of
from mjxshift.tasks.dmc.rewards import bell, ramp, reciprocal, tent
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.lookup import (
    body_position,
    body_rotation,
    geom_position,
    index_of,
    site_position,
)

UPRIGHT = math.cos(math.radians(30))
_SECONDS = 15


class _Memory(NamedTuple):
    """The heights of the torso and pelvis that count as standing, and the dog's weight.

    The suite reads its first forces with the motors off. So the activations of the start are
    `waiting` here, and join `data.act` at the first step.
    """

    heights: jax.Array
    weight: jax.Array
    waiting: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Dog(ControlTask):
    frame_skip: int = 3

    domain: ClassVar = "dog"
    start_keys: ClassVar = ("qpos", "qvel", "act")

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        turn_key, push_key = jax.random.split(key)
        turn = heading(jax.random.uniform(turn_key, maxval=2 * jnp.pi))
        push = 2 * jax.random.normal(push_key, (3,))
        qvel = scene.data.qvel.at[:2].set(push[:2]).at[5].set(push[2])
        return scene.data.qpos.at[3:7].set(turn), qvel

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        model, (act_key, pose_key) = scene.model, jax.random.split(key)
        low, high = model.actuator_ctrlrange.T
        act = jax.random.uniform(act_key, low.shape, minval=low, maxval=high)
        memory = _Memory(
            0.9 * _heights(physics.kinematics(scene)),
            -model.opt.gravity[2] * model.body_subtreemass[index_of(scene, "body", "torso")],
            given_or(start, "act", act),
        )
        return super().reset(scene.replace(memory=memory), pose_key, start, physics)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        memory = scene.memory._replace(waiting=jnp.zeros_like(scene.memory.waiting))
        return super().step(
            scene.with_data(act=_act(scene)).replace(memory=memory), action, physics
        )

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        angles, velocities = hinge_state(scene)
        return {
            "joint_angles": angles,
            "joint_velocites": velocities,  # The suite's spelling.
            "torso_pelvis_height": _heights(scene),
            "z_projection": _verticals(scene).ravel(),
            "torso_com_velocity": _velocity(scene),
            "inertial_sensors": readings_of(scene, "accelerometer", "velocimeter", "gyro"),
            "foot_forces": readings_of(scene, "foot_L", "foot_R", "hand_L", "hand_R"),
            "touch_sensors": _touch(scene),
            "actuator_state": _act(scene),
        }

    def reward(self, scene: Scene) -> jax.Array:
        heights, weight, _ = scene.memory
        tall = bell(_heights(scene), heights, math.inf, margin=heights)
        upright = ramp(_verticals(scene)[:, 2], -1, UPRIGHT)
        on_paws = 0.9 + 0.1 * ramp(jnp.sum(_touch(scene)), 0, weight)
        return jnp.prod(tall) * jnp.prod(upright) * on_paws


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dog(_Dog):
    """`move_speed` is in m/s, forwards, and up to twice it earns as much; 0 asks for standing."""

    move_speed: float = 0.0

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 0 <= self.move_speed < math.inf:
            raise UsageError(f"'move_speed' must be 0 or more, not {self.move_speed}.")
        spec.geom("floor").size[:2] = _SECONDS * (self.move_speed or 1)
        walls = [spec.geom(f"wall_{side}") for side in ("px", "py", "nx", "ny")]
        cameras = map(spec.camera, ("ball", "head"))
        for part in (*walls, *cameras, spec.geom("target"), spec.body("ball")):
            spec.delete(part)

    def reward(self, scene: Scene) -> jax.Array:
        if not (speed := self.move_speed):
            return super().reward(scene)
        pace = tent(_velocity(scene)[0], speed, 2 * speed, margin=max(1, speed))
        return super().reward(scene) * (1 + 4 * pace) / 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fetch(_Dog):
    """The ball is thrown from near the wall towards the middle, where it is to be brought."""

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        dog_key, throw_key, aim_key = jax.random.split(key, 3)
        qpos, qvel = super().initial_state(scene, dog_key)
        most = jnp.array([2 * jnp.pi, 3, 5])
        azimuth, apex, speed = jax.random.uniform(throw_key, (3,), maxval=most)
        outwards = jnp.stack([jnp.sin(azimuth), jnp.cos(azimuth)])
        place = jnp.append(0.75 * radius(scene, "floor") * outwards, 0.05)
        aim = 0.05 * jax.random.normal(aim_key, (2,)) - outwards
        throw = jnp.append(speed * aim, jnp.sqrt(-2 * scene.model.opt.gravity[2] * apex))
        return qpos.at[-7:-4].set(place), qvel.at[-6:-3].set(throw)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        site = index_of(scene, "site", "head")
        head, frame = scene.data.site_xpos[site], scene.data.site_xmat[site]
        ball = geom_position(scene, "ball")
        closing = _point_velocity(scene, index_of(scene, "body", "ball"), ball)
        closing -= _point_velocity(scene, scene.model.site_bodyid[site], head)
        return {
            **super().readings(scene),
            "ball_state": jnp.append(in_frame(frame, ball - head), in_frame(frame, closing)),
            "target_position": in_frame(frame, geom_position(scene, "target") - head),
        }

    def reward(self, scene: Scene) -> jax.Array:
        ball, size = geom_position(scene, "ball"), radius(scene, "target")
        jaws = jnp.stack([site_position(scene, jaw) for jaw in ("upper_bite", "lower_bite")])
        bite = scene.model.site_size[index_of(scene, "site", "upper_bite"), 0]
        held = reciprocal(jnp.mean(jnp.linalg.norm(jaws - ball, axis=1)), 0, bite, margin=2)
        miss = jnp.linalg.norm(ball - geom_position(scene, "target"))
        fetched = reciprocal(miss, 0, size, margin=radius(scene, "floor"))
        # Near the target the dog may let go.
        reach = jnp.where(miss < 2 * size, 1, (1 + 6 * held) / 7)
        return super().reward(scene) * reach * (1 + fetched) / 2


def _act(scene: Scene) -> jax.Array:
    return scene.data.act + scene.memory.waiting


def _heights(scene: Scene) -> jax.Array:
    return jnp.stack([body_position(scene, body)[2] for body in ("torso", "pelvis")])


def _verticals(scene: Scene) -> jax.Array:
    """Returns the world's vertical along the axes of the skull, the torso and the pelvis."""
    return jnp.stack([body_rotation(scene, body)[2] for body in ("skull", "torso", "pelvis")])


def _velocity(scene: Scene) -> jax.Array:
    return in_frame(body_rotation(scene, "torso"), readings_of(scene, "torso_linvel"))


def _touch(scene: Scene) -> jax.Array:
    return readings_of(scene, "palm_L", "palm_R", "sole_L", "sole_R")


def _point_velocity(scene: Scene, body: int, point: jax.Array) -> jax.Array:
    spin, drift = scene.data.cvel[body].reshape(2, 3)
    return drift + jnp.cross(spin, point - scene.data.subtree_com[scene.model.body_rootid[body]])
