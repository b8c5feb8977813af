"""Turn a dial, a faucet or a lever."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.layouts import (
    OBJECT_QPOS,
    FixtureTask,
)
from mjxshift.tasks.metaworld.rewards import approach, both, distance, full_if, gaussian, long_tail
from mjxshift.tasks.metaworld.rig import Point, Rig
from mjxshift.tasks.metaworld.sawyer import DEEP_WORKSPACE
from mjxshift.tasks.metaworld.view import Score, View

_HAND_START = (0.0, 0.4, 0.2)


class DialTurn(FixtureTask):
    rig = Rig("sawyer_dial.xml", fixture=("dial", (0.0, 0.75, 0.0)))
    places = ((-0.1, 0.7, 0.0), (0.1, 0.8, 0.0))
    goal_offset = (0.0, 0.03, 0.03)
    goal_box = ((-0.1, 0.73, 0.0299), (0.1, 0.83, 0.0301))
    stale_reset = True

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        angle = data.qpos[OBJECT_QPOS]
        rim = 0.05 * jnp.array([jnp.sin(angle), -jnp.cos(angle), 0.0])
        return self.body(data, "dial") + rim, self.quat(data, "dial")

    def score(self, view: View) -> Score:
        to_grip = np.array([0.05, 0.02, 0.09])
        grip_start, to_dial = (
            self.object_start(view) + to_grip,
            distance(view.obj + to_grip, view.tcp),
        )
        in_place = approach(view.to_goal, 0.07, distance(grip_start, view.goal))
        near = approach(to_dial, 0.005, distance(grip_start, view.tcp_start), gaussian)
        grasped = both(near, jnp.clip(view.effort, 0.0, 1.0))
        reward, success = 10 * both(grasped, in_place), view.to_goal <= 0.07
        return Score(reward, success, to_dial <= 0.01, 1.0, grasped, in_place, view.to_goal)


class _Faucet(FixtureTask):
    """`grip` is the offset, from the observed point, of the one that the reward looks at."""

    rig = Rig(
        "sawyer_faucet.xml",
        _HAND_START,
        ("faucetBase", (0.0, 0.825, 0.0)),
        flush=("faucet_link", "faucet_link2"),
    )
    workspace = goal_box = DEEP_WORKSPACE
    tip: ClassVar[str]
    grip: ClassVar[Point] = (0.0, 0.0, 0.0)

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, self.tip) - np.array([0.0, 0.0, 0.01]), self.quat(data, "faucetBase")

    def score(self, view: View) -> Score:
        view = view._replace(obj=view.obj + np.array(self.grip))
        in_place = approach(view.to_goal, 0.07, distance(view.placed, view.goal))
        near = approach(view.to_obj, 0.01, distance(view.placed, view.tcp_start), gaussian)
        success = view.to_goal <= 0.07
        reward = full_if(success, 4 * near + 6 * in_place)
        return Score(reward, success, view.to_obj <= 0.01, 1.0, near, in_place, view.to_goal)


class FaucetOpen(_Faucet):
    places = ((-0.05, 0.8, 0.0), (0.05, 0.85, 0.0))
    goal_offset = (0.175, 0.0, 0.125)
    tip, marker = "handleStartOpen", "goal_open"
    grip = (-0.04, 0.0, 0.03)
    stale_reset = True


class FaucetClose(_Faucet):
    places = ((-0.1, 0.8, 0.0), (0.1, 0.85, 0.0))
    goal_offset = (-0.175, 0.0, 0.125)
    tip, marker = "handleStartClose", "goal_close"


class LeverPull(FixtureTask):
    rig = Rig("sawyer_lever_pull.xml", _HAND_START, ("lever", (0.0, 0.75, 0.0)))
    places = ((-0.1, 0.7, 0.0), (0.1, 0.8, 0.0))
    goal_offset = (0.12, 0.0, 0.45)
    workspace = goal_box = DEEP_WORKSPACE
    stale_reset = True

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, "leverStart"), self.geom_xyzw(data, "objGeom")

    def score(self, view: View) -> Score:
        shoulder, weights = np.array([0.0, 0.055, 0.07]), (4, 1, 4)
        lever_start = view.placed + np.array([0.12, -0.2, 0.25])
        to_lever = distance(view.hand + shoulder, view.obj, weights)
        ready = long_tail(to_lever, 0.02, distance(view.tcp_start + shoulder, lever_start, weights))
        reward = 10 * both(ready, long_tail(view.to_goal, 0.04, distance(lever_start, view.goal)))
        error = jnp.abs(view.data.qpos[OBJECT_QPOS] + np.pi / 2)
        raised, success = long_tail(error, np.pi / 48, 5 * np.pi / 12), error <= np.pi / 24
        return Score(reward, success, to_lever < 0.03, ready > 0.9, ready, raised, to_lever)
