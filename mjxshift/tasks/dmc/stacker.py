"""A planar arm that gets any of its boxes to a target, at most as high as all of them stacked."""

import dataclasses
import math
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.errors import UsageError
from mjxshift.tasks.dmc.arm import CLOSE, ArmTask, joint_rows, planar_pose, site_distance
from mjxshift.tasks.dmc.base import radius
from mjxshift.tasks.dmc.rewards import bell
from mjxshift.tasks.draws import symmetric
from mjxshift.tasks.lookup import index_of
from shifts import Writes

MAX_BOXES = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stack(ArmTask):
    """A `goal` is the target's x and z."""

    n_boxes: int = 2

    domain: ClassVar = "stacker"

    @property
    def _boxes(self) -> list[str]:
        return [f"box{number}" for number in range(self.n_boxes)]

    def edit(self, spec: mujoco.MjSpec) -> None:
        if not 1 <= self.n_boxes <= MAX_BOXES:
            raise UsageError(f"'n_boxes' must be 1 to {MAX_BOXES}, not {self.n_boxes}.")
        for number in range(self.n_boxes, MAX_BOXES):
            spec.delete(spec.body(f"box{number}"))

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        moved = np.zeros(mj_model.body_pos.shape, bool)
        moved[mj_model.body("target").id, ::2] = True
        return Writes({"body_pos": moved})

    def draw_goal(self, scene: Scene, key: jax.Array) -> jax.Array:
        x_key, level_key = jax.random.split(key)
        level = jax.random.randint(level_key, (), 0, self.n_boxes)
        return jnp.stack([symmetric(x_key, 0.37), (2 * level + 1) * radius(scene, "target")])

    def with_goal(self, scene: Scene, goal: jax.Array) -> Scene:
        row = index_of(scene, "body", "target")
        return scene.with_model(body_pos=scene.model.body_pos.at[row, ::2].set(goal))

    def with_props(self, scene: Scene, key: jax.Array, goal: jax.Array, physics: Physics) -> Scene:
        low, high = jnp.array([[0.1, 0, 0], [0.3, 2 * jnp.pi, 0.7]])
        places = jax.random.uniform(key, (self.n_boxes, 3), minval=low, maxval=high)
        return scene.with_data(qpos=scene.data.qpos.at[self._box_joints(scene)].set(places.ravel()))

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        return {
            **super().readings(scene),
            "box_pos": jnp.stack([planar_pose(scene, box) for box in self._boxes]),
            "box_vel": scene.data.qvel[self._box_joints(scene)],
            "target_pos": planar_pose(scene, "target")[:2],
        }

    def reward(self, scene: Scene) -> jax.Array:
        miss = jnp.min(jnp.stack([site_distance(scene, box, "target") for box in self._boxes]))
        let_go = bell(site_distance(scene, "grasp", "target"), 0.1, math.inf, margin=CLOSE)
        return bell(miss, margin=2 * radius(scene, "target")) * let_go

    def _box_joints(self, scene: Scene) -> np.ndarray:
        """The joint `y` is the hinge."""
        return joint_rows(scene, [f"{box}_{axis}" for box in self._boxes for axis in "xyz"])
