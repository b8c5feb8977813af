"""HoleReacher: reach the bottom of a narrow pit without touching the ground or oneself."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp

from mjxshift.core.scene import Physics, Scene
from mjxshift.core.task import Outcome
from mjxshift.errors import UsageError
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.planar_arm import SUCCESS_DISTANCE, PlanarArm, joints_of
from mjxshift.tasks.fancy.planar_geometry import is_in_ground
from mjxshift.tasks.fancy.sampling import fixed_or
from shifts import draws

_FARTHEST = 3.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class HoleReacher(PlanarArm):
    """The goal is the middle of the pit's floor. None for `hole_x` or `hole_width` draws it."""

    random_start: bool = True
    hole_x: float | None = None
    hole_width: float | None = None
    hole_depth: float | None = 1.0
    allow_wall_collision: bool = False
    collision_penalty: float = 100.0
    rew_fct: Literal["simple", "vel_acc", "unbounded"] = "simple"

    start_keys: ClassVar = (*PlanarArm.start_keys, "hole_x", "hole_width", "hole_depth")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("hole_width", "hole_depth"):
            if fixed_or(getattr(self, name), 0) < 0:
                raise UsageError(f"{name!r} cannot be negative; it is {getattr(self, name)}.")

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> dict[str, jax.Array]:
        breadth, side, place = draws.uniform(key, (3,))
        width = given_or(start, "hole_width", fixed_or(self.hole_width, 0.15 + 0.35 * breadth))
        drawn = jnp.where(side < 0.5, -1, 1) * (width / 2 + place * (_FARTHEST - width / 2))
        own = jnp.array([fixed_or(self.hole_x, drawn), -fixed_or(self.hole_depth, 1.0)])
        x, y = given_or(start, "goal", own)
        goal = jnp.stack([given_or(start, "hole_x", x), -given_or(start, "hole_depth", -y)])
        memory = {"goal": goal, "width": width}
        return memory | {"scored_tip": jnp.zeros(2)} if self.rew_fct == "unbounded" else memory

    def own_entries(self, scene: Scene, tip: jax.Array) -> list[jax.Array]:
        return [scene.memory["width"][None], tip - scene.memory["goal"]]

    def is_ground(self, scene: Scene, x: jax.Array, y: jax.Array) -> Any:
        (centre, floor), width = scene.memory["goal"], scene.memory["width"]
        return y < jnp.where(jnp.abs(x - centre) < width / 2, floor, 0.0)

    def step(self, scene: Scene, action: Any, physics: Physics) -> tuple[Scene, Outcome]:
        after = self.advance(scene, action, physics.dt)
        joints, goal = joints_of(after), after.memory["goal"]
        tip, collided = joints[-1], self.hits_itself(after, joints)
        if not self.allow_wall_collision:
            collided |= is_in_ground(joints, goal[0], after.memory["width"], -goal[1])
        is_last = scene.t + 1 == self.max_episode_steps
        ends, square = is_last | collided, jnp.sum((tip - goal) ** 2)
        jolt = jnp.sum(((after.data["qvel"] - scene.data["qvel"]) / physics.dt) ** 2)
        info = {
            "is_success": is_last & ~collided & (square < SUCCESS_DISTANCE**2),
            "is_collided": collided,
            "end_effector": tip,
        }
        if self.rew_fct == "simple":
            reward = -5e-8 * jolt - ends * square - self.collision_penalty * collided
        elif self.rew_fct == "vel_acc":
            effort = 1e-4 * jnp.sum(after.data["qvel"] ** 2) + 1e-6 * jolt
            reward = -effort - (ends + self.collision_penalty * collided) * square
        else:
            is_scored = collided | (scene.t == 9 * self.max_episode_steps // 10)
            scored = jnp.where(is_scored, tip, after.memory["scored_tip"])
            after = after.replace(memory=after.memory | {"scored_tip": scored})
            nearness = jnp.exp(-jnp.linalg.norm(scored - goal))
            bonus = jnp.where(tip[1] > 0, nearness, 1 - scored[1])
            reward = ends * jnp.where(collided, nearness / 4, bonus) - 5e-6 * jolt
            info |= {"is_success": is_last & ~collided, "joints": after.data["qpos"]}
        return after, Outcome(reward, collided, info)
