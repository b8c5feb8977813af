"""drawer-open and drawer-close."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.layouts import FixtureTask
from mjxshift.tasks.metaworld.rewards import approach, both, distance, gaussian, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View


class _Drawer(FixtureTask):
    rig = Rig("sawyer_drawer.xml", fixture=("drawer", (0.0, 0.9, 0.0)))
    places = ((-0.1, 0.9, 0.0), (0.1, 0.9, 0.0))


class DrawerOpen(_Drawer):
    goal_offset = (0.0, -0.36, 0.09)
    stale_reset = True

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        drawer = self.rig.model.body("drawer_link").id
        return data.xpos[drawer] + np.array([0.0, -0.16, 0.0]), data.xquat[drawer]

    def score(self, view: View) -> Score:
        to_goal = distance(view.obj, view.goal)
        opened = long_tail(to_goal, 0.02, 0.2)
        # Sideways errors count threefold, so that the hand comes down into the handle.
        weights, closed = np.array([3.0, 3.0, 1.0]), view.goal + np.array([0.0, 0.2, 0.0])
        margin = distance(closed * weights, view.tcp_start * weights)
        caged = long_tail(distance(view.obj * weights, view.hand * weights), 0.01, margin)
        reward, near = 5 * (caged + opened), distance(view.obj, view.hand) <= 0.03
        return Score(reward, to_goal <= 0.03, near, view.gap > 0, caged, opened, to_goal)


class DrawerClose(_Drawer):
    goal_offset = (0.0, -0.16, 0.09)
    joint_start = -0.15
    stops_joint = False

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        return self.body(data, "drawer_link") + np.array([0.0, -0.16, 0.05]), np.zeros(4)

    def score(self, view: View) -> Score:
        handle_start = view.placed + np.array([0.0, -0.32, 0.14])
        to_handle, to_goal = distance(view.tcp, view.obj), distance(view.obj, view.goal)
        in_place = approach(to_goal, 0.05, distance(handle_start, view.goal))
        near = approach(to_handle, 0.005, distance(handle_start, view.tcp_start), gaussian)
        grasped, success = both(near, jnp.clip(view.effort, 0.0, 1.0)), to_goal <= 0.065
        reward = 10 * jnp.where(success, 1.0, both(grasped, in_place))
        return Score(reward, success, to_handle <= 0.01, 1.0, grasped, in_place, to_goal)
