"""Forces, torques and kicks that strike a body at regular intervals."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts import draws
from shifts.base import Frame, Shift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.model.entities import entity_names, index_items, select_rows
from shifts.model.fields import Writes, get_field, set_fields
from shifts.model.mobility import find_mobility, gives_way
from shifts.model.roles import FREE, SLIDE, floating_base
from shifts.modes.checks import mujoco_model
from shifts.modes.directions import Direction, read_direction
from shifts.pytree import Constant, static
from shifts.registry import register_mode


class _Default(str):
    """Tells the default from the same name as a user's choice, for which nothing may stand in."""


_TORSO = _Default("torso")


class Strike(Shift):
    """Comes every `interval` steps. Remembers its phase and its latest direction."""

    random = switchable = True
    size: Any
    interval: Any
    direction: Direction

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        phase_key, direction_key = draws.fold_in(key, 0), draws.fold_in(key, 1)
        phase = draws.integer(draws.uniform(phase_key), 0, self.interval - 1)
        return self.release(frame), (phase, self.direction.draw(direction_key))

    def report(self, memory: Any) -> dict[str, jax.Array]:
        phase, direction = memory
        return {"phase": phase} | ({"direction": direction} if self.direction.is_drawn else {})

    def _now(self, frame: Frame, memory: Any, key: jax.Array, steps: Any) -> tuple[jax.Array, Any]:
        """Returns the (3,) amount at this step, of strikes that last `steps`, and the memory."""
        phase, direction = memory
        elapsed = (frame.t - phase) % self.interval
        if self.direction.is_drawn:
            is_new = (frame.t > phase) & (elapsed == 0)
            direction = jnp.where(is_new, self.direction.draw(key), direction)
        active = (frame.t >= phase) & (elapsed < steps)
        return jnp.where(active, direction * self.size * frame.strength, 0), (phase, direction)


class Kick(Strike):
    """`rates`, (nv, 3), turns a velocity in the world frame into those of the joints."""

    rates: Constant = static()

    def writes(self) -> Writes:
        return Writes(data={"qvel": np.asarray(self.rates.array.any(1))})

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        velocity, memory = self._now(frame, memory, key, 1)
        qvel = get_field(frame.data, "qvel") + jnp.sum(velocity * self.rates.array, 1)
        return frame.replace(data=set_fields(frame.data, {"qvel": qvel})), memory


class Push(Strike):
    """Adds to the elements `mask` of `xfrc_applied`."""

    duration: Any
    mask: Constant = static()

    def writes(self) -> Writes:
        return Writes(data={"xfrc_applied": self.mask.array})

    def release(self, frame: Frame) -> Frame:
        return self._apply(frame, 0)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        amount, memory = self._now(frame, memory, key, self.duration)
        # The mask picks the force or the torque half of the wrench.
        return self._apply(frame, _wrenches(frame) + jnp.tile(amount, 2)), memory

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._apply(frame, jnp.where(frame.done, 0, _wrenches(frame))), memory

    def _apply(self, frame: Frame, wrenches: Any) -> Frame:
        applied = jnp.where(self.mask.array, wrenches, _wrenches(frame))
        return frame.replace(data=set_fields(frame.data, {"xfrc_applied": applied}))


def _wrenches(frame: Frame) -> Any:
    return get_field(frame.data, "xfrc_applied")


@register_mode("dynamics", "push")
def push(
    context: Context,
    body: Any = _TORSO,
    interval: int = 200,
    duration: int = 10,
    force: float = 50.0,
    direction: np.ndarray | str = "random_xy",
) -> Shift:
    """Applies `force` * s newtons at the centre of mass of `body`, for `duration` control steps.

    Pushes start every `interval` steps, at a phase that is drawn per episode. `direction` is a
    vector in the world frame, or is drawn for each push: `random_x`, `random_y`, `random_z`,
    `random_xy` or `random_xyz`. Pushes on one body add up. Without `body`, a model that has no
    `torso` is pushed at its floating base.
    """
    return _strike(context, body, interval, duration, force, "direction", direction)


