"""HopperJumpOnBox: get the foot onto a box, and arrive there slowly."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.hopper import Hopper
from mjxshift.tasks.fancy.jumper import height_of, heights, with_prop_at_goal
from mjxshift.tasks.lookup import body_position, index_of

_LENGTH, _TOP = 0.52, 0.3
_RESTING_SLACK = 0.02


@dataclasses.dataclass(frozen=True, kw_only=True)
class HopperJumpOnBox(Hopper):
    """The goal, also called `box_x`, is the x of the box's far edge. Without `context` it is 1."""

    context: bool = True
    healthy_reward: float = 0.001

    start_keys: ClassVar = (*Hopper.start_keys, "box_x")
    goal_range: ClassVar = (1.0, 3.0)

    def edit(self, spec: mujoco.MjSpec) -> None:
        super().edit(spec)
        box = spec.worldbody.add_body(name="box", pos=[1, 0, 0], mocap=True)
        box.add_geom(
            name="box_geom",
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=[-_LENGTH / 2, 0, 0],
            size=[_LENGTH / 2, 0.3, _TOP],
            rgba=[0.9, 0.2, 0.2, 1],
        )
        spec.add_exclude(bodyname1="world", bodyname2="box")

    def draw_goal(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        own = super().draw_goal(key, start if self.context else {"goal": 1.0, **start})
        return given_or(start, "box_x", own)

    def arrange(self, scene: Scene) -> Scene:
        nothing_yet = {"min_distance": jnp.asarray(5000.0)}
        return with_prop_at_goal(scene.replace(memory=scene.memory | nothing_yet))

    def track(self, scene: Scene) -> Mapping[str, Any]:
        aim = jnp.array([scene.memory["goal"] + 0.15, 0, _TOP])
        distance = jnp.linalg.norm(body_position(scene, "foot") - aim)
        return {"min_distance": jnp.minimum(scene.memory["min_distance"], distance)}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        qpos, qvel, memory = after.data.qpos, after.data.qvel, after.memory
        is_calm = jnp.all(jnp.abs(jnp.concatenate([qpos[2:], qvel])) < 100)
        on_box = _is_on_box(after)
        terminated = on_box | ~is_calm | (height_of(after) <= 0.7)
        haste = jnp.minimum(100 * qvel[0] ** 2, 1)
        highest, nearest = memory["max_height"], memory["min_distance"]
        if self.context:
            score = jnp.where(on_box, -haste, 3 * highest - nearest - 10)
        else:
            score = jnp.where(on_box, 10 - haste + 3 * highest, highest - nearest**2)
            score += self.healthy_reward * (before.t + 1)
        info = heights(after) | {"min_distance": nearest, "goal": self.goal_entries(after)}
        return Outcome(self.paid_at_end(before, terminated, score), terminated, info)


def _is_on_box(scene: Scene) -> jax.Array:
    """Whether the foot's middle is over the box, at the height at which it would rest there."""
    (x, _, z), edge = body_position(scene, "foot"), scene.memory["goal"]
    resting = _TOP + scene.model.geom_size[index_of(scene, "geom", "foot_geom"), 0]
    return (edge - _LENGTH <= x) & (x <= edge) & (jnp.abs(z - resting) <= _RESTING_SLACK)
