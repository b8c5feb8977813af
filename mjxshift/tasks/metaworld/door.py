"""Open or close a safe's door, or turn its lock."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.layouts import (
    OBJECT_QPOS,
    FixtureTask,
)
from mjxshift.tasks.metaworld.rewards import (
    above,
    both,
    distance,
    full_if,
    funnel,
    gaussian,
    long_tail,
)
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import DEEP_WORKSPACE
from mjxshift.tasks.metaworld.view import Score, View

_FUNNEL_RADIUS = 0.12
_LOCK_LENGTH = 0.1
_LOCK_WEIGHTS = (0.25, 1.0, 0.5)


class _Door(FixtureTask):
    places = ((0.0, 0.85, 0.15), (0.1, 0.95, 0.15))

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.geom(data, "handle"), self.geom_xyzw(data, "handle")


class DoorOpen(_Door):
    rig = Rig("sawyer_door_pull.xml", fixture=("door", (0.05, 0.9, 0.15)))
    goal_offset = (-0.3, -0.45, 0.0)
    goal_box = ((-0.3, 0.4, 0.1499), (-0.2, 0.5, 0.1501))
    joint_start = 0.0

    def score(self, view: View) -> Score:
        # The hand should come down on the handle from above, inside a funnel around it.
        radius = distance(view.hand[:2], view.obj[:2] - np.array([0.05, 0.0]))
        floor = funnel(radius, _FUNNEL_RADIUS, 0.04, 0.4)
        grip = view.obj + np.array([0.0, 0.03, -0.01])
        near = long_tail(distance(view.hand, grip), _FUNNEL_RADIUS / 2, 0.5)
        ready = both(above(view.hand[2], floor, floor / 2), near)

        angle = -view.data.qpos[OBJECT_QPOS]
        opened = 0.2 * (angle > np.pi / 90) + 0.8 * long_tail(2 * np.pi / 3 - angle, 0.5, np.pi / 3)
        closing = (jnp.clip(view.effort, -1.0, 1.0) + 1) / 2
        success = jnp.abs(view.obj[0] - view.goal[0]) <= 0.08
        reward = full_if(success, 2 * both(ready, closing) + 8 * opened)
        return Score(reward, success, ready, closing >= 0.5, closing, opened, 0.0)


class DoorClose(_Door):
    rig = Rig("sawyer_door_pull.xml", (-0.5, 0.6, 0.2), ("door", (0.05, 0.9, 0.15)))
    goal_offset = (0.2, -0.2, 0.0)
    goal_box = ((0.2, 0.65, 0.1499), (0.3, 0.75, 0.1501))
    joint_start = -1.5708

    def score(self, view: View) -> Score:
        closed = gaussian(view.to_goal, 0.05, distance(view.placed, view.goal))
        margin = distance(np.array(self.rig.hand_start), view.obj) + 0.1
        hand_there = gaussian(distance(view.tcp, view.goal), 0.0125, margin)
        reward = full_if(view.to_goal < 0.05, 3 * hand_there + 6 * closed)
        return Score(reward, view.to_goal <= 0.08, 0.0, 1.0, 1.0, hand_there, view.to_goal)


class _Lock(FixtureTask):
    # The original has this start in float32, and the arm's bump into the safe shows the difference.
    rig = Rig(
        "sawyer_door_lock.xml",
        (0.0, float(np.float32(0.6)), float(np.float32(0.2))),
        ("door", (0.0, 0.85, 0.15)),
        in_the_way=True,
    )
    places = ((-0.1, 0.8, 0.15), (0.1, 0.85, 0.15))
    workspace = DEEP_WORKSPACE
    tip: ClassVar[str]

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, self.tip), self.quat(data, "door_link")


class DoorLock(_Lock):
    goal_offset = (0.0, -0.158, -0.039)
    goal_box = DEEP_WORKSPACE
    tip = "lockStartLock"
    stale_reset = True
    pause = 5

    def score(self, view: View) -> Score:
        to_lock = distance(view.obj, self.body(view.data, "leftpad"), _LOCK_WEIGHTS)
        # The original means to take this margin at the start, but keeps a view of the live pad.
        near = long_tail(to_lock, 0.01, to_lock)
        to_goal = jnp.abs(view.goal[2] - view.obj[2])
        turned = long_tail(to_goal, 0.005, _LOCK_LENGTH)
        reward = 2 * both(view.gap, near) + 8 * turned
        return Score(reward, to_goal <= 0.02, to_lock <= 0.05, view.gap > 0, near, turned, to_goal)


class DoorUnlock(_Lock):
    goal_offset = (0.1, -0.158, 0.061)
    goal_box = ((0.0, 0.64, 0.21), (0.2, 0.7, 0.2111))
    tip = "lockStartUnlock"
    joint_start = 1.5708

    def score(self, view: View) -> Score:
        shoulder, pivot = np.array([0.0, 0.055, 0.07]), self.body(view.data, "lock_link")
        to_lock = distance(view.hand + shoulder, view.obj, _LOCK_WEIGHTS)
        near = long_tail(to_lock, 0.02, distance(view.tcp_start + shoulder, pivot, _LOCK_WEIGHTS))
        to_goal = jnp.abs(view.goal[0] - view.obj[0])
        turned = long_tail(to_goal, 0.005, _LOCK_LENGTH)
        reward = 2 * near + 8 * turned
        return Score(reward, to_goal <= 0.02, to_lock <= 0.05, view.gap > 0, near, turned, to_goal)
