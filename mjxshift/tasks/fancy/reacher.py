"""Reacher5d, Reacher7d and their sparse forms: a chain of links in a horizontal plane."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome, Task
from mjxshift.errors import UsageError
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.sampling import in_ring

_LINK, _RADIUS, _HEIGHT = 0.1, 0.01, 0.01
_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
_FINGERTIP, _TARGET = -2, -1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reacher(Task):
    """`qpos` holds the joint angles, then the target's x and y."""

    max_episode_steps: int = 200
    frame_skip: int = 2
    n_links: int = 5
    sparse: bool = False
    reward_weight: float = 1.0
    ctrl_cost_weight: float = 1.0

    start_keys: ClassVar = ("qpos", "qvel", "goal")
    observes_float64 = True

    def __post_init__(self) -> None:
        if not 1 <= self.n_links <= 100:
            raise UsageError(f"'n_links' must be from 1 to 100, not {self.n_links}.")

    def make_model(self) -> mujoco.MjModel:
        spec = mujoco.MjSpec()
        spec.compiler.degree = False
        spec.option.timestep, spec.option.integrator = 0.01, mujoco.mjtIntegrator.mjINT_RK4
        spec.default.geom.contype = spec.default.geom.conaffinity = 0
        _add_arena(spec.worldbody, _LINK * (self.n_links + 1))
        _add_arm(spec, self.n_links)
        _add_target(spec.worldbody)
        return spec.compile()

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        n = self.n_links
        drawn = jnp.concatenate([jnp.zeros(n), in_ring(key, 0.0, _LINK * n)])
        qpos = given_or(start, "qpos", drawn)
        qpos = qpos.at[n:].set(given_or(start, "goal", qpos[n:]))
        return physics.forward(scene.with_data(qpos=qpos, qvel=start.get("qvel", scene.data.qvel)))

    def observe(self, scene: Scene) -> jax.Array:
        n, qpos, qvel = self.n_links, scene.data.qpos, scene.data.qvel
        angles = qpos[:n]
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), qpos[n:], qvel[:n], _gap(scene)])

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        distance = -self.reward_weight * jnp.linalg.norm(_gap(before))
        effort, speed = -self.ctrl_cost_weight * jnp.sum(action**2), jnp.zeros(())
        if self.sparse:
            is_last = before.t + 1 == self.max_episode_steps
            distance = jnp.where(is_last, distance, 0.0)
            speed = jnp.where(is_last, -10 * jnp.sum(before.data.qvel[: self.n_links] ** 2), 0.0)
        info = {
            "reward_dist": distance,
            "reward_ctrl": effort,
            "velocity": speed,
            "end_effector": after.data.xpos[_FINGERTIP],
            "goal": after.data.qpos[self.n_links :],
        }
        return Outcome(distance + effort + speed, False, info)

    def metrics(self, scene: Scene) -> Mapping[str, Any]:
        return {"final_distance": jnp.linalg.norm(_gap(scene))}


def _gap(scene: Scene) -> jax.Array:
    return scene.data.xpos[_FINGERTIP] - scene.data.xpos[_TARGET]


def _add_arena(world: mujoco.MjsBody, reach: float) -> None:
    trim = [0.35, 0.4, 0.5, 1]
    world.add_light(pos=[0, 0, 2], dir=[0, 0, -1], castshadow=False)
    world.add_camera(name="track", pos=[0, 0, 2.8 * reach])
    world.add_geom(name="ground", type=_GEOM.mjGEOM_PLANE, size=[2, 2, 1], rgba=[0.9, 0.9, 0.9, 1])
    world.add_geom(name="root", type=_GEOM.mjGEOM_CYLINDER, size=[0.011, 0.02, 0], rgba=trim)
    corners = [(reach * x, reach * y, _HEIGHT) for x, y in [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
    for index, side in enumerate("SENW"):
        ends = [*corners[index], *corners[(index + 1) % 4]]
        world.add_geom(
            name=f"side{side}", type=_GEOM.mjGEOM_CAPSULE, fromto=ends, size=[0.02, 0, 0], rgba=trim
        )


def _add_arm(spec: mujoco.MjSpec, n_links: int) -> None:
    body = spec.worldbody
    for link in range(n_links):
        body = body.add_body(name=f"body{link}", pos=[_LINK, 0, 0] if link else [0, 0, _HEIGHT])
        joint = body.add_joint(name=f"joint{link}", axis=[0, 0, 1], armature=1, damping=1)
        body.add_geom(
            name=f"link{link}",
            type=_GEOM.mjGEOM_CAPSULE,
            fromto=[0, 0, 0, _LINK, 0, 0],
            size=[_RADIUS, 0, 0],
            rgba=[0.1, 0.4, 0.7, 1],
        )
        spec.add_actuator(
            target=joint.name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            gear=200 * np.eye(6)[0],
            ctrlrange=[-1, 1],
        )
    joint.range = [-3, 3]
    fingertip = body.add_body(name="fingertip", pos=[_LINK + _RADIUS, 0, 0])
    fingertip.add_geom(name="fingertip", size=[_RADIUS, 0, 0], rgba=[0.1, 0.7, 0.4, 1])


def _add_target(world: mujoco.MjsBody) -> None:
    """The slides have no limits, so the target stays wherever it is put."""
    home = [0.1, -0.1, _HEIGHT]
    target = world.add_body(name="target", pos=home)
    for axis, name in enumerate(["target_x", "target_y"]):
        target.add_joint(name=name, type=_JOINT.mjJNT_SLIDE, axis=np.eye(3)[axis], ref=home[axis])
    target.add_geom(name="target", size=[0.009, 0, 0], rgba=[0.9, 0.2, 0.2, 1])
