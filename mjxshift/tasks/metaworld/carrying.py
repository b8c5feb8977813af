"""Carry an object into a hoop, a bin or a hole, out of a hole, or onto a shelf."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.grasps import Grasp
from mjxshift.tasks.metaworld.layouts import (
    LooseTask,
    keys_without,
)
from mjxshift.tasks.metaworld.puck import Puck
from mjxshift.tasks.metaworld.rewards import (
    above,
    both,
    distance,
    full_if,
    funnel,
    long_tail,
)
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import DEEP_WORKSPACE
from mjxshift.tasks.metaworld.view import Score, View

_BIN = (0.12, 0.7, 0.0)


class _Block(Puck):
    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "obj"), self.quat(data, "obj")


class Basketball(LooseTask):
    rig = Rig("sawyer_basketball.xml", fixture=("basket_goal", (0.0, 0.9, 0.0)))
    places = ((-0.1, 0.6, 0.03), (0.1, 0.7, 0.03))
    goals = ((-0.1, 0.85, 0.0), (0.1, 0.9, 0.0))
    goal_box = ((-0.1, 0.767, 0.2499), (0.1, 0.8170001, 0.2501))
    from_goal = (0.0, 0.083, -0.25)
    apart = 0.15

    def draw(self, key: jax.Array) -> Any:
        """It is the foot of the stand that is drawn, and kept apart from the ball."""
        ball, stand = super().draw(key)
        return ball, stand - np.array(self.from_goal)

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "bsktball"), self.quat(data, "bsktball")

    def score(self, view: View) -> Score:
        over_hoop = view.goal.at[2].set(0.3)
        error, at_start = (distance(at, over_hoop, (1, 1, 2)) for at in (view.obj, view.placed))
        in_place, lifted = long_tail(error, 0.08, at_start), view.within(0.035) & view.raised(0.01)
        grasped = jnp.where(lifted, 1.0, Grasp(0.025, slack=0.06).dense(view))
        reward = full_if(error < 0.08, both(grasped, in_place) + lifted * (1 + 5 * in_place))
        held = (view.gap > 0) & view.raised(0.03)
        return Score(reward, error <= 0.08, view.to_obj <= 0.05, held, grasped, in_place, error)


class BinPicking(_Block):
    rig = Rig("sawyer_bin_picking.xml")
    workspace = ((-0.5, 0.4, 0.07), (0.5, 1.0, 0.5))
    places = ((-0.21, 0.65, 0.02), (-0.03, 0.75, 0.02))
    goals = (_BIN, _BIN)
    goal_box = ((0.1199, 0.699, -0.001), (0.1201, 0.701, 0.001))
    apart, grounded = 0.0, 1
    start_keys = keys_without("goal")

    def take_notes(self, view: View, t: Any) -> Mapping[str, jax.Array]:
        """The original takes its margin at the end of the first step."""
        return {"margin": jnp.where(t == 0, view.to_goal, view.notes.get("margin", 0.0))}

    def score(self, view: View) -> Score:
        in_place = long_tail(view.to_goal, 0.05, view.notes["margin"])
        radii = jnp.stack([distance(view.hand[:2], at[:2]) for at in (view.placed, view.goal)])
        clear = above(view.hand[2], funnel(radii, 0.03, 0.02, 0.2).min(), 0.05)
        grasped = Grasp(0.015, aim=0.01, effort=0.7).dense(view)
        near = distance(view.obj, view.hand) < 0.04
        held = near & view.raised(0.02) & (view.gap >= 0.43)
        reward = both(grasped, in_place) + held * (1 + 5 * both(clear, in_place))
        reward = full_if(view.to_goal < 0.05, reward)
        return Score(reward, view.to_goal <= 0.05, near, held, grasped, in_place, view.to_goal)


class HandInsert(_Block):
    rig = Rig("sawyer_table_with_hole.xml", touched="objGeom")
    workspace = DEEP_WORKSPACE
    places = ((-0.1, 0.6, 0.05), (0.1, 0.7, 0.05))
    goal_box = ((-0.04, 0.8, -0.0201), (0.04, 0.88, -0.0199))

    def score(self, view: View) -> Score:
        in_place, grasped = self.in_place(view), Grasp(0.015).dense(view)
        reward = both(grasped, in_place) + view.within(0.02) * (1 + 7 * in_place)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, in_place, 0.05)


class PickOutOfHole(_Block):
    rig = Rig("sawyer_pick_out_of_hole.xml")
    workspace = ((-0.5, 0.4, -0.05), (0.5, 1.0, 0.5))
    places = ((0.0, 0.75, 0.02), (0.0, 0.75, 0.02))
    goal_box = ((-0.1, 0.5, 0.15), (0.1, 0.6, 0.3))

    def score(self, view: View) -> Score:
        in_place = long_tail(view.to_goal, 0.02, distance(view.placed, view.goal))
        floor = funnel(distance(view.tcp[:2], view.placed[:2]), 0.03, 0.015, 0.15)
        clear = above(view.tcp[2], floor, 0.02)
        grasped = Grasp(0.015, slack=0.02, aim=0.03, effort=0.1).dense(view)
        held = (view.to_obj < 0.04) & view.raised(0.02) & (view.gap >= 0.33)
        reward = both(grasped, in_place) + held * (1 + 5 * both(in_place, clear))
        reward, success = full_if(view.to_goal < 0.05, reward), view.to_goal <= 0.07
        return Score(reward, success, view.to_obj <= 0.03, held, grasped, in_place, view.to_goal)


class ShelfPlace(Puck):
    rig = Rig("sawyer_shelf_placing.xml", fixture=("shelf", (0.0, 0.85, 0.0)), touched="objGeom")
    places = ((-0.1, 0.5, 0.02), (0.1, 0.6, 0.02))
    goal_box = ((-0.1, 0.8, 0.299), (0.1, 0.9, 0.301))
    from_goal = (0.0, 0.0, -0.3)
    apart, grounded = 0.0, 1

    def score(self, view: View) -> Score:
        in_place, grasped = self.in_place(view), Grasp(0.02, aim=0.01).sparse(view)
        reward = both(grasped, in_place)
        # Under the shelf, the block loses the more the deeper and the lower it is.
        depth, drop = (view.obj[1] - view.goal[1]) / 0.15 + 1, 1 - view.obj[2] / 0.24
        under = (drop > 0) & (drop < 1) & (jnp.abs(view.obj[0] - view.goal[0]) < 0.15) & (depth > 0)
        loss = jnp.where(depth > 1, 1.0, both(depth, drop))
        in_place = jnp.where(under, jnp.maximum(in_place - loss, 0.0), in_place)
        reward += (view.within(0.025) & view.raised(0.01)) * (1 + 5 * in_place)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, in_place)
