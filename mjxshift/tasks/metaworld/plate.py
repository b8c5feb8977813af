"""Slide a plate into a cabinet or out of it, straight ahead or sideways."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.layouts import OBJECT_QPOS, LooseTask, keys_without
from mjxshift.tasks.metaworld.rewards import both, distance, full_if, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.view import Score, View

_AHEAD, _ASIDE = "sawyer_plate_slide.xml", "sawyer_plate_slide_sideway.xml"
_MIDDLE = (0.0, 0.6, 0.0)


class _Plate(LooseTask):
    """The plate always starts at `slides`. `places` holds the point that the margins start from."""

    slides: ClassVar[tuple[float, float]] = (0.0, 0.0)
    places = (_MIDDLE, _MIDDLE)
    start_keys = keys_without("object")

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        return scene.with_data(qpos=scene.data.qpos.at[OBJECT_QPOS:].set(np.array(self.slides)))

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.geom(data, "puck"), self.geom_xyzw(data, "puck")

    def terms(self, view: View, less: float) -> tuple[jax.Array, jax.Array]:
        """Returns how near the hand is to the plate, and the plate to the goal."""
        near = long_tail(view.to_obj, 0.05, distance(view.tcp_start, view.placed) - less)
        return near, long_tail(view.to_goal, 0.05, distance(view.placed, view.goal) - less)

    def earned(self, view: View) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the reward short of the goal, and its two terms."""
        near, in_place = self.terms(view, 0.05)
        on_plate = (view.tcp[2] <= 0.03) & (view.to_obj < 0.07)
        return jnp.where(on_plate, 2 + 7 * in_place, 1.5 * near), near, in_place

    def score(self, view: View) -> Score:
        reward, near, in_place = self.earned(view)
        reward, success = full_if(view.to_goal < 0.05, reward), view.to_goal <= 0.07
        return Score(reward, success, view.to_obj <= 0.03, 0.0, near, in_place, view.to_goal)


class PlateSlide(_Plate):
    rig = Rig(_AHEAD, fixture=("puck_goal", (0.0, 0.85, 0.0)))
    goal_box = ((-0.1, 0.85, 0.0), (0.1, 0.9, 0.0))
    from_goal = (0.0, 0.0, 0.0)

    def earned(self, view: View) -> tuple[jax.Array, jax.Array, jax.Array]:
        near, in_place = self.terms(view, 0.0)
        return 8 * both(near, in_place), near, in_place


class PlateSlideSide(_Plate):
    """As in the original, the cabinet does not follow the goal."""

    rig = Rig(_ASIDE)
    goal_box = ((-0.3, 0.54, 0.0), (-0.25, 0.66, 0.0))


class PlateSlideBack(_Plate):
    rig = Rig(_AHEAD)
    places = ((0.0, 0.85, 0.0), (0.0, 0.85, 0.0))
    goal_box = ((-0.1, 0.6, 0.015), (0.1, 0.6, 0.015))
    slides = (0.0, 0.15)


class PlateSlideBackSide(_Plate):
    rig = Rig(_ASIDE, fixture=("puck_goal", (-0.25, 0.6, 0.0)))
    places = ((-0.25, 0.6, 0.0), (-0.25, 0.6, 0.0))
    goal_box = ((-0.05, 0.6, 0.015), (0.15, 0.6, 0.015))
    slides = (-0.15, 0.0)
