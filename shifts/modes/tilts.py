"""Shifts that turn something by an angle: the ground, or the site that a sensor is mounted on."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from shifts import draws
from shifts.base import Frame, Shift
from shifts.context import Context
from shifts.doubts.case import listed
from shifts.doubts.sites import PULLS, pulling_sites
from shifts.errors import ShiftError
from shifts.model import mjx_import  # noqa: F401 (it must be the first to import MJX)
from shifts.model.contacts import find_contacts
from shifts.model.entities import select_rows, shown_names
from shifts.model.fields import Writes
from shifts.model.roles import FREE, floating_base
from shifts.modes.checks import check_order, mujoco_model
from shifts.modes.directions import Direction, read_direction
from shifts.modes.edits import Factor
from shifts.pytree import Constant, static
from shifts.registry import register_mode

# isort: split
from mujoco.mjx._src import math

_UP = np.array([0.0, 0.0, 1.0])


class Tilt(Shift):
    """Remembers its angle and its direction first."""

    switchable = True
    degrees: Factor
    direction: Direction

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.degrees.kind != "fixed" or self.direction.is_drawn

    def _draw(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        degrees = self.degrees.draw(draws.fold_in(key, 0), ())
        return degrees, self.direction.draw(draws.fold_in(key, 1))

    def _drawn(self, memory: Any, name: str) -> dict[str, jax.Array]:
        degrees = {} if self.degrees.kind == "fixed" else {"degrees": memory[0]}
        return degrees | ({name: memory[1]} if self.direction.is_drawn else {})


class SensorTilt(Tilt):
    sites: Constant = static()

    def writes(self) -> Writes:
        return Writes({"site_quat": np.outer(self.sites.array, [True] * 4)})

    def edit_model(self, model: Any, strength: ArrayLike, key: jax.Array) -> Any:
        degrees, axis = self._draw(key)
        turn = math.axis_angle_to_quat(axis, jnp.radians(degrees * strength))
        turned = jax.vmap(math.quat_mul, (0, None))(model.site_quat, turn)
        return model.replace(
            site_quat=jnp.where(self.sites.array[:, None], turned, model.site_quat)
        )

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        return frame.replace(obs=frame.observe(frame)), self._draw(key)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return self._drawn(memory, "axis")


class ScheduledSensorTilt(SensorTilt):
    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return frame, self._draw(key)


class Slope(Tilt):
    """Turns the fixed geoms and the free bodies together, about the ground under the base.

    Tasks take z for the height over the ground, in rewards and to end an episode. So before each
    step the whole scene moves up or down, which no physics can tell, until the ground under the
    base is at z = 0 again. For that it remembers the plane that was z = 0, in the frame of the
    first fixed geom: a point and the normal.

    Attributes:
        geoms: the numbers of the n fixed geoms, of `ngeom` in all.
        origins, axes: (n, 3) and (n, 3, 3), the frames of their bodies, with an axis in each row.
        free: each free joint's first place in `qpos` and in `qvel`, that of the base first.
        sizes: `ngeom`, `nq` and `nv`.
    """

    geoms: Constant = static()
    origins: Constant = static()
    axes: Constant = static()
    free: tuple[tuple[int, int], ...] = static()
    sizes: tuple[int, int, int] = static()

    def writes(self) -> Writes:
        ngeom, nq, nv = self.sizes
        rows = np.isin(np.arange(ngeom), self.geoms.array)
        return Writes(
            {"geom_pos": np.outer(rows, [True] * 3), "geom_quat": np.outer(rows, [True] * 4)},
            {"qpos": np.ones(nq, bool), "qvel": np.ones(nv, bool)},
        )

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        (degrees, uphill), geoms = self._draw(key), self.geoms.array
        axis, angle = jnp.cross(uphill, _UP), jnp.radians(degrees * frame.strength)
        places, turns = jnp.asarray(frame.model.geom_pos), jnp.asarray(frame.model.geom_quat)
        qpos, qvel = jnp.asarray(frame.data.qpos), jnp.asarray(frame.data.qvel)
        pivot = self._base(qpos) * (1 - _UP)

        pivots, back = self._local(pivot - self.origins.array), math.quat_inv(turns[geoms[0]])
        level = (pivots[0] - places[geoms[0]], self._local(_UP)[0])
        datum = [math.rotate(vector, back) for vector in level]
        local = jax.vmap(math.axis_angle_to_quat, (0, None))(self._local(axis), angle)
        places = places.at[geoms].set(pivots + jax.vmap(math.rotate)(places[geoms] - pivots, local))
        turns = turns.at[geoms].set(jax.vmap(math.quat_mul)(local, turns[geoms]))

        turn = math.axis_angle_to_quat(axis, angle)
        for first, dof in self.free:
            place, facing, linear = np.s_[first : first + 3, first + 3 : first + 7, dof : dof + 3]
            qpos = qpos.at[place].set(pivot + math.rotate(qpos[place] - pivot, turn))
            qpos = qpos.at[facing].set(math.quat_mul(turn, qpos[facing]))
            qvel = qvel.at[linear].set(math.rotate(qvel[linear], turn))
        frame = frame.replace(
            model=frame.model.replace(geom_pos=places, geom_quat=turns),
            data=frame.data.replace(qpos=qpos, qvel=qvel),
        )
        return frame.replace(obs=frame.observe(frame)), (degrees, uphill, datum)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        geoms, qpos = self.geoms.array, jnp.asarray(frame.data.qpos)
        places, turn = jnp.asarray(frame.model.geom_pos), frame.model.geom_quat[geoms[0]]
        point, normal = (math.rotate(vector, turn) for vector in memory[2])
        up, base = self._local(_UP), self._local(self._base(qpos) - self.origins.array)[0]
        clearance = jnp.sum((base - places[geoms[0]] - point) * normal) / jnp.sum(up[0] * normal)
        ground = self._base(qpos)[2] - clearance
        heights = np.array([first + 2 for first, _ in self.free])
        model = frame.model.replace(geom_pos=places.at[geoms].add(-ground * up))
        data = frame.data.replace(qpos=qpos.at[heights].add(-ground))
        return frame.replace(model=model, data=data), memory

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return self._drawn(memory, "direction")

    def _base(self, qpos: jax.Array) -> jax.Array:
        return qpos[self.free[0][0] :][:3]

    def _local(self, vectors: Any) -> jax.Array:
        """Returns a vector of the world, or one for each geom, in the axes of each geom's body."""
        return jnp.sum(vectors[..., None, :] * self.axes.array, -1)


