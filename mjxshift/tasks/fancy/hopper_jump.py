"""HopperJump and HopperJumpSparse: jump high, and land with the foot on the goal."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.fancy.hopper import Hopper
from mjxshift.tasks.fancy.jumper import height_of, heights, with_prop_at_goal
from mjxshift.tasks.fancy.sampling import between
from mjxshift.tasks.gym.planar import within
from mjxshift.tasks.lookup import index_of, site_position

_LOWEST_START, _HIGHEST_START = np.array([[0, 1.5, 0, -0.5, -0.2, 0], [0, 1.5, 0, 0, 0, 0.785]])
_FALLING, _PUSHING_OFF, _FLYING, _LANDED = range(4)
_DISTANCE_BEFORE_LANDING = 5.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class HopperJump(Hopper):
    """The robot starts in the air. `start["goal"]` is the goal's x, or (x, 0, 0).

    `terminate_when_unhealthy` ends no episode; it makes `healthy_reward` unconditional.
    """

    exclude_current_positions_from_observation: bool = False
    sparse: bool = False
    forward_reward_weight: float = 1.0
    height_weight: float = 3.0
    dist_weight: float = 3.0
    contact_weight: float = 0.0
    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = False
    healthy_state_range: tuple[float, float] = (-100.0, 100.0)
    healthy_z_range: tuple[float, float] = (0.5, math.inf)
    healthy_angle_range: tuple[float, float] = (-math.inf, math.inf)

    goal_range: ClassVar = (0.3, 1.35)

    def edit(self, spec: mujoco.MjSpec) -> None:
        super().edit(spec)
        red = [0.9, 0.2, 0.2, 1]
        spec.body("foot").add_site(name="foot_site", pos=[-0.065, 0, -0.06], size=[0.02] * 3)
        marker = spec.worldbody.add_body(name="goal_site_body", mocap=True)
        marker.add_site(name="goal_site", size=[0.04] * 3, rgba=red)

    def draw_goal(self, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        is_point = "goal" in start and jnp.shape(start["goal"]) == (3,)
        return super().draw_goal(key, {"goal": start["goal"][0]} if is_point else start)

    def initial_state(self, scene: Scene, key: jax.Array) -> tuple[Any, Any]:
        return between(key, _LOWEST_START, _HIGHEST_START), scene.data.qvel

    def arrange(self, scene: Scene) -> Scene:
        progress = {"stage": jnp.int32(_FALLING), "contact_dist": jnp.zeros(())}
        return with_prop_at_goal(scene.replace(memory=scene.memory | progress))

    def track(self, scene: Scene) -> Mapping[str, Any]:
        stage, touches = scene.memory["stage"], _foot_touches_floor(scene)
        moves_on = jnp.where(stage == _PUSHING_OFF, ~touches, touches & (stage != _LANDED))
        lands = moves_on & (stage == _FLYING)
        distance = jnp.where(lands, jnp.linalg.norm(_miss(scene)), scene.memory["contact_dist"])
        return {"stage": stage + moves_on, "contact_dist": distance}

    def goal_entries(self, scene: Scene) -> jax.Array:
        return jnp.append(_miss(scene), scene.memory["goal"])

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        memory, healthy = after.memory, self._is_healthy(after)
        distance = jnp.linalg.norm(_miss(after))
        landed = memory["stage"] == _LANDED
        landing = jnp.where(landed, memory["contact_dist"], _DISTANCE_BEFORE_LANDING)
        height = memory["max_height"] if self.sparse else height_of(after)
        bonus = self.healthy_reward * (healthy | self.terminate_when_unhealthy).astype(float)
        costs = self.dist_weight * distance + self.contact_weight * landing
        reward = self.forward_reward_weight * (self.height_weight * height - costs + bonus)
        info = heights(after) | {
            "x_pos": site_position(after, "foot_site"),
            "goal": memory["goal"][None],
            "goal_dist": distance,
            "height_rew": memory["max_height"],
            "healthy_reward": bonus,
            "healthy": healthy,
            "contact_dist": memory["contact_dist"],
        }
        paid = self.paid_at_end(before, False, reward) if self.sparse else reward
        return Outcome(paid, False, info)

    def _is_healthy(self, scene: Scene) -> jax.Array:
        qpos, qvel = scene.data.qpos, scene.data.qvel
        calm = within(jnp.concatenate([qpos[2:], qvel]), self.healthy_state_range).all()
        upright = within(qpos[1], self.healthy_z_range) & within(qpos[2], self.healthy_angle_range)
        return calm & upright


def _miss(scene: Scene) -> jax.Array:
    return site_position(scene, "foot_site") - scene.memory["goal"] * np.eye(3)[0]


def _foot_touches_floor(scene: Scene) -> jax.Array:
    """Whether the capsule is within the pair's margin of the level floor."""
    model, data = scene.model, scene.data
    foot, floor = index_of(scene, "geom", "foot_geom"), index_of(scene, "geom", "floor")
    radius, reach = model.geom_size[foot, :2]
    lowest = data.geom_xpos[foot, 2] - jnp.abs(data.geom_xmat[foot, 2, 2]) * reach - radius
    return lowest - model.geom_pos[floor, 2] < model.geom_margin[foot] + model.geom_margin[floor]
