"""Reach for a goal, or push or carry a puck to it, with or without a wall in the way."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.grasps import Grasp, pick, pinch
from mjxshift.tasks.metaworld.layouts import LooseTask
from mjxshift.tasks.metaworld.rewards import both, distance, full_if, long_tail
from mjxshift.tasks.metaworld.rig import Point, Rig
from mjxshift.tasks.metaworld.view import Score, View

_FLOATING_BEHIND_WALL = ((-0.05, 0.85, 0.05), (0.05, 0.9, 0.3))
_BEFORE_WALL = ((-0.05, 0.6, 0.015), (0.05, 0.65, 0.015))


class Puck(LooseTask):
    places = ((-0.1, 0.6, 0.02), (0.1, 0.7, 0.02))
    goal_box = ((-0.1, 0.8, 0.05), (0.1, 0.9, 0.3))
    apart = 0.15

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "obj"), self.geom_xyzw(data, "objGeom")

    def in_place(self, view: View) -> jax.Array:
        return long_tail(view.to_goal, 0.05, distance(view.placed, view.goal))

    def report(
        self, view: View, reward: Any, grasped: Any, in_place: Any, slack: float = 0.07
    ) -> Score:
        """A success is within `slack` of the goal, and a grasp 2 cm above the start."""
        success, near = view.to_goal <= slack, view.to_obj <= 0.03
        held = self.gripped(view) & view.raised(0.02)
        return Score(reward, success, near, held, grasped, in_place, view.to_goal)


class _SeenByGeom(Puck):
    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.geom(data, "objGeom"), self.geom_xyzw(data, "objGeom")


class Reach(Puck):
    rig = Rig("sawyer_reach_v3.xml")

    def score(self, view: View) -> Score:
        to_goal = distance(view.tcp, view.goal)
        in_place = long_tail(to_goal, 0.05, distance(np.array(self.rig.hand_start), view.goal))
        return Score(10 * in_place, to_goal <= 0.05, to_goal, 1.0, to_goal, in_place, to_goal)


class ReachWall(Reach):
    rig = Rig("sawyer_reach_wall_v3.xml")
    places, goal_box = _BEFORE_WALL, _FLOATING_BEHIND_WALL

    def score(self, view: View) -> Score:
        return super().score(view)._replace(near_object=0.0, grasp_success=0.0, grasp_reward=0.0)


class Push(Puck):
    rig = Rig("sawyer_push_v3.xml", touched="objGeom", reads_strongest=True)
    goal_box = ((-0.1, 0.8, 0.01), (0.1, 0.9, 0.02))
    grounded = 2

    def score(self, view: View) -> Score:
        in_place, grasped = self.in_place(view), Grasp(0.015).dense(view)
        reward = jnp.where(view.within(0.02), 1 + 4 * grasped + 5 * in_place, 2 * grasped)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, in_place, 0.05)


class PushBack(_SeenByGeom):
    rig = Rig("sawyer_push_back_v3.xml", touched="objGeom")
    places = ((-0.1, 0.8, 0.02), (0.1, 0.85, 0.02))
    goal_box = ((-0.1, 0.6, 0.0199), (0.1, 0.7, 0.0201))
    grounded = 2

    def score(self, view: View) -> Score:
        in_place, grasped = self.in_place(view), pinch(view, 0.007, tight=0.01, aim=0.01)
        gained = distance(view.placed, view.goal) - view.to_goal
        dragged = view.within(0.01) & (view.gap < 0.55) & (gained > 0.01)
        reward = both(grasped, in_place) + dragged * (1 + 5 * in_place)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, in_place)


class PickPlace(Puck):
    rig = Rig("sawyer_pick_place_v3.xml", touched="objGeom", reads_strongest=True)

    def score(self, view: View) -> Score:
        in_place, grasped = self.in_place(view), pick(view, 0.015)
        lifted = view.within(0.02) & view.raised(0.01)
        reward = both(grasped, in_place) + lifted * (1 + 5 * in_place)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, in_place)


class _PastWall(_SeenByGeom):
    places = _BEFORE_WALL

    def at_waypoint(self, view: View, waypoint: jax.Array, weights: Point) -> jax.Array:
        margin = distance(view.placed, waypoint, weights)
        return long_tail(distance(view.obj, waypoint, weights), 0.05, margin)

    def progress(self, view: View, at_waypoint: jax.Array) -> jax.Array:
        """From 1 to 5 on the way to the waypoint, and up to 8 past the wall."""
        return jnp.where(view.obj[1] > 0.75, 5 + 3 * self.in_place(view), 1 + 4 * at_waypoint)


class PushWall(_PastWall):
    rig = Rig("sawyer_push_wall_v3.xml", touched="objGeom")
    goal_box = ((-0.05, 0.85, 0.01), (0.05, 0.9, 0.02))
    grounded = 2

    def score(self, view: View) -> Score:
        beside = self.at_waypoint(view, jnp.array([-0.05, 0.77, view.obj[2]]), (3, 1, 1))
        grasped = Grasp(0.015).dense(view)
        reward = 2 * grasped + view.within(0.02) * self.progress(view, beside)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, self.in_place(view))


class PickPlaceWall(_PastWall):
    rig = Rig("sawyer_pick_place_wall_v3.xml", touched="objGeom")
    goal_box = _FLOATING_BEHIND_WALL

    def score(self, view: View) -> Score:
        over = self.at_waypoint(view, jnp.array([view.goal[0], 0.77, 0.25]), (1, 1, 3))
        grasped, lifted = Grasp(0.015).sparse(view), view.within(0.02) & view.raised(0.015)
        reward = both(grasped, over) + lifted * self.progress(view, over)
        return self.report(view, full_if(view.to_goal < 0.05, reward), grasped, self.in_place(view))