@register_mode("dynamics", "torque")
def twist(
    context: Context,
    body: Any = _TORSO,
    interval: int = 200,
    duration: int = 10,
    torque: float = 10.0,
    axis: np.ndarray | str = "random_xyz",
) -> Shift:
    """Like `push`, with `torque` * s newton metres about `axis`, given like a direction."""
    return _strike(context, body, interval, duration, torque, "axis", axis)


@register_mode("dynamics", "kick")
def kick(
    context: Context,
    body: Any = None,
    interval: int = 200,
    speed: float = 0.5,
    direction: np.ndarray | str = "random_xy",
) -> Shift:
    """Adds `speed` * s metres a second to the velocity of `body` and of all that it carries.

    Kicks come and are aimed as pushes are. `body` has a free joint or slides on the world; without
    it, it is the floating base.

    A kick changes the velocity at once, whatever the robot weighs, whereas `push` applies a force
    for some steps.
    """
    model = _model_for(context, "kick", interval)
    aim, rates = read_direction("direction", direction), np.zeros((model.nv, 3))
    for row in select_rows(model, "body", floating_base(model) if body is None else body, "body"):
        own = _rates(model, row)
        if not gives_way(own.T @ own, aim.span):
            name = model.body(row).name or row
            context.warn(f"It has no effect on {name!r}, because it cannot move in that direction.")
        rates += own
    return Kick(speed, interval, aim, Constant(rates))


def _rates(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Returns the (nv, 3) joint velocities that come closest to moving a body along each axis."""
    joints = np.flatnonzero(model.jnt_bodyid == body)
    # A slide that comes after a hinge turns with it.
    slides = joints[np.cumsum(model.jnt_type[joints] != SLIDE) == 0]
    is_root = not model.body_dofnum[model.body_weldid[model.body_parentid[body]]]
    rates = np.zeros((model.nv, 3))
    if FREE in model.jnt_type[joints]:
        rates[model.body_dofadr[body] + np.arange(3)] = np.eye(3)
    elif is_root and slides.size:
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        rates[model.jnt_dofadr[slides]] = np.linalg.pinv(data.xaxis[slides].T)
    else:
        raise ShiftError(
            f"Body {model.body(body).name or body!r} has no free joint and does not slide on the "
            "world, so it has no velocity of its own to add to. Use dynamics/push."
        )
    return rates


def _model_for(context: Context, strike: str, interval: int) -> mujoco.MjModel:
    model = mujoco_model(context)
    _check_steps("interval", interval)
    if context.horizon is not None and interval > context.horizon:
        context.warn(
            f"Some episodes get no {strike}: the first comes within {interval} steps, "
            f"and episodes end after {context.horizon}."
        )
    return model


def _check_steps(name: str, steps: int) -> None:
    if not 1 <= steps < 2**31:
        raise ShiftError(f"{name!r} must be a positive number of control steps; it is {steps}.")


def _strike(
    context: Context,
    body: Any,
    interval: int,
    duration: int,
    size: float,
    kind: Literal["direction", "axis"],
    direction: np.ndarray | str,
) -> Push:
    model = _model_for(context, "push", interval)
    _check_steps("duration", duration)
    aim = read_direction(kind, direction)
    if body is _TORSO and body not in entity_names(model, "body"):
        body = floating_base(model)
    bodies = select_rows(model, "body", body, key="body")
    for item in index_items(body):
        if reason := _unmoved(context, select_rows(model, "body", item), kind, aim.span):
            context.warn(f"It has no effect on {item!r}, because {reason}.")
    mask = np.zeros((model.nbody, 6), bool)
    mask[bodies] = (*aim.axes, 0, 0, 0) if kind == "direction" else (0, 0, 0, *aim.axes)
    return Push(size, interval, aim, duration, Constant(mask))


def _unmoved(context: Context, bodies: list[int], kind: str, directions: np.ndarray) -> str | None:
    """Returns why no strike along the (n, 3) directions moves any of the bodies, if none does."""
    mobility = context.found(find_mobility)
    if not gives_way((mobility.shifts + mobility.turns)[bodies].sum(0)):
        return "it is fixed to the world or to a mocap body"
    if kind == "direction" and not gives_way(mobility.shifts[bodies].sum(0), directions):
        return "no joint lets its centre of mass move in that direction"
    if kind == "axis" and not gives_way(mobility.turns[bodies].sum(0), directions):
        return "no joint lets it turn about that axis"
    return None
