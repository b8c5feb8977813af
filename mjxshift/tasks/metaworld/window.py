"""window-open and window-close: slide a pane by 20 cm along x."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.layouts import FixtureTask
from mjxshift.tasks.metaworld.rewards import Shape, approach, both, distance, gaussian, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View

_MODEL, _HAND_START = "sawyer_window_horizontal.xml", (0.0, 0.4, 0.2)


class _Window(FixtureTask):
    handle: ClassVar[str]
    stale_reset = True
    stops_joint = False

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        return self.site(data, self.handle), np.zeros(4)

    def handle_start(self, view: View) -> jax.Array:
        at_rest = self.site(self.rig.rest, self.handle) + self.fixture_shift(view.placed)
        return at_rest + np.array([self.joint_start, 0.0, 0.0])

    def slide(self, view: View, start_x: jax.Array, closeness: Shape) -> Score:
        to_handle, to_goal = distance(view.tcp, view.obj), jnp.abs(view.obj[0] - view.goal[0])
        in_place = approach(to_goal, 0.05, jnp.abs(start_x - view.goal[0]))
        at_start = distance(self.handle_start(view), view.tcp_start)
        near = approach(to_handle, 0.02, at_start, closeness)
        reward = 10 * both(near, in_place)
        return Score(reward, to_goal <= 0.05, to_handle <= 0.05, 1.0, near, in_place, to_goal)


class WindowOpen(_Window):
    rig = Rig(_MODEL, _HAND_START, fixture=("window", (0.0, 0.8, 0.16)))
    places = ((-0.1, 0.7, 0.16), (0.1, 0.9, 0.16))
    goal_offset = (0.2, 0.0, 0.0)
    handle = "handleOpenStart"
    joint_start = 0.0

    def score(self, view: View) -> Score:
        return self.slide(view, view.placed[0], long_tail)


class WindowClose(_Window):
    """As in the original, the first observation shows the window still closed."""

    rig = Rig(_MODEL, _HAND_START, fixture=("window", (0.0, 0.825, 0.2)))
    places = ((0.0, 0.75, 0.2), (0.0, 0.9, 0.2))
    goal_offset = (0.0, 0.0, 0.0)
    handle = "handleCloseStart"
    joint_start = 0.2

    def score(self, view: View) -> Score:
        return self.slide(view, self.handle_start(view)[0], gaussian)
