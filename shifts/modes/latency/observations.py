"""Observations, or parts of them, that are shown late."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws
from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.modes.latency.delays import (
    SHORT_HISTORY,
    Stepped,
    check_range,
    check_steps,
    history_length,
    ignore_schedule,
    is_redrawn,
    pushed,
)
from shifts.modes.parts import ObservationPart, choose_part
from shifts.pytree import static
from shifts.registry import register_mode


class ObservationDelay(SignalShift):
    """Remembers the delay, the current period, and the latest observations with their ages.

    `period` replaces the frame's for a task without a clock.
    """

    random = True
    low: Any
    high: Any
    period: Any
    every_step: bool = static()
    part: ObservationPart = static()
    capacity: int = static()

    @property
    def switchable(self) -> bool:  # type: ignore[override]
        return self.capacity <= SHORT_HISTORY

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        history = jnp.tile(self.part.pick(frame.obs), (self.capacity, 1))
        # Copies of the first observation stand for the time before the reset.
        ages = jnp.arange(self.capacity, dtype=float)
        return frame, (self._draw(frame, key), jnp.zeros(()), ages, history)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        lag, _, ages, history = memory
        period = jnp.asarray(frame.dt if self.period is None else self.period, ages.dtype)
        return frame, (self._draw(frame, key) if self.every_step else lag, period, ages, history)

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        lag, period, ages, history = memory
        ages, history = pushed(ages + period, 0), pushed(history, self.part.pick(frame.obs))
        newer = jnp.sum(ages[1:-1] <= lag)
        share = jnp.clip((lag - ages[newer]) / (ages[newer + 1] - ages[newer]), 0, 1)
        seen = history[newer] + share * (history[newer + 1] - history[newer])
        frame = frame.replace(obs=self.part.put_back(frame.obs, seen))
        return frame, (lag, period, ages[:-1], history[:-1])

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"seconds": memory[0]}

    def for_periods(self, context: Context, shortest: float) -> Self:
        """Returns the shift with a history that covers its longest delay."""
        steps = float(self.high) * max(0, *context.strengths) / shortest
        # The slack keeps a delay of exactly n periods from needing one more entry.
        return self.replace(
            capacity=history_length(math.ceil(steps * (1 - 1e-6)), self.part.size, 4)
        )

    def _draw(self, frame: Frame, key: jax.Array) -> jax.Array:
        lag = (self.low + (self.high - self.low) * draws.uniform(key)) * frame.strength
        return jnp.maximum(lag, 0)


@register_mode("latency", "interp")
def interp(
    context: Context,
    low: float = 0.0,
    high: float = 0.0,
    resample: str | None = None,
    control_dt: float | None = None,
    keys: Any = None,
    slice: Any = None,
    index: Any = None,
) -> Shift:
    """Shows the observation as it was U(`low`, `high`) * s seconds ago, interpolated linearly.

    The delay is drawn once per episode or, with `resample: step`, on each step. `control_dt`, 1 by
    default, is the period of a task that has no clock.
    """
    check_range(low, high)
    part = choose_part(context, keys, slice, index)
    every_step = is_redrawn(context, resample)
    if high == 0:
        context.warn("It has no effect, because 'high' is 0; give the delay in seconds.")
    if context.schedule is not None and not every_step:
        context.warn("Without 'resample: step', only the schedule's value at step 0 counts.")
    if control_dt is not None and control_dt < np.finfo(np.float32).tiny:
        raise ShiftError(f"'control_dt' must be positive; it is {control_dt}.")
    if context.dt is not None and control_dt not in (None, context.dt):
        context.warn(f"'control_dt' is ignored: this task's own period is {context.dt:g} s.")
    if context.dt is None and control_dt is None:
        context.warn("This task has no clock, so a step counts as 1 s; give 'control_dt'.")
    period = context.dt or control_dt or 1.0
    shift = ObservationDelay(low, high, None if context.dt else period, every_step, part, 0)
    return shift.for_periods(context, period)


class StepDelay(SignalShift):
    """Remembers the latest readings, newest first."""

    steps: Any
    part: ObservationPart = static()
    capacity: int = static()

    @property
    def switchable(self) -> bool:  # type: ignore[override]
        return self.capacity <= SHORT_HISTORY

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        return frame, jnp.tile(self.part.pick(frame.obs), (self.capacity, 1))

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        history = pushed(memory, self.part.pick(frame.obs))
        return frame.replace(obs=self.part.put_back(frame.obs, history[self.steps])), history[:-1]


@register_mode("latency", "observation")
def observation(
    context: Context, steps: int, keys: Any = None, slice: Any = None, index: Any = None
) -> Shift:
    """Shows the observation as it was `steps` control steps ago; until then, the first."""
    check_steps(steps)
    ignore_schedule(context)
    part = choose_part(context, keys, slice, index)
    return StepDelay(steps, part, history_length(steps, part.size, 4))
