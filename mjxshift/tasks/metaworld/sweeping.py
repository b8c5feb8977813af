"""Sweep a block off the table or into a hole, or a ball into a goal."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.tasks.draws import given_or
from mjxshift.tasks.metaworld.grasps import pinch
from mjxshift.tasks.metaworld.layouts import (
    keys_without,
)
from mjxshift.tasks.metaworld.puck import Puck
from mjxshift.tasks.metaworld.rewards import (
    both,
    distance,
    full_if,
    long_tail,
)
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View


class _Sweep(Puck):
    def sweep(self, view: View, grasped: jax.Array) -> Score:
        in_place = self.in_place(view)
        reward = full_if(view.to_goal < 0.05, 2 * grasped + 6 * both(grasped, in_place))
        score = self.report(view, reward, grasped, in_place, 0.05)
        return score._replace(grasp_success=self.gripped(view))


class Sweep(_Sweep):
    """The goal is at the table's edge, level with the block."""

    rig = Rig("sawyer_sweep_v3.xml", touched="objGeom")
    goal_box = ((0.49, 0.6, 0.0), (0.51, 0.7, 0.02))
    apart = 0.0

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
        placed = super().layout(key, start)[0]
        return placed, given_or(start, "goal", jnp.array([0.5, placed[1], 0.01]))

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "obj"), self.quat(data, "obj")

    def score(self, view: View) -> Score:
        return self.sweep(view, pinch(view, 0.02, tight=0.03, aim=0.005))


class SweepInto(_Sweep):
    rig = Rig("sawyer_table_with_hole.xml", touched="objGeom")
    goals = ((0.0, 0.84, 0.02), (0.0, 0.84, 0.02))
    goal_box = ((-0.001, 0.8399, 0.0199), (0.001, 0.8401, 0.0201))
    grounded = 1
    start_keys = keys_without("goal")

    def score(self, view: View) -> Score:
        flat = view._replace(goal=view.goal.at[2].set(view.obj[2]))
        return self.sweep(flat, pinch(view, 0.02, tight=0.025, aim=0.01))


class Soccer(Puck):
    rig = Rig("sawyer_soccer.xml", fixture=("goal_whole", (0.0, 0.9, 0.0)), touched="objGeom")
    places = ((-0.1, 0.6, 0.03), (0.1, 0.7, 0.03))
    goal_box = ((-0.1, 0.8, 0.0), (0.1, 0.9, 0.0))
    from_goal = (0.0, 0.0, 0.0)

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "soccer_ball"), self.body_xyzw(data, "soccer_ball")

    def score(self, view: View) -> Score:
        # The original's margin is how far the ball has come, not how far it had to go.
        error, margin = (distance(view.obj, at, (3, 1, 1)) for at in (view.goal, view.placed))
        line = view.goal[1] - 0.1
        wide = (view.obj[1] > line) & (jnp.abs(view.obj[0] - view.goal[0]) > 0.1)
        penalty = jnp.where(wide, 2 * (view.obj[1] - line) / (1 - line), 0.0)
        in_place = jnp.clip(long_tail(error, 0.07, margin) - penalty, 0.0, 1.0)
        grasped = pinch(view, 0.013, tight=0.023, aim=0.005)
        reward = full_if(error < 0.07, 3 * grasped + 6.5 * in_place)
        return self.report(view, reward, grasped, in_place)
