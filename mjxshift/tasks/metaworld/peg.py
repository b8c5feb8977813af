"""peg-insert-side: pick up a peg and push it sideways into a block's hole."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.draws import given_or
from mjxshift.tasks.metaworld.rewards import both, distance, long_tail, outside_box
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import Sawyer, Score, View, with_loose_object, xyzw

_PEG_BOX = ((0.0, 0.5, 0.02), (0.2, 0.7, 0.02))
_BLOCK_TO_HOLE = (0.03, 0.0, 0.13)


class PegInsertSide(Sawyer):
    """`object` is the peg; the block stands where its hole is at the goal."""

    rig = Rig("sawyer_peg_insertion_side.xml", fixture=("box", (-0.3, 0.55, 0.0)))
    goal_box = ((-0.32, 0.4, 0.129), (-0.22, 0.7, 0.131))

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
        low, high = np.stack([_PEG_BOX, self.goal_box], 1)
        peg, goal = jax.random.uniform(key, (2, 3), minval=low, maxval=high)
        return given_or(start, "object", peg), given_or(start, "goal", goal)

    def arrange(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        return self.with_fixture(with_loose_object(scene, placed), goal - np.array(_BLOCK_TO_HOLE))

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        site = self.rig.model.site("pegGrasp").id
        return data.site_xpos[site], xyzw(data.site_xmat[site])

    def score(self, view: View) -> Score:
        weights = np.array([1.0, 2.0, 2.0])
        head, goal = self.site(view.data, "pegHead"), view.goal * weights
        to_peg, to_goal = distance(view.tcp, view.obj), distance(head * weights, goal)
        # The original measures this margin before it moves the peg to its place.
        margin = distance(self.site(self.rig.rest, "pegHead") * weights, goal)
        clear = [
            outside_box(
                head,
                self.site(view.data, f"bottom_right_corner_collision_box_{number}"),
                self.site(view.data, f"top_left_corner_collision_box_{number}"),
            )
            for number in (1, 2)
        ]
        in_place = both(long_tail(to_goal, 0.07, margin), both(*clear))
        raised = (view.gap > 0) & (view.obj[2] - 0.01 > view.placed[2])
        carried, held = raised & (to_peg < 0.08), raised & (to_peg < 0.02)
        grasped = jnp.where(carried, 1.0, self.grasp(view, radius=0.0075, slack=0.03))
        reward = both(grasped, in_place) + carried * (1 + 5 * in_place)
        success = to_goal <= 0.07
        reward = jnp.where(success, 10.0, reward)
        return Score(reward, success, to_peg <= 0.03, held, grasped, in_place, to_goal)
