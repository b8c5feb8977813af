"""Put a nut on a peg or take it off, close a box with its lid, or hammer a nail."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.grasps import Grasp, along_handle
from mjxshift.tasks.metaworld.layouts import LooseTask, keys_without
from mjxshift.tasks.metaworld.rewards import (
    above,
    both,
    distance,
    full_if,
    funnel,
    level,
    long_tail,
)
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View

_QUARTER_TURN = (0.707, 0.0, 0.0, 0.707)
_HANDLE = Grasp(0.015, slack=0.02, aim=0.01)
_NAIL = (0.24, 0.74, 0.11)


def _tool_score(reward: Any, success: Any, upright: Any, grasped: Any, in_place: Any) -> Score:
    return Score(reward, success, upright, grasped >= 0.5, grasped, in_place, 0.0)


class _Nut(LooseTask):
    apart = 0.1

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, "RoundNut-8"), self.quat(data, "RoundNut")

    def report(self, view: View, success: Any, grasped: Any, in_place: Any) -> Score:
        upright = level(view.quat, _QUARTER_TURN, 0.4)
        reward = full_if(success, (2 * grasped + 6 * in_place) * upright)
        return _tool_score(reward, success, upright, grasped, in_place)


class Assembly(_Nut):
    rig = Rig("sawyer_assembly_peg.xml", fixture=("peg", (0.0, 0.8, 0.05)))
    places = ((0.0, 0.6, 0.02), (0.0, 0.6, 0.02))
    goal_box = ((-0.1, 0.75, 0.1), (0.1, 0.85, 0.1))
    from_goal = (0.0, 0.0, -0.05)

    def score(self, view: View) -> Score:
        ring = self.site(view.data, "RoundNut")
        radius = distance(ring[:2], view.goal[:2])
        success = (radius < 0.02) & (ring[2] < view.goal[2])
        mouth = jnp.where(success, 0.02, 0.01)
        aim = view.goal.at[2].set(funnel(radius, mouth, 0.02, 0.2))
        lifted = (ring[2] > 0.02) | (radius < mouth)
        in_place = 0.1 * lifted + 0.9 * long_tail(distance(ring, aim, (1, 1, 3)), 0.02, 0.4)
        grasped = _HANDLE.reaching(along_handle(view, 0.02), 0.01)
        return self.report(view, success, grasped, in_place)


class Disassemble(_Nut):
    """The original draws a goal, keeps the nut apart from it, and then sets another."""

    rig = Rig(
        "sawyer_assembly_peg.xml", (0.0, 0.4, 0.2), ("peg", (0.1, 0.8, 0.055)), in_the_way=True
    )
    places = ((0.0, 0.6, 0.025), (0.1, 0.75, 0.02501))
    goal_offset = (0.0, 0.0, 0.15)
    goal_box = ((-0.1, 0.6, 0.1749), (0.1, 0.75, 0.1751))
    from_object = (0.0, 0.0, 0.03)

    def score(self, view: View) -> Score:
        ring, aim = self.site(view.data, "RoundNut"), view.goal + np.array([0.0, 0.0, 0.1])
        in_place = 0.1 * (ring[2] > 0.02) + 0.9 * long_tail(distance(ring, aim), 0.02, 0.2)
        grasped = _HANDLE.dense(along_handle(view, 0.02))
        return self.report(view, view.obj[2] > view.goal[2], grasped, in_place)


class BoxClose(LooseTask):
    rig = Rig("sawyer_box.xml", fixture=("boxbody", (0.0, 0.8, 0.0)), in_the_way=True)
    places = ((-0.05, 0.5, 0.02), (0.05, 0.55, 0.02))
    goal_box = ((-0.1, 0.7, 0.133), (0.1, 0.8, 0.133))
    from_goal = (0.0, 0.0, -0.133)
    apart = 0.25
    pause = 5

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "top_link"), self.quat(data, "top_link")

    def score(self, view: View) -> Score:
        lid = view.obj + np.array([0.0, 0.0, 0.02])
        floor = funnel(distance(view.hand[:2], lid[:2]), 0.02, 0.04, 0.4)
        near = long_tail(distance(view.hand, lid), 0.02, 0.5)
        ready = both(above(view.hand[2], floor, floor / 2), near)
        there = long_tail(distance(lid, view.goal, (1, 1, 3)), 0.05, 0.25)
        in_place = 0.2 * (lid[2] > 0.04) + 0.8 * there
        closing, success = (jnp.clip(view.effort, -1.0, 1.0) + 1) / 2, view.to_goal < 0.08
        reward = full_if(success, 2 * both(closing, ready) + 8 * in_place)
        upright = level(view.quat, _QUARTER_TURN, 0.2)
        return _tool_score(reward * upright, success, ready, closing, in_place)


class Hammer(LooseTask):
    rig = Rig("sawyer_hammer.xml", (0.0, 0.4, 0.2))
    places = ((-0.1, 0.4, 0.0), (0.1, 0.5, 0.0))
    goals = (_NAIL, _NAIL)
    goal_box = ((0.2399, 0.7399, 0.109), (0.2401, 0.7401, 0.111))
    start_keys = keys_without("goal")

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        hammer = self.body(data, "hammer"), self.quat(data, "hammer")
        return *hammer, self.body(data, "nail_link"), self.quat(data, "nail_link")

    def score(self, view: View) -> Score:
        head = view.obj + np.array([0.16, 0.06, 0.0])
        in_place = 0.1 * (head[2] > 0.02) + 0.9 * long_tail(distance(head, view.goal), 0.02, 0.2)
        grasped, upright = (
            _HANDLE.dense(along_handle(view, 0.14)),
            level(view.quat, (1, 0, 0, 0), 0.4),
        )
        reward = (2 * grasped + 6 * in_place) * upright
        success = view.data.qpos[self.rig.model.joint("NailSlideJoint").qposadr[0]] > 0.09
        reward = full_if(success & (reward > 5), reward)
        return _tool_score(reward, success, upright, grasped, in_place)
