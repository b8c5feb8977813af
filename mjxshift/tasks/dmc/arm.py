"""The planar arm with a gripper, which the manipulator and the stacker share."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.core.scene import Physics, Scene
from mjxshift.tasks.dmc.base import ControlTask
from mjxshift.tasks.dmc.poses import is_clear, random_pose
from mjxshift.tasks.draws import MAX_DRAWS, given_or
from mjxshift.tasks.lookup import index_of, site_position

CLOSE = 0.01
"""The metres within which one thing has reached another."""

# In the order in which they are observed, which is not the model's.
_JOINTS = """arm_root arm_shoulder arm_elbow arm_wrist
    finger fingertip thumb thumbtip""".split()  # noqa: SIM905


class Layout(NamedTuple):
    qpos: jax.Array
    qvel: jax.Array
    goal: jax.Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class ArmTask(ControlTask):
    """Draws the arm, the goal and the props together, and again until nothing touches."""

    frame_skip: int = 10

    start_keys: ClassVar = ("qpos", "qvel", "goal")

    def draw_goal(self, scene: Scene, key: jax.Array) -> jax.Array:
        raise NotImplementedError

    def with_goal(self, scene: Scene, goal: jax.Array) -> Scene:
        raise NotImplementedError

    def with_props(self, scene: Scene, key: jax.Array, goal: jax.Array, physics: Physics) -> Scene:
        """Draws where the props are, in a scene whose arm is placed."""
        raise NotImplementedError

    def accepts(self, scene: Scene, key: jax.Array, goal: jax.Array) -> jax.Array:
        return is_clear(scene)

    def reset(
        self, scene: Scene, key: jax.Array, start: Mapping[str, Any], physics: Physics
    ) -> Scene:
        first = Layout(scene.data.qpos, scene.data.qvel, self._goal(scene, key, start))
        qpos, qvel, goal = (
            first if "qpos" in start else self._clear_layout(scene, key, start, physics, first)
        )
        placed = Layout(start.get("qpos", qpos), start.get("qvel", qvel), goal)
        return physics.forward(self._arranged(scene, placed))

    def readings(self, scene: Scene) -> Mapping[str, jax.Array]:
        joints = joint_rows(scene, _JOINTS)
        angles = scene.data.qpos[joints]
        return {
            "arm_pos": jnp.stack([jnp.sin(angles), jnp.cos(angles)], 1),
            "arm_vel": scene.data.qvel[joints],
            "touch": jnp.log1p(scene.data.sensordata),
            "hand_pos": planar_pose(scene, "hand"),
        }

    def _goal(self, scene: Scene, key: jax.Array, start: Mapping[str, Any]) -> jax.Array:
        return given_or(start, "goal", self.draw_goal(scene, key))

    def _arranged(self, scene: Scene, layout: Layout) -> Scene:
        return self.with_goal(scene, layout.goal).with_data(qpos=layout.qpos, qvel=layout.qvel)

    def _clear_layout(
        self,
        scene: Scene,
        key: jax.Array,
        start: Mapping[str, Any],
        physics: Physics,
        first: Layout,
    ) -> Layout:
        """If no draw passes, `qpos` is NaN and the episode diverges."""
        finger, thumb = joint_rows(scene, ["finger", "thumb"])

        def again(carry: tuple[Any, Layout, Any]) -> tuple[Any, Layout, Any]:
            count, last, _ = carry
            arm_key, goal_key, prop_key, test_key = jax.random.split(
                jax.random.fold_in(key, count), 4
            )
            qpos, goal = random_pose(scene, arm_key), self._goal(scene, goal_key, start)
            # As in the suite, a velocity that a rejected draw gave stays unless it is drawn anew.
            arm = Layout(qpos.at[finger].set(qpos[thumb]), last.qvel, goal)
            drawn = self.with_props(self._arranged(scene, arm), prop_key, goal, physics)
            layout = Layout(drawn.data.qpos, drawn.data.qvel, goal)
            return count + 1, layout, self.accepts(physics.kinematics(drawn), test_key, goal)

        _, layout, found = jax.lax.while_loop(
            lambda c: ~c[2] & (c[0] < MAX_DRAWS), again, (jnp.int32(0), first, jnp.bool_(False))
        )
        return layout._replace(qpos=jnp.where(found, layout.qpos, jnp.nan))


def joint_rows(scene: Scene, names: Sequence[str]) -> np.ndarray:
    """Every joint is a hinge or a slide, so these are its rows of `qpos` and `qvel` too."""
    return np.array([index_of(scene, "joint", name) for name in names])


def planar_pose(scene: Scene, body: str) -> jax.Array:
    """Returns x, z, and the cosine and sine of half the turn about y."""
    row = index_of(scene, "body", body)
    return jnp.concatenate([scene.data.xpos[row, ::2], scene.data.xquat[row, ::2]])


def site_distance(scene: Scene, first: str, second: str) -> jax.Array:
    return jnp.linalg.norm(site_position(scene, first) - site_position(scene, second))
