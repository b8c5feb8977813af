"""Push a peg sideways into a block's hole, or pull a plug out of one."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.grasps import Grasp
from mjxshift.tasks.metaworld.layouts import OBJECT_QPOS, FixtureTask, LooseTask
from mjxshift.tasks.metaworld.rewards import both, distance, full_if, long_tail, outside_box
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import xyzw
from mjxshift.tasks.metaworld.view import Score, View

_PLUGGED_IN = (0.044, 0.0, 0.131, 1.0, 0.0, 0.0, 0.0)
"""The plug's offset from the block, and its quaternion."""


class PegInsertSide(LooseTask):
    """`object` is the peg; the block stands where its hole is at the goal."""

    rig = Rig("sawyer_peg_insertion_side.xml", fixture=("box", (-0.3, 0.55, 0.0)))
    places = ((0.0, 0.5, 0.02), (0.2, 0.7, 0.02))
    goal_box = ((-0.32, 0.4, 0.129), (-0.22, 0.7, 0.131))
    from_goal = (-0.03, 0.0, -0.13)

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        site = self.rig.model.site("pegGrasp").id
        return data.site_xpos[site], xyzw(data.site_xmat[site])

    def score(self, view: View) -> Score:
        head, weights = self.site(view.data, "pegHead"), (1, 2, 2)
        to_goal = distance(head, view.goal, weights)
        # The original measures this margin before it moves the peg to its place.
        margin = distance(self.site(self.rig.rest, "pegHead"), view.goal, weights)
        clear = [
            outside_box(
                head,
                self.site(view.data, f"bottom_right_corner_collision_box_{number}"),
                self.site(view.data, f"top_left_corner_collision_box_{number}"),
            )
            for number in (1, 2)
        ]
        in_place = both(long_tail(to_goal, 0.07, margin), both(*clear))
        carried, held = (view.within(reach) & view.raised(0.01) for reach in (0.08, 0.02))
        grasped = jnp.where(carried, 1.0, Grasp(0.0075, slack=0.03).dense(view))
        success = to_goal <= 0.07
        reward = full_if(success, both(grasped, in_place) + carried * (1 + 5 * in_place))
        return Score(reward, success, view.to_obj <= 0.03, held, grasped, in_place, to_goal)


class PegUnplugSide(FixtureTask):
    """`object` is the block, and the plug starts in its hole.

    While the hand goes to its start the block may knock the plug about. As in the original, the
    plug still has that spin when it is put in its hole.
    """

    rig = Rig("sawyer_peg_unplug_side.xml", fixture=("box", (-0.3, 0.6, 0.0)), in_the_way=True)
    places = ((-0.25, 0.6, -0.001), (-0.15, 0.8, 0.001))
    goal_offset = (0.194, 0.0, 0.131)
    goal_box = ((-0.056, 0.6, 0.13), (0.044, 0.8, 0.132))

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        pose = jnp.concatenate([placed, np.zeros(4)]) + np.array(_PLUGGED_IN)
        return scene.with_data(
            qpos=scene.data.qpos.at[OBJECT_QPOS:].set(pose),
            qvel=scene.data.qvel.at[OBJECT_QPOS : OBJECT_QPOS + 3].set(0.0),
        )

    def object_pose(self, data: Any) -> tuple[Any, ...]:
        return self.site(data, "pegEnd"), self.quat(data, "plug1")

    def score(self, view: View) -> Score:
        to_end = self.site(self.rig.posed(*_PLUGGED_IN), "pegEnd")
        view = view._replace(placed=view.placed + to_end)
        grasped = Grasp(0.025, effort=0.8).dense(view)
        in_place = long_tail(view.to_goal, 0.05, distance(view.placed, view.goal))
        drawn = (view.gap > 0.5) & (view.obj[0] - view.placed[0] > 0.015)
        reward = 2 * grasped + (drawn & (view.to_obj < 0.035)) * (1 + 5 * in_place)
        reward, success = full_if(view.to_goal <= 0.05, reward), view.to_goal <= 0.07
        return Score(reward, success, view.to_obj <= 0.03, drawn, grasped, in_place, view.to_goal)
