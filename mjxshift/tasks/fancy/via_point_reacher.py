"""ViaPointReacher: be at the via point at half time, and at the goal at the end."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.planar_arm import SUCCESS_DISTANCE, PlanarArm, joints_of
from mjxshift.tasks.fancy.sampling import fix_points, fixed_or, in_ring
from shifts import draws


@dataclasses.dataclass(frozen=True, kw_only=True)
class ViaPointReacher(PlanarArm):
    via_target: np.ndarray | None = None
    target: np.ndarray | None = None
    collision_penalty: float = 1000.0

    start_keys: ClassVar = (*PlanarArm.start_keys, "via_point")

    def __post_init__(self) -> None:
        super().__post_init__()
        fix_points(self, "via_target", "target")

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> dict[str, jax.Array]:
        reach = self.n_links
        via = fixed_or(self.via_target, in_ring(draws.fold_in(key, 0), 0.0, reach / 2))
        goal = fixed_or(self.target, in_ring(draws.fold_in(key, 1), reach / 2, reach))
        points = {"via_point": via, "goal": goal}
        return {name: given_or(start, name, point) for name, point in points.items()}

    def own_entries(self, scene: Scene, tip: jax.Array) -> list[jax.Array]:
        return [tip - scene.memory["via_point"], tip - scene.memory["goal"]]

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        joints = joints_of(after)
        collided = self.hits_itself(after, joints)
        ends = collided | (before.t + 1 == self.max_episode_steps)
        is_measured = ends | (before.t == self.max_episode_steps // 2)
        aim = jnp.where(ends, after.memory["goal"], after.memory["via_point"])
        square = jnp.sum((joints[-1] - aim) ** 2)
        cost = is_measured * square + self.collision_penalty * collided + 5e-8 * jnp.sum(action**2)
        info = {
            "is_success": is_measured & ~collided & (square < SUCCESS_DISTANCE**2),
            "is_collided": collided,
            "end_effector": joints[-1],
        }
        return Outcome(-cost, collided, info)
