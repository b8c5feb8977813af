"""A four-legged robot that rights itself and walks, climbs out of a bowl, or fetches a ball."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc import bowl
from mjxshift.tasks.dmc.base import ControlTask, heading, hinge_state, in_frame, radius, readings_of
from mjxshift.tasks.dmc.rewards import ramp, tent
from mjxshift.tasks.dmc.solids import Solids
from mjxshift.tasks.draws import MAX_DRAWS, given_or, symmetric
from mjxshift.tasks.lookup import body_position, body_rotation, index_of, site_position
from shifts import Writes

RISE = 0.01
"""The robot starts at the least multiple of this height at which it touches nothing."""

_SECONDS = 20
# Upright, the toes graze the floor at a multiple of `RISE`, and rounding must not make that touch.
_GRAZE = 1e-6
# In free fall the accelerometer and the toes' sensors read less than this.
_WEIGHTLESS = 1e-2
_TOES = ("front_left", "front_right", "back_right", "back_left")
_LOADS = tuple(f"{load}_toe_{toe}" for load in ("force", "torque") for toe in _TOES)
_RAYS = tuple(f"rf_{row}{column}" for row in range(4) for column in range(5))


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Quadruped(ControlTask):
    frame_skip: int = 4

    domain: ClassVar = "quadruped"
    start_keys: ClassVar[tuple[str, ...]] = ("qpos", "qvel", "act")

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        turn = jax.random.normal(key, (4,))
        return scene.data.qpos.at[3:7].set(turn / jnp.linalg.norm(turn)), scene.data.qvel

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        qpos, qvel = self.initial_state(scene, key)
        if "qpos" not in start:
            qpos = qpos.at[2].set(self._clear_height(scene.with_data(qpos=qpos), physics))
        state = {"qpos": qpos, "qvel": qvel, "act": scene.data.act}
        return physics.forward(scene.with_data(**{n: start.get(n, v) for n, v in state.items()}))

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {
            "egocentric_state": jnp.concatenate([*hinge_state(scene), scene.data.act]),
            "torso_velocity": readings_of(scene, "velocimeter"),
            "torso_upright": body_rotation(scene, "torso")[2, 2],
            "imu": readings_of(scene, "imu_accel", "imu_gyro"),
            "force_torque": jnp.arcsinh(readings_of(scene, *_LOADS)),
        }

    def _clear_height(self, scene: Scene, physics: Physics) -> jax.Array:
        """Returns the torso's height at the start, in this pose."""
        own = scene.model.body_rootid[scene.model.geom_bodyid] == index_of(scene, "body", "torso")
        level = scene.with_data(qpos=scene.data.qpos.at[2].set(0))
        geoms = Solids.of(physics.kinematics(level)).take(np.flatnonzero(own))
        depth = jnp.max(geoms.extent((0, 0, 1)) - geoms.centre[2])
        return jnp.maximum(RISE * jnp.ceil((depth - _GRAZE) / RISE), depth + _GRAZE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Move(_Quadruped):
    """`desired_speed` is in m/s, along the torso's own forward axis."""

    desired_speed: float = 0.5

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 0 < self.desired_speed < math.inf:
            raise UsageError(f"'desired_speed' must be positive, not {self.desired_speed}.")
        spec.geom("floor").size[:2] = _SECONDS * self.desired_speed
        _remove_arena(spec)
        _remove_terrain(spec)

    def reward(self, scene: Scene) -> jax.Array:
        speed = readings_of(scene, "velocimeter")[0]
        return _upright(scene) * ramp(speed, -self.desired_speed, self.desired_speed)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Escape(_Quadruped):
    """Each episode draws the `bumps`, (30, 30) factors of the bowl's height 2 m apart."""

    start_keys: ClassVar = (*_Quadruped.start_keys, "bumps")

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("floor").size[:2] = 40
        _remove_arena(spec)

    def make_model(self) -> mujoco.MjModel:
        mj_model = super().make_model()
        mj_model.hfield_data[:] = bowl.mean_heights().ravel()
        return mj_model

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        return Writes({"hfield_data": np.ones(mj_model.nhfielddata, bool)})

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        bump_key, pose_key = jax.random.split(key)
        heights = bowl.heights(given_or(start, "bumps", bowl.draw_bumps(bump_key)))
        # No collider must see heights that are not numbers. The episode diverges instead.
        is_sound = jnp.all(jnp.abs(heights) < mujoco.mjMAXVAL)
        shaped = scene.with_model(hfield_data=jnp.where(is_sound, heights.ravel(), 0))
        placed = super().reset(shaped, pose_key, start, physics)
        return placed.with_data(qvel=jnp.where(is_sound, placed.data.qvel, jnp.nan))

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        distances = readings_of(scene, *_RAYS)
        return {
            **super().readings(scene),
            "origin": _seen(scene, jnp.zeros(3)),
            "rangefinder": jnp.where(distances < 0, 1, jnp.tanh(distances)),
        }

    def reward(self, scene: Scene) -> jax.Array:
        distance = jnp.linalg.norm(site_position(scene, "workspace"))
        return _upright(scene, slack=20) * ramp(distance, 0, scene.model.hfield_size[0, 0])

    def _clear_height(self, scene: Scene, physics: Physics) -> jax.Array:
        """From the floor up, the terrain is felt for: the robot touches it unless it is falling."""

        def touches(height: jax.Array) -> jax.Array:
            felt = physics.forward(scene.with_data(qpos=scene.data.qpos.at[2].set(height)))
            loads = readings_of(felt, "imu_accel", *_LOADS)
            return (jnp.max(jnp.abs(loads)) > _WEIGHTLESS) & (height < MAX_DRAWS * RISE)

        return jax.lax.while_loop(
            touches, lambda height: height + RISE, super()._clear_height(scene, physics)
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fetch(_Quadruped):
    """The ball is to be brought to the middle of the arena."""

    def edit(self, spec: mujoco.MjSpec) -> None:
        _remove_terrain(spec)

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        turn_key, place_key, throw_key = jax.random.split(key, 3)
        robot, ball = symmetric(place_key, 0.9 * radius(scene, "floor"), (2, 2))
        qpos = scene.data.qpos.at[:2].set(robot).at[-7:-4].set(jnp.append(ball, 2))
        turn = heading(jax.random.uniform(turn_key, maxval=2 * jnp.pi))
        throw = 5 * jax.random.normal(throw_key, (2,))
        return qpos.at[3:7].set(turn), scene.data.qvel.at[-6:-4].set(throw)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        torso, qvel = body_rotation(scene, "torso"), scene.data.qvel
        # The suite turns the spin as if it were along the world's axes, though it is the ball's.
        motion = [in_frame(torso, part) for part in (qvel[-6:-3] - qvel[:3], qvel[-3:])]
        return {
            **super().readings(scene),
            "ball_state": jnp.concatenate([_seen(scene, body_position(scene, "ball")), *motion]),
            "target_position": _seen(scene, site_position(scene, "target")),
        }

    def reward(self, scene: Scene) -> jax.Array:
        def near_ball(site: str, slack: Any) -> jax.Array:
            miss = site_position(scene, site) - body_position(scene, "ball")
            reach = scene.model.site_size[index_of(scene, "site", site), 0] + slack
            return tent(jnp.linalg.norm(miss[:2]), 0, reach, margin=2**0.5 * radius(scene, "floor"))

        reached, fetched = near_ball("workspace", radius(scene, "ball")), near_ball("target", 0)
        return _upright(scene) * reached * (1 + fetched) / 2


def _upright(scene: Scene, slack: float = 0) -> jax.Array:
    """Is 1 within `slack` degrees of the vertical, and 0 upside down."""
    return ramp(body_rotation(scene, "torso")[2, 2], -1, math.cos(math.radians(slack)))


def _seen(scene: Scene, point: jax.Array) -> jax.Array:
    return in_frame(body_rotation(scene, "torso"), point - body_position(scene, "torso"))


def _remove_arena(spec: mujoco.MjSpec) -> None:
    walls = [spec.geom(f"wall_{side}") for side in ("px", "py", "nx", "ny")]
    for part in (*walls, spec.site("target"), spec.body("ball")):
        spec.delete(part)


def _remove_terrain(spec: mujoco.MjSpec) -> None:
    for part in (spec.geom("terrain"), *map(spec.sensor, _RAYS)):
        spec.delete(part)
