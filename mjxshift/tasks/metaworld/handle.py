"""Press a handle down or pull it up, on a box that stands ahead or to the side."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.grasps import Grasp
from mjxshift.tasks.metaworld.layouts import FixtureTask
from mjxshift.tasks.metaworld.rewards import approach, both, distance, full_if, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View

_AHEAD = Rig("sawyer_handle_press.xml", fixture=("box", (0.0, 0.9, 0.0)), in_the_way=True)
_ASIDE = Rig("sawyer_handle_press_sideways.xml", fixture=("box", (-0.3, 0.7, 0.0)), in_the_way=True)


class _Handle(FixtureTask):
    """`grip` is the observed site, and `end` the one at the goal."""

    grip: ClassVar[str]
    end: ClassVar[str]

    @property
    def goal_offset(self) -> np.ndarray:  # type: ignore[override]
        return self.offset_of(self.end)

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, self.grip), np.zeros(4)


class _Press(_Handle):
    grip, end = "handleStart", "goalPress"
    joint_start = -0.001

    def score(self, view: View) -> Score:
        began, to_goal = self.object_start(view), jnp.abs(view.obj[2] - view.goal[2])
        in_place = approach(to_goal, 0.02, jnp.abs(began[2] - view.goal[2]))
        near = approach(view.to_obj, 0.02, distance(began, view.tcp_start))
        reward = full_if(to_goal <= 0.02, 10 * both(near, in_place))
        return Score(reward, to_goal <= 0.02, view.to_obj <= 0.05, 1.0, near, in_place, to_goal)


class HandlePress(_Press):
    rig = _AHEAD
    places = ((-0.1, 0.8, -0.001), (0.1, 0.9, 0.001))
    goal_box = ((-0.1, 0.55, 0.04), (0.1, 0.7, 0.08))


class HandlePressSide(_Press):
    rig = _ASIDE
    places = ((-0.35, 0.65, -0.001), (-0.25, 0.75, 0.001))


class _Pull(_Handle):
    """`slack` is how far the handle may be from its goal in a success."""

    grasp: ClassVar[Grasp]
    slack: ClassVar[float]
    end = "goalPull"
    joint_start = -0.1

    def pull(self, view: View, to_goal: jax.Array, at_start: jax.Array, lifted: Any) -> Score:
        in_place, grasped = long_tail(to_goal, 0.05, at_start), self.grasp.dense(view)
        reward = both(grasped, in_place) + (view.within(0.035) & lifted) * (1 + 5 * in_place)
        reward, held = full_if(to_goal < 0.05, reward), (view.gap > 0) & view.raised(0.03)
        success = to_goal <= self.slack
        return Score(reward, success, view.to_obj <= 0.05, held, grasped, in_place, to_goal)


class HandlePull(_Pull):
    rig, places = _AHEAD, HandlePress.places
    goal_box = ((-0.1, 0.55, 0.04), (0.1, 0.7, 0.18))
    grip = "handleRight"
    grasp, slack = Grasp(0.022, aim=0.01), 0.05

    def score(self, view: View) -> Score:
        to_goal, at_start = (jnp.abs(view.goal[2] - at[2]) for at in (view.obj, view.placed))
        # The original compares the handle's y with the box's height.
        return self.pull(view, to_goal, at_start, view.obj[1] - 0.01 > view.placed[2])


class HandlePullSide(_Pull):
    rig = _ASIDE
    places = ((-0.35, 0.65, 0.0), (-0.25, 0.75, 0.0))
    grip = "handleCenter"
    grasp, slack = Grasp(0.032, slack=0.06, aim=0.01), 0.08

    def score(self, view: View) -> Score:
        view = view._replace(placed=self.object_start(view))
        return self.pull(view, view.to_goal, distance(view.placed, view.goal), view.raised(0.01))
