"""Rewards that are paid late."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.modes.latency.delays import Stepped, history_length, ignore_schedule, pushed
from shifts.pytree import static
from shifts.registry import register_mode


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
        owed = pushed(memory, frame.reward)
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
    ignore_schedule(context)
    if release == "interval":
        return IntervalReward(steps)
    return LateReward(steps, history_length(steps, 1, 8))
