"""The `latency` target: late actions, observations and rewards, and a jittering control period."""

import math
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws, spaces
from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.pytree import static
from shifts.registry import register_mode

MAX_DELAY = 4096
"""In control steps."""
MAX_HISTORY = 2**24
"""How many numbers one episode may remember."""
MAX_SUBSTEPS = 10_000
"""Physics steps in an average control step."""
_SHORT_HISTORY = 16

Stepped = tuple[Frame, Any]


def _capacity(steps: float, size: int, smallest: int) -> int:
    """Returns a history length of at least `steps`, rounded up so that sweeps share a program."""
    if steps > MAX_DELAY:
        raise ShiftError(f"A delay can last {MAX_DELAY} control steps; this one lasts {steps:g}.")
    if steps * size > MAX_HISTORY:
        raise ShiftError(
            f"A delay can store {MAX_HISTORY} numbers; this one needs {steps:g} times {size}."
        )
    capacity = smallest
    while capacity < steps:
        capacity *= 2
    return capacity


def _pushed(history: jax.Array, newest: Any) -> jax.Array:
    """Returns `history`, which is newest first, with one more entry."""
    return jnp.concatenate([jnp.asarray(newest, history.dtype)[None], history])


def _ignore_schedule(context: Context) -> None:
    if context.schedule is not None:
        context.warn("This delay ignores its schedule; only substep and interp follow one.")


def _every_step(context: Context, resample: str | None) -> bool:
    if resample not in (None, "step", "episode", "reset"):
        context.warn(f"'resample: {resample}' means once per episode; the alternative is 'step'.")
    return resample == "step"


class ActionDelay(SignalShift):
    """Remembers the delay in force and the latest commands. Without `high`, it is `low`."""

    low: Any
    high: Any
    every_step: bool = static()
    history: jax.ShapeDtypeStruct = static()

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.high is not None

    @property
    def switchable(self) -> bool:  # type: ignore[override]
        return self.history.shape[0] <= _SHORT_HISTORY

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        return frame, (self._draw(key), jnp.zeros(self.history.shape, self.history.dtype))

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        lag, history = memory
        if self.every_step:
            # A command that has been overtaken is gone, so the delay grows by one step at most.
            lag = jnp.minimum(self._draw(key), jnp.where(frame.t == 0, self.high, lag + 1))
            lag = lag.astype(jnp.int32)
        history = _pushed(history, frame.action)
        return frame.replace(action=history[jnp.minimum(lag, frame.t)]), (lag, history[:-1])

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"steps": memory[0]} if self.random else {}

    def _draw(self, key: jax.Array) -> jax.Array:
        if self.high is None:
            return jnp.asarray(self.low, jnp.int32)
        return draws.integer(draws.uniform(key), self.low, self.high)


def _commands(context: Context, longest: int) -> jax.ShapeDtypeStruct:
    _ignore_schedule(context)
    action = spaces.shapes_in(spaces.required(context.action_space, "action"))
    if not isinstance(action, jax.ShapeDtypeStruct):
        raise ShiftError(f"It delays one array, and this task's action is {context.action_space}.")
    dtype = jnp.result_type(float) if jnp.issubdtype(action.dtype, jnp.floating) else action.dtype
    return jax.ShapeDtypeStruct((_capacity(longest, action.size, 8), *action.shape), dtype)


@register_mode("latency", "fixed")
def fixed(context: Context, steps: int) -> Shift:
    """Executes each action `steps` control steps late; until then, the episode's first."""
    if steps < 0:
        raise ShiftError(f"'steps' cannot be negative; it is {steps}.")
    return ActionDelay(steps, None, False, _commands(context, steps))


@register_mode("latency", "buffer")
def buffer(context: Context, low: int = 0, high: int = 1, resample: str | None = None) -> Shift:
    """Like `fixed`, with a delay from `low` to `high` steps that is drawn once per episode.

    With `resample: step` it is drawn on each step, and can grow by only one step at a time.
    """
    _check_range(low, high)
    every_step = _every_step(context, resample)
    if every_step and high - low > 1:
        context.warn(
            "With 'resample: step' the delay grows by one step at a time, so short delays are "
            "more common than long ones."
        )
    return ActionDelay(low, high, every_step, _commands(context, high))


def _check_range(low: float, high: float) -> None:
    if low < 0:
        raise ShiftError(f"'low' cannot be negative; it is {low}.")
    if low > high:
        raise ShiftError(f"'low' ({low}) is above 'high' ({high}).")


class Substep(SignalShift):
    """Remembers the episode's rate and the physics steps of the latest control step.

    With `usual`, `dt0` is the task's own period, and so follows a shifted timestep.
    """

    random = True
    lambda_low: Any
    lambda_high: Any
    dt0: Any
    timestep: float = static()
    usual: bool = static(default=False)

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        rate = self.lambda_low + (self.lambda_high - self.lambda_low) * draws.uniform(key)
        return frame, (rate, jnp.int32(0))

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        rate, _ = memory
        extra = -jnp.log(1 - draws.uniform(key)) / rate * frame.strength
        timestep, dt0 = self.timestep * frame.pace, self.dt0 * (frame.pace if self.usual else 1)
        count = jnp.maximum(1, jnp.round((dt0 + extra) / timestep))
        substeps = count.astype(jnp.int32)
        return frame.replace(substeps=substeps, dt=count * timestep), (rate, substeps)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"lambda": memory[0], "substeps": memory[1]}

    @property
    def shortest_period(self) -> float:
        return max(1, round(float(self.dt0) / self.timestep)) * self.timestep


