"""button-press-topdown: press a button from above."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.metaworld.rewards import both, distance, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import FixtureTask, Score, View


class ButtonPressTopdown(FixtureTask):
    rig = Rig(
        "sawyer_button_press_topdown.xml", (0.0, 0.4, 0.2), fixture=("box", (0.0, 0.85, 0.115))
    )
    places = ((-0.1, 0.8, 0.115), (0.1, 0.9, 0.115))

    @property
    def to_goal(self) -> np.ndarray:  # type: ignore[override]
        return self.site(self.rig.rest, "hole") - self.body(self.rig.rest, "box")

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        button = self.rig.model.body("button").id
        return data.xpos[button] + np.array([0.0, 0.0, 0.193]), data.xquat[button]

    def score(self, view: View) -> Score:
        to_button, to_goal = distance(view.tcp, view.obj), jnp.abs(view.goal[2] - view.obj[2])
        travel = abs(self.site(self.rig.rest, "hole") - self.site(self.rig.rest, "buttonStart"))[2]
        near = long_tail(to_button, 0.01, distance(view.obj, view.tcp_start))
        pressed = long_tail(to_goal, 0.005, travel)
        reward = 5 * both(1 - view.gap, near) + 5 * pressed * (to_button <= 0.03)
        success = to_goal <= 0.024
        return Score(reward, success, to_button <= 0.05, view.gap > 0, near, pressed, to_goal)
