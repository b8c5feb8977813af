"""Actions that are executed late."""

from typing import Any

import jax
import jax.numpy as jnp

from shifts import draws, spaces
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
from shifts.pytree import static
from shifts.registry import register_mode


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
        return self.history.shape[0] <= SHORT_HISTORY

    def reset(self, frame: Frame, key: jax.Array) -> Stepped:
        return frame, (self._draw(key), jnp.zeros(self.history.shape, self.history.dtype))

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> Stepped:
        lag, history = memory
        if self.every_step:
            # A command that has been overtaken is gone, so the delay grows by one step at most.
            lag = jnp.minimum(self._draw(key), jnp.where(frame.t == 0, self.high, lag + 1))
            lag = lag.astype(jnp.int32)
        history = pushed(history, frame.action)
        return frame.replace(action=history[jnp.minimum(lag, frame.t)]), (lag, history[:-1])

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"steps": memory[0]} if self.random else {}

    def _draw(self, key: jax.Array) -> jax.Array:
        if self.high is None:
            return jnp.asarray(self.low, jnp.int32)
        return draws.integer(draws.uniform(key), self.low, self.high)


def _commands(context: Context, longest: int) -> jax.ShapeDtypeStruct:
    ignore_schedule(context)
    action = spaces.shapes_in(spaces.required(context.action_space, "action"))
    if not isinstance(action, jax.ShapeDtypeStruct):
        raise ShiftError(f"It delays one array, and this task's action is {context.action_space}.")
    dtype = jnp.result_type(float) if jnp.issubdtype(action.dtype, jnp.floating) else action.dtype
    return jax.ShapeDtypeStruct((history_length(longest, action.size, 8), *action.shape), dtype)


@register_mode("latency", "fixed")
def fixed(context: Context, steps: int) -> Shift:
    """Executes each action `steps` control steps late; until then, the episode's first."""
    check_steps(steps)
    return ActionDelay(steps, None, False, _commands(context, steps))


@register_mode("latency", "buffer")
def buffer(context: Context, low: int = 0, high: int = 1, resample: str | None = None) -> Shift:
    """Like `fixed`, with a delay from `low` to `high` steps that is drawn once per episode.

    With `resample: step` it is drawn on each step, and can grow by only one step at a time.
    """
    check_range(low, high)
    every_step = is_redrawn(context, resample)
    if every_step and high - low > 1:
        context.warn(
            "With 'resample: step' the delay grows by one step at a time, so short delays are "
            "more common than long ones."
        )
    return ActionDelay(low, high, every_step, _commands(context, high))


_FOR_SENSORS = (
    "This mode delays the whole action. To delay a part of the observation, use "
    "latency/observation for whole steps or latency/interp for seconds."
)
fixed.remedies = buffer.remedies = dict.fromkeys(("keys", "slice", "index"), _FOR_SENSORS)  # type: ignore[attr-defined]
