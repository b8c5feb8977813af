"""SimpleReacher and LongSimpleReacher: end near the goal, with little torque."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.core.task import Outcome
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.fancy.planar_arm import PlanarArm, joints_of
from mjxshift.tasks.fancy.sampling import fix_points, fixed_or, in_ring


@dataclasses.dataclass(frozen=True, kw_only=True)
class SimpleReacher(PlanarArm):
    n_links: int = 2
    random_start: bool = True
    target: np.ndarray | None = None

    by_torque: ClassVar = True
    first_angle: ClassVar = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        fix_points(self, "target")

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> dict[str, jax.Array]:
        goal = fixed_or(self.target, in_ring(key, 0.0, self.n_links))
        return {"goal": given_or(start, "goal", goal)}

    def judge(self, before: Scene, action: Any, after: Scene, dt: Any) -> Outcome:
        distance = jnp.linalg.norm(joints_of(after)[-1] - after.memory["goal"])
        miss = jnp.where(before.t + 1 >= self.max_episode_steps, -distance, 0.0)
        effort = jnp.sum(action**2)
        return Outcome(miss - effort, False, {"reward_dist": miss, "reward_ctrl": effort})
