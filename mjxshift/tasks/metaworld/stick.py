"""Pick up a stick, and push a thermos with it or pull one by its handle."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.grasps import Grasp
from mjxshift.tasks.metaworld.layouts import LooseTask, with_loose_object
from mjxshift.tasks.metaworld.rewards import approach, both, distance, full_if, long_tail
from mjxshift.tasks.metaworld.rig import Point, Rig
from mjxshift.tasks.metaworld.view import Score, View

_SLACK = 0.12


class _Stick(LooseTask):
    """`object` is the stick. The thermos always starts at `slides`.

    Attributes:
        seen_off: the offset, from the thermos's handle, of the point that the observation shows.
    """

    rig = Rig("sawyer_stick_obj.xml", touched="objGeom")
    slides: ClassVar[tuple[float, float]]
    seen_off: ClassVar[Point]

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        scene = with_loose_object(scene, placed)
        # The original indexes `qvel` as if it were `qpos`, and so stops only the second slide.
        return scene.with_data(
            qpos=scene.data.qpos.at[-2:].set(np.array(self.slides)),
            qvel=scene.data.qvel.at[-1].set(0.0),
        )

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        handle = self.site(data, "insertion") + np.array(self.seen_off)
        return self.body(data, "stick"), self.body_xyzw(data, "stick"), handle

    def thermos_start(self) -> Any:
        return self.body(self.rig.posed(*self.slides), "object")


class StickPush(_Stick):
    places = ((-0.08, 0.58, 0.02), (-0.03, 0.62, 0.02))
    goals = ((0.399, 0.55, 0.132), (0.401, 0.6, 0.132))
    goal_box = ((0.399, 0.55, 0.1319), (0.401, 0.6, 0.1321))
    slides, seen_off = (0.0, 0.0), (0.0, 0.09, 0.0)

    def score(self, view: View) -> Score:
        view = view._replace(obj=view.obj + np.array([0.015, 0.0, 0.0]))
        to_goal = distance(view.second, view.goal)
        in_place = approach(view.to_goal, _SLACK, distance(view.placed, view.goal))
        pushed = approach(to_goal, _SLACK, distance(self.thermos_start(), view.goal))
        lifted, there = view.within(0.02) & view.raised(0.01), to_goal <= _SLACK
        grasped = jnp.where(lifted, 1.0, Grasp(0.04, aim=0.01).dense(view))
        reward = jnp.where(lifted, full_if(there, 2 + 5 * in_place + 3 * pushed), grasped)
        held = self.gripped(view) & view.raised(0.01)
        return Score(reward, held & there, view.to_obj <= 0.03, held, grasped, in_place, to_goal)


class StickPull(_Stick):
    workspace = ((-0.5, 0.35, 0.05), (0.5, 1.0, 0.5))
    places = ((-0.1, 0.55, 0.02), (0.0, 0.65, 0.02))
    goals = ((0.35, 0.45, 0.02), (0.45, 0.55, 0.02))
    goal_box = ((0.35, 0.45, 0.0199), (0.45, 0.55, 0.0201))
    slides, seen_off = (0.0, 0.09), (0.0, 0.0, 0.0)

    def score(self, view: View) -> Score:
        began, inwards, weights = self.thermos_start(), np.array([0.05, 0.0, 0.0]), (1, 1, 2)
        thermos, to_goal = view.second + inwards, distance(view.second, view.goal)
        margin = distance(view.placed, began + inwards, weights)
        in_place = long_tail(distance(view.obj, thermos, weights), 0.05, margin)
        carried = long_tail(view.to_goal, 0.05, distance(view.placed, view.goal))
        pulled = long_tail(distance(thermos, view.goal), 0.05, distance(began, view.goal))

        x, y, z = self.site(view.data, "stick_end") - view.second
        hooked = (x >= 0) & (jnp.abs(y) <= 0.04) & (jnp.abs(z) <= 0.06)
        lifted, success = view.within(0.02) & view.raised(0.01), hooked & (to_goal <= _SLACK)
        # The original takes the grasp's margins from the thermos, not from the stick.
        grasped = jnp.where(lifted, 1.0, Grasp(0.014, aim=0.01).dense(view._replace(placed=began)))
        bonus = jnp.where(hooked, 6 + 2 * carried + pulled, 1 + 5 * in_place)
        reward = full_if(lifted & success, both(grasped, in_place) + lifted * bonus)
        held = self.gripped(view) & (view.obj[2] - 0.02 > began[2])
        return Score(reward, success, view.to_obj <= 0.03, held, grasped, in_place, to_goal)
