"""reach, push and pick-place: a puck on the table, and a goal at some distance from it."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.draws import draw_until, given_or
from mjxshift.tasks.metaworld.rewards import aligned, both, distance, grasp, long_tail
from mjxshift.tasks.metaworld.rig import Rig
from mjxshift.tasks.metaworld.sawyer import Sawyer, Score, View, with_loose_object, xyzw

_PUCK_BOX = ((-0.1, 0.6, 0.02), (0.1, 0.7, 0.02))


class _PuckTask(Sawyer):
    goal_box = ((-0.1, 0.8, 0.05), (0.1, 0.9, 0.3))

    def draw(self, key: jax.Array) -> jax.Array:
        """Returns the (2, 3) positions of the puck and of the goal."""
        low, high = np.stack([_PUCK_BOX, self.goal_box], 1)
        return draw_until(
            lambda at: distance(at[0, :2], at[1, :2]) >= 0.15,
            lambda key: jax.random.uniform(key, (2, 3), minval=low, maxval=high),
            key,
        )

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
        puck, goal = self.draw(key)
        return given_or(start, "object", puck), given_or(start, "goal", goal)

    def arrange(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        return with_loose_object(scene, placed)

    def object_pose(self, data: Any) -> tuple[Any, Any]:
        return self.body(data, "obj"), xyzw(data.geom_xmat[self.rig.model.geom("objGeom").id])

    def held_up(self, view: View) -> jax.Array:
        """Whether both pads press on the puck, 2 cm above its start."""
        pressed = jnp.all(view.data.sensordata[self.rig.model.sensor_adr] > 0)
        return pressed & (view.gap > 0) & (view.obj[2] - 0.02 > view.placed[2])


class Reach(_PuckTask):
    rig = Rig("sawyer_reach_v3.xml")

    def score(self, view: View) -> Score:
        to_goal = distance(view.tcp, view.goal)
        in_place = long_tail(to_goal, 0.05, distance(np.array(self.rig.hand_start), view.goal))
        return Score(10 * in_place, to_goal <= 0.05, to_goal, 1.0, to_goal, in_place, to_goal)


class Push(_PuckTask):
    rig = Rig("sawyer_push_v3.xml", touched="objGeom")
    goal_box = ((-0.1, 0.8, 0.01), (0.1, 0.9, 0.02))

    def draw(self, key: jax.Array) -> jax.Array:
        return super().draw(key).at[:, 2].set(self.body(self.rig.rest, "obj")[2])

    def score(self, view: View) -> Score:
        to_puck, to_goal = distance(view.tcp, view.obj), distance(view.obj, view.goal)
        in_place = long_tail(to_goal, 0.05, distance(view.placed, view.goal))
        grasped = self.grasp(view, radius=0.015, slack=0.05)
        at_puck = (to_puck < 0.02) & (view.gap > 0)
        reward = jnp.where(at_puck, 1 + 4 * grasped + 5 * in_place, 2 * grasped)
        reward = jnp.where(to_goal < 0.05, 10.0, reward)
        held = self.held_up(view)
        return Score(reward, to_goal <= 0.05, to_puck <= 0.03, held, grasped, in_place, to_goal)


class PickPlace(_PuckTask):
    rig = Rig("sawyer_pick_place_v3.xml", touched="objGeom")

    def score(self, view: View) -> Score:
        to_puck, to_goal = distance(view.tcp, view.obj), distance(view.obj, view.goal)
        in_place = long_tail(to_goal, 0.05, distance(view.placed, view.goal))
        # The original means to measure its margins from where the pads began, but keeps a view
        # of their live positions.
        gaps = (self.pads(view.data) - view.obj[1]) * np.array([1.0, -1.0])
        beside = long_tail(gaps, 0.05, jnp.abs(jnp.abs(gaps) - 0.05), low=0.015)
        alignment = aligned(view.tcp, view.obj, view.tcp_start, view.placed)
        grasped = grasp(beside, alignment, view.effort)
        lifted = (to_puck < 0.02) & (view.gap > 0) & (view.obj[2] - 0.01 > view.placed[2])
        reward = both(grasped, in_place) + lifted * (1 + 5 * in_place)
        reward = jnp.where(to_goal < 0.05, 10.0, reward)
        held = self.held_up(view)
        return Score(reward, to_goal <= 0.07, to_puck <= 0.03, held, grasped, in_place, to_goal)