@register_mode("dynamics", "slope")
def slope(
    context: Context,
    degrees: float,
    direction: np.ndarray | str = "random_xy",
    low: float | None = None,
) -> Shift:
    """Tilts the ground by `degrees` * s, with the robot on it. Gravity stays vertical.

    The ground rises towards `direction`, which is horizontal and given as for `push`. With `low`,
    each episode draws its angle from `low` to `degrees`.

    Because gravity stays vertical, an IMU and an observation of "gravity" both show the slope. At
    the reset, all fixed geoms and all free bodies turn together about the ground under the robot,
    which therefore stands on the slope as it would have stood on the level. Mocap bodies and fixed
    sites stay where they are. A task that keeps its own observation, as Playground's do, shows the
    slope from the first step on.

    Tasks take z for the height over the ground, in rewards and to end an episode. So before each
    step the whole scene moves up or down until the ground under the robot's base is at z = 0 again.
    This does not change the motion, but z does not show how far the robot has climbed.

    A model that is jointed to the world, such as Hopper or an arm, is refused. Set its `gravity`
    instead.
    """
    model, angle = mujoco_model(context), _angle(degrees, low)
    uphill = read_direction("direction", direction)
    if uphill.axes[2]:
        raise ShiftError("'direction' must be horizontal, such as [1, 0, 0] or random_xy.")
    if max(abs(end * s) for end in angle.ends(0) for s in context.strengths) >= 90:
        raise ShiftError("A slope must be less than 90 degrees, uphill or downhill.")
    is_free = model.jnt_type == FREE
    if not model.ntree or is_free.sum() != model.ntree:
        raise ShiftError(
            "It needs a robot on a free joint, and nothing else that is jointed to the world. To "
            "tilt gravity instead, use dynamics/set with 'param: gravity', 'index: all' and 3 "
            "numbers as 'value'."
        )
    if context.schedule is not None:
        context.warn("A slope is set at reset only, with the schedule's value at step 0.")
    carriers = model.body_weldid[model.geom_bodyid]
    geoms = np.flatnonzero(carriers == 0)
    if not context.found(find_contacts).of(geoms.tolist()).any():
        raise ShiftError("This model has no fixed ground that anything can touch.")
    data, bodies, base = mujoco.MjData(model), model.geom_bodyid[geoms], floating_base(model)
    mujoco.mj_kinematics(model, data)
    joints = sorted(np.flatnonzero(is_free), key=lambda joint: model.jnt_bodyid[joint] != base)
    return Slope(
        angle,
        uphill,
        Constant(geoms),
        Constant(data.xpos[bodies]),
        Constant(data.xmat[bodies].reshape(-1, 3, 3).mT),
        tuple((int(model.jnt_qposadr[joint]), int(model.jnt_dofadr[joint])) for joint in joints),
        (model.ngeom, model.nq, model.nv),
    )


@register_mode("dynamics", "sensor_tilt")
def sensor_tilt(
    context: Context,
    degrees: float,
    site: Any = "imu",
    axis: np.ndarray | str = "random_xyz",
    low: float | None = None,
) -> Shift:
    """Turns `site`, and the sensors on it, by `degrees` * s about `axis`, in the site's own frame.

    `axis` is given like a direction of `push`. With `low`, each episode draws its angle from `low`
    to `degrees`.

    This turns the site itself, just as an edit of `site_pos` moves it. So a task whose reward or
    health test reads the same sensors is misled along with the policy.
    """
    model = mujoco_model(context)
    rows = select_rows(model, "site", site, "site")
    sites = Constant(np.isin(np.arange(model.nsite), rows))
    if pulling := [row for row in rows if row in pulling_sites(model, turned=True)]:
        names = shown_names(model, "site")
        context.warn(f"On {listed(names[row] for row in pulling)}, it {PULLS}.")
    kind = SensorTilt if context.schedule is None else ScheduledSensorTilt
    tilt = kind(_angle(degrees, low), read_direction("axis", axis), sites)
    if context.schedule is not None and tilt.random:
        context.warn("With a schedule, a random tilt is drawn again before every step.")
    return tilt


def _angle(degrees: float, low: float | None) -> Factor:
    if low is None:
        return Factor("fixed", degrees)
    check_order(low, degrees, "degrees")
    return Factor("uniform", low, degrees)
