"""door-open: pull a safe's door open by its handle."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.rewards import both, distance, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import OBJECT_QPOS, FixtureTask, Score, View, xyzw

_FUNNEL_RADIUS = 0.12


class DoorOpen(FixtureTask):
    rig = Rig("sawyer_door_pull.xml", fixture=("door", (0.05, 0.9, 0.15)))
    places = ((0.0, 0.85, 0.15), (0.1, 0.95, 0.15))
    to_goal = (-0.3, -0.45, 0.0)
    goal_box = ((-0.3, 0.4, 0.1499), (-0.2, 0.5, 0.1501))
    joint_start = 0.0

    def arrange(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        still = scene.with_data(qvel=scene.data.qvel.at[OBJECT_QPOS].set(0.0))
        return super().arrange(still, placed, goal)

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        handle = self.rig.model.geom("handle").id
        return data.geom_xpos[handle], xyzw(data.geom_xmat[handle])

    def score(self, view: View) -> Score:
        # The hand should come down on the handle from above, inside a funnel around it.
        beyond = distance(view.hand[:2], view.obj[:2] - np.array([0.05, 0.0])) - _FUNNEL_RADIUS
        floor = jnp.where(beyond > 0, 0.04 * jnp.log(jnp.where(beyond > 0, beyond, 1.0)) + 0.4, 0.0)
        above = long_tail(jnp.maximum(floor - view.hand[2], 0.0), 0.01, floor / 2)
        grip = view.obj + np.array([0.0, 0.03, -0.01])
        ready = both(above, long_tail(distance(view.hand, grip), _FUNNEL_RADIUS / 2, 0.5))

        angle = -view.data.qpos[OBJECT_QPOS]
        opened = 0.2 * (angle > np.pi / 90) + 0.8 * long_tail(2 * np.pi / 3 - angle, 0.5, np.pi / 3)
        closing = (jnp.clip(view.effort, -1.0, 1.0) + 1) / 2
        success = jnp.abs(view.obj[0] - view.goal[0]) <= 0.08
        reward = jnp.where(success, 10.0, 2 * both(ready, closing) + 8 * opened)
        return Score(reward, success, ready, closing >= 0.5, closing, opened, 0.0)
