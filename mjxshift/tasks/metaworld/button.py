"""Press the button on a box, from the front or from above, with or without a wall in the way."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.layouts import (
    FixtureTask,
)
from mjxshift.tasks.metaworld.rewards import both, distance, long_tail
from mjxshift.tasks.metaworld.rig import Point, Rig
from mjxshift.tasks.metaworld.view import Score, View

_HAND_START = (0.0, 0.4, 0.2)


class Button(FixtureTask):
    """Attributes:
    axis: the one along which the button travels.
    reach: how near the fingertips should come to it.
    slack: how far it may be from its goal and count as pressed.
    """

    axis: ClassVar[int] = 1
    reach: ClassVar[float] = 0.05
    slack: ClassVar[float] = 0.02

    def travel(self) -> float:
        """Returns the metres from the button's start to its goal."""
        raise NotImplementedError

    def reward(self, view: View, near: jax.Array, pressed: jax.Array) -> jax.Array:
        return 2 * both(view.gap, near) + 8 * pressed * (view.to_obj <= 0.05)

    def score(self, view: View) -> Score:
        to_goal = jnp.abs(view.goal - view.obj)[self.axis]
        near = long_tail(view.to_obj, self.reach, distance(view.obj, view.tcp_start))
        pressed = long_tail(to_goal, 0.005, self.travel())
        reward, success = self.reward(view, near, pressed), to_goal <= self.slack
        return Score(reward, success, view.to_obj <= 0.05, view.gap > 0, near, pressed, to_goal)


class _ButtonBox(Button):
    tip: ClassVar[Point]

    @property
    def goal_offset(self) -> np.ndarray:  # type: ignore[override]
        return self.offset_of("hole")

    def travel(self) -> float:
        data = self.rig.rest if self.joint_start is None else self.rig.posed(self.joint_start)
        return abs(self.site(data, "hole") - self.site(data, "buttonStart"))[self.axis]

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "button") + np.array(self.tip), self.quat(data, "button")


class ButtonPress(_ButtonBox):
    rig = Rig("sawyer_button_press.xml", _HAND_START, ("box", (0.0, 0.875, 0.115)))
    places = ((-0.1, 0.85, 0.115), (0.1, 0.9, 0.115))
    tip = (0.0, -0.193, 0.0)
    joint_start = 0.0


class ButtonPressWall(ButtonPress):
    rig = Rig("sawyer_button_press_wall.xml", _HAND_START, ("box", (0.0, 0.875, 0.115)))
    places = ((-0.05, 0.85, 0.1149), (0.05, 0.9, 0.1151))
    reach, slack = 0.01, 0.03

    def reward(self, view: View, near: jax.Array, pressed: jax.Array) -> jax.Array:
        coming, there = 2 * both((1 - view.gap) / 2, near), 4 + 2 * view.gap + 4 * pressed**2
        return jnp.where(view.to_obj > 0.07, coming, there)


class ButtonPressTopdown(_ButtonBox):
    rig = Rig("sawyer_button_press_topdown.xml", _HAND_START, ("box", (0.0, 0.85, 0.115)))
    places = ((-0.1, 0.8, 0.115), (0.1, 0.9, 0.115))
    tip = (0.0, 0.0, 0.193)
    axis, reach, slack = 2, 0.01, 0.024

    def reward(self, view: View, near: jax.Array, pressed: jax.Array) -> jax.Array:
        return 5 * both(1 - view.gap, near) + 5 * pressed * (view.to_obj <= 0.03)


class ButtonPressTopdownWall(ButtonPressTopdown):
    rig = Rig("sawyer_button_press_topdown_wall.xml", _HAND_START, ("box", (0.0, 0.85, 0.115)))
