"""A planar arm that brings a ball or a peg to a target, which may lie in a cup or a slot."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.arm import CLOSE, ArmTask, joint_rows, planar_pose, site_distance
from mjxshift.tasks.dmc.poses import gaps
from mjxshift.tasks.dmc.rewards import bell
from mjxshift.tasks.lookup import body_rotation, index_of, site_position
from shifts import Writes

SHARE_IN_HAND = 0.1
SHARE_AT_TARGET = 0.1
# At the target a prop fits its cup or slot exactly, so in the suite float64's rounding decides
# whether they touch. These are the shares of such draws in which MuJoCo finds no contact.
SHARE_SEATED = {"ball": 0.29, "peg": 0.49}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bring(ArmTask):
    """A `goal` is the target's x, z and turn about y."""

    use_peg: bool = False
    insert: bool = False

    domain: ClassVar = "manipulator"

    @property
    def _prop(self) -> str:
        return "peg" if self.use_peg else "ball"

    @property
    def _goal_bodies(self) -> list[str]:
        receptacle = "slot" if self.use_peg else "cup"
        return [f"target_{self._prop}", *([receptacle] if self.insert else [])]

    def edit(self, spec: mujoco.MjSpec) -> None:
        for name in ("ball", "peg", "cup", "slot", "target_ball", "target_peg"):
            if name not in (self._prop, *self._goal_bodies):
                spec.delete(spec.body(name))

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        moved = np.zeros((mj_model.nbody, 4), bool)
        moved[[mj_model.body(name).id for name in self._goal_bodies], ::2] = True
        return Writes({"body_pos": moved[:, :3], "body_quat": moved})

    def draw_goal(self, scene: Scene, key: jax.Array) -> jax.Array:
        turn = jnp.pi / 3 if self.insert else jnp.pi
        low, high = jnp.array([[-0.4, 0.1, -turn], [0.4, 0.4, turn]])
        return jax.random.uniform(key, (3,), minval=low, maxval=high)

    def with_goal(self, scene: Scene, goal: jax.Array) -> Scene:
        rows = np.array([index_of(scene, "body", name) for name in self._goal_bodies])
        turn = jnp.stack([jnp.cos(goal[2] / 2), jnp.sin(goal[2] / 2)])
        return scene.with_model(
            body_pos=scene.model.body_pos.at[rows, ::2].set(goal[:2]),
            body_quat=scene.model.body_quat.at[rows, ::2].set(turn),
        )

    def with_props(self, scene: Scene, key: jax.Array, goal: jax.Array, physics: Physics) -> Scene:
        low, high = jnp.array([[0, -5, -0.5, 0, 0], [1, 5, 0.5, 0.7, 2 * jnp.pi]])
        drawn = jax.random.uniform(key, (5,), minval=low, maxval=high)
        lot, speed, anywhere = drawn[0], drawn[1], drawn[2:]
        arm = physics.kinematics(scene)
        across = body_rotation(arm, "hand")[:, 0]
        turn = jnp.pi - jnp.arctan2(across[2], across[0])
        in_hand = jnp.append(site_position(arm, "grasp")[::2], turn)
        is_thrown = lot >= SHARE_IN_HAND + SHARE_AT_TARGET
        place = jnp.where(is_thrown, anywhere, jnp.where(lot < SHARE_IN_HAND, in_hand, goal))
        joints, qvel = self._prop_joints(scene), scene.data.qvel
        return scene.with_data(
            qpos=scene.data.qpos.at[joints].set(place),
            qvel=jnp.where(is_thrown, qvel.at[joints[0]].set(speed), qvel),
        )

    def accepts(self, scene: Scene, key: jax.Array, goal: jax.Array) -> jax.Array:
        if not self.insert:
            return super().accepts(scene, key, goal)
        (pairs, distances), model = gaps(scene), scene.model
        both = [index_of(scene, "body", name) for name in (self._prop, self._goal_bodies[1])]
        fit = np.sort(model.body_rootid[model.geom_bodyid[pairs]]) == sorted(both)
        is_seated = jnp.all(scene.data.qpos[self._prop_joints(scene)] == goal)
        is_lucky = jax.random.bernoulli(key, SHARE_SEATED[self._prop])
        return jnp.all(jnp.where(is_seated & fit.all(1), is_lucky, distances > 0))

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {
            **super().readings(scene),
            "object_pos": planar_pose(scene, self._prop),
            "object_vel": scene.data.qvel[self._prop_joints(scene)],
            "target_pos": planar_pose(scene, f"target_{self._prop}"),
        }

    def reward(self, scene: Scene) -> jax.Array:
        def near(first: str, second: str) -> jax.Array:
            return bell(site_distance(scene, first, second), 0, CLOSE, margin=2 * CLOSE)

        if not self.use_peg:
            return near("ball", "target_ball")
        held = (near("peg_grasp", "grasp") + near("peg_pinch", "pinch")) / 2
        brought = (near("peg", "target_peg") + near("peg_tip", "target_peg_tip")) / 2
        return jnp.maximum(brought, held / 3)

    def _prop_joints(self, scene: Scene) -> np.ndarray:
        return joint_rows(scene, [f"{self._prop}_{axis}" for axis in "xzy"])
