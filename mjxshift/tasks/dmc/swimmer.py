"""A chain of links in a fluid that must bring its nose to a target."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc.base import ControlTask, in_frame, radius, target_writes, with_target
from mjxshift.tasks.dmc.rewards import long_tail
from mjxshift.tasks.draws import given_or, symmetric
from mjxshift.tasks.lookup import body_rotation, geom_position
from shifts import Writes

MAX_LINKS = 100

# MJX keeps no names of lights; the world's only one comes first.
_TARGET_LIGHT = 0
_SITE_SENSORS = ("velocimeter", "gyro")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Swimmer(ControlTask):
    frame_skip: int = 15
    n_links: int = 6

    domain: ClassVar = "swimmer"
    start_keys: ClassVar = ("qpos", "qvel", "goal")

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 3 <= self.n_links <= MAX_LINKS:
            raise UsageError(f"'n_links' must be 3 to {MAX_LINKS}, not {self.n_links}.")
        link, bend = spec.body("head"), 360 / self.n_links
        style = spec.find_default("swimmer")
        for camera in link.cameras:
            if camera.mode == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM:
                camera.pos *= self.n_links / 6
        for number in range(self.n_links - 1):
            link = link.add_body(name=f"segment_{number}", pos=[0, 0.1, 0])
            for role in ("visual", "inertial"):
                link.add_geom(spec.find_default(role), name=f"{role}_{number}")
            site = link.add_site(style, name=f"site_{number}")
            joint = link.add_joint(style, name=f"joint_{number}", range=[-bend, bend])
            spec.add_actuator(
                name=f"motor_{number}", trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint.name
            )
            for kind in _SITE_SENSORS:
                spec.add_sensor(
                    name=f"{kind}_{number}",
                    type=getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}"),
                    objtype=mujoco.mjtObj.mjOBJ_SITE,
                    objname=site.name,
                )

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        light = np.zeros(mj_model.light_pos.shape, bool)
        light[_TARGET_LIGHT, :2] = True
        return target_writes(mj_model, 2) | Writes({"light_pos": light})

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        reach_key, goal_key, pose_key = jax.random.split(key, 3)
        reach = jnp.where(jax.random.bernoulli(reach_key, 0.2), 0.3, 2.0)
        goal = given_or(start, "goal", symmetric(goal_key, reach, (2,)))
        lights = scene.model.light_pos.at[_TARGET_LIGHT, :2].set(goal)
        aimed = with_target(scene, goal).with_model(light_pos=lights)
        return super().reset(aimed, pose_key, start, physics)

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        # After four position sensors come a velocimeter and a gyro for each link.
        motion = scene.data.sensordata[12:].reshape(-1, 6)
        return {
            "joints": scene.data.qpos[3:],
            "to_target": _to_target(scene),
            "body_velocities": motion[:, np.array([0, 1, 5])].ravel(),
        }

    def reward(self, scene: Scene) -> jax.Array:
        size = radius(scene, "target")
        return long_tail(jnp.linalg.norm(_to_target(scene)), 0, size, margin=5 * size)


def _to_target(scene: Scene) -> jax.Array:
    miss = geom_position(scene, "target") - geom_position(scene, "nose")
    return in_frame(body_rotation(scene, "head"), miss)[:2]
