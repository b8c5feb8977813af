"""Forces and torques that strike a body at regular intervals."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws
from shifts.base import Frame, Shift
from shifts.context import Context
from shifts.errors import ShiftError, unknown_name
from shifts.model.entities import index_items, select_rows
from shifts.model.fields import Writes, get_field, set_fields
from shifts.model.mobility import find_mobility, gives_way
from shifts.pytree import Constant, static
from shifts.registry import register_mode

_RANDOM_AXES = {
    "random_xy": (1, 1, 0),
    "random_x": (1, 0, 0),
    "random_y": (0, 1, 0),
    "random_z": (0, 0, 1),
    "random_xyz": (1, 1, 1),
}


class Push(Shift):
    """Adds to the elements `mask` of `xfrc_applied`. Remembers its phase and latest direction.

    Without a `direction`, one is drawn for each push, uniformly in the span of `axes`.
    """

    random = switchable = True
    size: Any
    interval: Any
    duration: Any
    direction: Any
    axes: tuple[int, ...] = static()
    mask: Constant = static()

    def writes(self) -> Writes:
        return Writes(data={"xfrc_applied": self.mask.array})

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        phase_key, direction_key = draws.fold_in(key, 0), draws.fold_in(key, 1)
        phase = draws.integer(draws.uniform(phase_key), 0, self.interval - 1)
        return self.release(frame), (phase, self._direction(direction_key))

    def release(self, frame: Frame) -> Frame:
        return self._apply(frame, 0)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        phase, direction = memory
        elapsed = (frame.t - phase) % self.interval
        if self.direction is None:
            direction = jnp.where(
                (frame.t > phase) & (elapsed == 0), self._direction(key), direction
            )
        active = (frame.t >= phase) & (elapsed < self.duration)
        # The mask picks the force or the torque half of the wrench.
        wrench = jnp.tile(jnp.where(active, direction * self.size * frame.strength, 0), 2)
        return self._apply(frame, _wrenches(frame) + wrench), (phase, direction)

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        return self._apply(frame, jnp.where(frame.done, 0, _wrenches(frame))), memory

    def report(self, memory: Any) -> dict[str, jax.Array]:
        phase, direction = memory
        return {"phase": phase} | ({"direction": direction} if self.direction is None else {})

    def _direction(self, key: jax.Array) -> jax.Array:
        if self.direction is not None:
            return jnp.asarray(self.direction)
        drawn = draws.normal(key, (3,))
        vector = jnp.where(drawn == 0, 1, drawn) * np.array(self.axes)
        if sum(self.axes) == 1:
            return jnp.sign(vector)
        return vector / jnp.sqrt(jnp.sum(vector**2))

    def _apply(self, frame: Frame, wrenches: Any) -> Frame:
        applied = jnp.where(self.mask.array, wrenches, _wrenches(frame))
        return frame.replace(data=set_fields(frame.data, {"xfrc_applied": applied}))


def _wrenches(frame: Frame) -> Any:
    return get_field(frame.data, "xfrc_applied")


@register_mode("dynamics", "push")
def push(
    context: Context,
    body: Any = "torso",
    interval: int = 200,
    duration: int = 10,
    force: float = 50.0,
    direction: np.ndarray | str = "random_xy",
) -> Shift:
    """Applies `force` * s newtons at the centre of mass of `body`, for `duration` control steps.

    Pushes start every `interval` steps, at a phase that is drawn per episode. `direction` is a
    vector in the world frame, or is drawn for each push: `random_x`, `random_y`, `random_z`,
    `random_xy` or `random_xyz`. Pushes on one body add up.
    """
    return _strike(context, body, interval, duration, force, "direction", direction)


@register_mode("dynamics", "torque")
def twist(
    context: Context,
    body: Any = "torso",
    interval: int = 200,
    duration: int = 10,
    torque: float = 10.0,
    axis: np.ndarray | str = "random_xyz",
) -> Shift:
    """Like `push`, with `torque` * s newton metres about `axis`, given like a direction."""
    return _strike(context, body, interval, duration, torque, "axis", axis)


def _strike(
    context: Context,
    body: Any,
    interval: int,
    duration: int,
    size: float,
    kind: Literal["direction", "axis"],
    direction: np.ndarray | str,
) -> Push:
    model = context.mj_model
    if model is None:
        raise ShiftError("It needs a MuJoCo task, and this task has no MuJoCo bodies.")
    for name, steps in (("interval", interval), ("duration", duration)):
        if not 1 <= steps < 2**31:
            raise ShiftError(f"{name!r} must be a positive number of control steps; it is {steps}.")
    if isinstance(direction, str):
        if direction not in _RANDOM_AXES:
            raise ShiftError(unknown_name(kind, direction, _RANDOM_AXES) + " Or give 3 numbers.")
        axes, vector = _RANDOM_AXES[direction], None
    elif direction.shape == (3,) and np.linalg.norm(direction) > 0:
        axes, vector = tuple((direction != 0).tolist()), direction / np.linalg.norm(direction)
    else:
        raise ShiftError(f"{kind!r} must be 3 numbers, not all 0; it is {direction.tolist()}.")
    bodies = select_rows(model, "body", body, key="body")
    directions = np.diag(axes) if vector is None else vector[None]
    for item in index_items(body):
        if reason := _unmoved(context, select_rows(model, "body", item), kind, directions):
            context.warn(f"It has no effect on {item!r}, because {reason}.")
    if context.horizon is not None and interval > context.horizon:
        context.warn(
            f"Some episodes get no push: the first comes within {interval} steps, "
            f"and episodes end after {context.horizon}."
        )
    mask = np.zeros((model.nbody, 6), bool)
    mask[bodies] = (*axes, 0, 0, 0) if kind == "direction" else (0, 0, 0, *axes)
    return Push(size, interval, duration, vector, axes, Constant(mask))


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
