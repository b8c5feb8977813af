"""Press a coffee machine's button, or move a mug from it or to it."""

from typing import Any

import jax
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.button import Button
from mjxshift.tasks.metaworld.grasps import Grasp
from mjxshift.tasks.metaworld.layouts import LooseTask, with_loose_object
from mjxshift.tasks.metaworld.rewards import both, distance, full_if, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View

_MODEL, _HAND_START, _MACHINE = (
    "sawyer_coffee.xml",
    (0.0, 0.4, 0.2),
    ("coffee_machine", (0.0, 0.9, 0.0)),
)
_MUG_TO_MACHINE = (0.0, 0.22, 0.0)
_NEAR = ((-0.1, 0.55, -0.001), (0.1, 0.65, 0.001))
_FAR = ((-0.05, 0.7, -0.001), (0.05, 0.75, 0.001))


def _with_mug(scene: Scene, position: jax.Array) -> Scene:
    """The mug's joint comes before the arm's here, so the original stops the wrist in its place."""
    return with_loose_object(scene, position, address=0)


class CoffeeButton(Button):
    rig = Rig(_MODEL, _HAND_START, _MACHINE)
    places = ((-0.1, 0.8, -0.001), (0.1, 0.9, 0.001))
    goal_offset = (0.0, -0.19, 0.3)
    goal_box = ((-0.101, 0.61, 0.298), (0.101, 0.71, 0.302))

    def travel(self) -> float:
        return 0.03

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        return _with_mug(scene, placed - np.array(_MUG_TO_MACHINE))

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, "buttonStart"), np.array([1.0, 0.0, 0.0, 0.0])


class _Mug(LooseTask):
    rig = Rig(_MODEL, _HAND_START, _MACHINE, touched="mug")
    apart = 0.15
    marker = "mug_goal"

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        return _with_mug(scene, placed)

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.body(data, "obj"), self.geom_xyzw(data, "mug")

    def score(self, view: View) -> Score:
        error, at_start = (distance(at, view.goal, (2, 2, 1)) for at in (view.obj, view.placed))
        in_place = long_tail(error, 0.05, at_start)
        grasped = Grasp(0.02, aim=0.05, effort=0.7).reaching(view, 0.04)
        reward = full_if(
            error < 0.05, both(grasped, in_place) + view.within(0.04) * (1 + 5 * in_place)
        )
        success, near = view.to_goal <= 0.07, view.to_obj <= 0.03
        return Score(reward, success, near, self.gripped(view), grasped, in_place, view.to_goal)


class CoffeePull(_Mug):
    places, goal_box = _FAR, _NEAR
    from_object = _MUG_TO_MACHINE


class CoffeePush(_Mug):
    places, goal_box = _NEAR, _FAR
    from_goal = _MUG_TO_MACHINE
