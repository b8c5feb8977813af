"""The two ways in which a task lays out its table: around a fixture, or around a loose object."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import mujoco
import numpy as np

from mjxshift.core.scene import Scene
from mjxshift.tasks.draws import draw_until, given_or
from mjxshift.tasks.metaworld.rewards import distance
from mjxshift.tasks.metaworld.rig import Box, Point
from mjxshift.tasks.metaworld.sawyer import Sawyer
from mjxshift.tasks.metaworld.view import View
from shifts import Writes
from shifts.model.fields import whole_fields

OBJECT_QPOS = 9
"""Where the object's joint begins, in `qpos` and in `qvel`."""


class _Table(Sawyer):
    """Attributes:
    places: the corners between which the object is put.
    goal_offset: ties the goal to the object. `start` may then give either, or both.
    from_object, from_goal: the fixture's offset from the one that it follows, if any.
    marker: the site that shows the goal in pictures. One on a fixture moves with that.
    """

    places: ClassVar[Box]
    goal_offset: ClassVar[Point | None] = None
    from_object: ClassVar[Point | None] = None
    from_goal: ClassVar[Point | None] = None
    marker: ClassVar[str] = "goal"

    def draw(self, key: jax.Array) -> Any:
        """Returns the positions of the object and, unless it is tied to that, of the goal."""
        low, high = np.array(self.places)
        return jax.random.uniform(key, (3,), minval=low, maxval=high), None

    def layout(self, key: jax.Array, start: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
        placed, goal = self.draw(key)
        if self.goal_offset is None:
            return given_or(start, "object", placed), given_or(start, "goal", goal)
        offset = np.array(self.goal_offset)
        placed = given_or(start, "object", given_or(start, "goal", placed + offset) - offset)
        return placed, given_or(start, "goal", placed + offset)

    def furnish(self, scene: Scene, placed: jax.Array, goal: jax.Array) -> Scene:
        fixture = placed + np.array(self.from_object or (0.0, 0.0, 0.0))
        if self.from_goal is not None:
            fixture = goal + np.array(self.from_goal)
        values = {"body_pos": fixture, "site_pos": goal}
        for field, row in self._moved_rows().items():
            written = getattr(scene.model, field).at[row].set(values[field])
            scene = scene.with_model(**{field: written})
        return scene

    def writes(self, mj_model: mujoco.MjModel) -> Writes:
        """Naming the rows lets a kernel fold all other positions into constants."""
        masks = {}
        for field, row in self._moved_rows().items():
            masks[field] = np.zeros(getattr(mj_model, field).shape, bool)
            masks[field][row] = True
        return Writes(masks, whole_fields(self.rig.rest, ("mocap_pos", "mocap_quat")))

    def _moved_rows(self) -> dict[str, int]:
        model, rows = self.rig.model, {}
        if self.rig.fixture is not None and (self.from_object or self.from_goal):
            rows["body_pos"] = model.body(self.rig.fixture[0]).id
        site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, self.marker)
        if site >= 0 and model.site_bodyid[site] == 0:
            rows["site_pos"] = site
        return rows


class FixtureTask(_Table):
    """The object is fixed to the table, and has one joint.

    Attributes:
        joint_start: where the joint is put; None leaves it as it settled.
        stops_joint: whether it is then also brought to rest.
    """

    joint_start: ClassVar[float | None] = None
    stops_joint: ClassVar[bool] = True
    from_object = (0.0, 0.0, 0.0)

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        if self.joint_start is None:
            return scene
        if self.stops_joint:
            scene = scene.with_data(qvel=scene.data.qvel.at[OBJECT_QPOS].set(0.0))
        return scene.with_data(qpos=scene.data.qpos.at[OBJECT_QPOS].set(self.joint_start))

    def object_start(self, view: View) -> jax.Array:
        """Returns the position that the observation shows for the object after a reset."""
        data = self.rig.rest if self.joint_start is None else self.rig.posed(self.joint_start)
        return self.object_pose(data)[0] + self.fixture_shift(view.placed)

    def offset_of(self, site: str) -> np.ndarray:
        """Returns the offset of one of the fixture's sites from the fixture."""
        assert self.rig.fixture is not None
        return self.site(self.rig.rest, site) - np.array(self.rig.fixture[1])


class LooseTask(_Table):
    """The object is free to move, and the goal is drawn with it.

    Attributes:
        goals: the corners between which the goal is drawn, if they are not `goal_box`.
        apart: the least distance between the two, seen from above.
        grounded: how many of the two, from the object on, take the height at which it settles.
    """

    goals: ClassVar[Box | None] = None
    apart: ClassVar[float] = 0.0
    grounded: ClassVar[int] = 0

    def draw(self, key: jax.Array) -> Any:
        low, high = np.stack([self.places, self.goals or self.goal_box], 1)

        def uniform(key: jax.Array) -> jax.Array:
            return jax.random.uniform(key, (2, 3), minval=low, maxval=high)

        if self.apart:
            drawn = draw_until(lambda at: distance(*at[:, :2]) >= self.apart, uniform, key)
        else:
            drawn = uniform(key)
        if self.grounded:
            return drawn.at[: self.grounded, 2].set(self.object_pose(self.rig.rest)[0][2])
        return drawn

    def arrange(self, scene: Scene, placed: jax.Array) -> Scene:
        return with_loose_object(scene, placed)


def with_loose_object(scene: Scene, position: Any, address: int = OBJECT_QPOS) -> Scene:
    """Moves the free joint at `address`, and stops the six degrees of freedom after the arm's."""
    return scene.with_data(
        qpos=scene.data.qpos.at[address : address + 3].set(position),
        qvel=scene.data.qvel.at[OBJECT_QPOS : OBJECT_QPOS + 6].set(0.0),
    )


def keys_without(name: str) -> tuple[str, ...]:
    """Returns the `start_keys` of a task that does not draw its `object` or its `goal`."""
    return tuple(key for key in Sawyer.start_keys if key != name)