@register_mode("latency", "substep")
def substep(
    context: Context,
    lambda_low: float = 125.0,
    lambda_high: float = 1000.0,
    dt0: float | None = None,
) -> Shift:
    """Stretches each control period to `dt0` plus s times an exponential draw, in seconds.

    Its rate, in 1/s, is drawn from U(`lambda_low`, `lambda_high`) once per episode. `dt0` defaults
    to the task's period. The result is rounded to whole physics steps.
    """
    if context.mj_model is None:
        raise ShiftError("substep needs a MuJoCo task, whose physics steps it counts; try fixed.")
    timestep = float(context.mj_model.opt.timestep)
    usual = dt0 is None
    dt0 = context.frame_skip * timestep if dt0 is None else dt0
    if not 0 < lambda_low <= lambda_high:
        raise ShiftError(
            f"'lambda_low' ({lambda_low}) must be positive and at most 'lambda_high' "
            f"({lambda_high})."
        )
    if dt0 < 0:
        raise ShiftError(f"'dt0' cannot be negative; it is {dt0}.")
    average = (dt0 + max(0, *context.strengths) / lambda_low) / timestep
    if average > MAX_SUBSTEPS:
        raise ShiftError(
            f"A control step would take {average:.3g} physics steps, and {MAX_SUBSTEPS} is the "
            "limit. 'dt0' is in seconds; the lambdas are rates, in 1/s."
        )
    return Substep(lambda_low, lambda_high, dt0, timestep, usual)


class ObservationDelay(SignalShift):
    """Remembers the delay, the current period, and the latest observations with their ages.

    `period` replaces the frame's for a task without a clock.
    """

    random = True
    low: Any
    high: Any
    period: Any
    every_step: bool = static()
    capacity: int = static()

    @property
    def switchable(self) -> bool:  # type: ignore[override]
        return self.capacity <= _SHORT_HISTORY

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        history = jnp.tile(spaces.flatten(frame.obs), (self.capacity, 1))
        # Copies of the first observation stand for the time before the reset.
        ages = jnp.arange(self.capacity, dtype=float)
        return frame, (self._draw(frame, key), jnp.zeros(()), ages, history)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        lag, _, ages, history = memory
        period = jnp.asarray(frame.dt if self.period is None else self.period, ages.dtype)
        return frame, (self._draw(frame, key) if self.every_step else lag, period, ages, history)

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        lag, period, ages, history = memory
        ages, history = _pushed(ages + period, 0), _pushed(history, spaces.flatten(frame.obs))
        newer = jnp.sum(ages[1:-1] <= lag)
        share = jnp.clip((lag - ages[newer]) / (ages[newer + 1] - ages[newer]), 0, 1)
        seen = history[newer] + share * (history[newer + 1] - history[newer])
        frame = frame.replace(obs=spaces.unflatten(seen, frame.obs))
        return frame, (lag, period, ages[:-1], history[:-1])

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"seconds": memory[0]}

    def for_periods(self, context: Context, shortest: float) -> Self:
        """Returns the shift with a history that covers its longest delay."""
        steps = float(self.high) * max(0, *context.strengths) / shortest
        size = spaces.flat_size(context.observation_space)
        # The slack keeps a delay of exactly n periods from needing one more entry.
        return self.replace(capacity=_capacity(math.ceil(steps * (1 - 1e-6)), size, 4))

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
) -> Shift:
    """Shows the observation as it was U(`low`, `high`) * s seconds ago, interpolated linearly.

    The delay is drawn once per episode or, with `resample: step`, on each step. `control_dt`, 1 by
    default, is the period of a task that has no clock.
    """
    _check_range(low, high)
    spaces.require_boxes(spaces.required(context.observation_space, "observation"), "observation")
    every_step = _every_step(context, resample)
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
    shift = ObservationDelay(low, high, None if context.dt else period, every_step, 0)
    return shift.for_periods(context, period)


class IntervalReward(SignalShift):
    """Remembers the reward that is owed."""

    switchable = True
    steps: Any

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        return frame, jnp.zeros(())

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        owed = memory + frame.reward
        due = frame.done | (frame.t % self.steps == 0)
        return frame.replace(reward=jnp.where(due, owed, 0)), jnp.where(due, 0, owed)


class LateReward(SignalShift):
    """Remembers the rewards that are owed, newest first."""

    steps: Any
    capacity: int = static()

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        return frame, jnp.zeros(self.capacity)

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        owed = _pushed(memory, frame.reward)
        due = frame.done | (np.arange(owed.size) == self.steps)
        return frame.replace(reward=jnp.where(due, owed, 0).sum()), jnp.where(due, 0, owed)[:-1]


@register_mode("latency", "delay")
def delay(
    context: Context, steps: int = 1, release: Literal["interval", "shift"] = "interval"
) -> Shift:
    """Pays the rewards in one sum every `steps` steps or, with `release: shift`, `steps` late.

    What is still owed is paid when the episode ends, so the return stays the same.
    """
    if not 1 <= steps < 2**31:
        raise ShiftError(f"'steps' must be at least 1 and below 2**31; it is {steps}.")
    _ignore_schedule(context)
    if release == "interval":
        return IntervalReward(steps)
    return LateReward(steps, _capacity(steps, 1, 8))
