"""How the strength of a shift changes over an episode.

A shift's `schedule` gives its strength s at each control step of an episode. The key `type` chooses
the curve:

- `constant`, the default, stays at `start`.
- `linear` goes from `start` at the step `t0` to `end` at the step `t1`.
- `step` is `start` before the step `t1`, and `end` from then on.
- `sine` swings between `start` and `end` with a `period` in steps. It begins in the middle and
  first moves towards `end`.

The defaults are `start: 0`, `end: 1`, `t0: 0`, `t1: 1` and `period: 1000`.
"""

from collections.abc import Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp

from shifts.arguments import read_arguments
from shifts.errors import ShiftError
from shifts.pytree import PyTreeNode, static


class Schedule(PyTreeNode):
    """A multiplier as a function of the control steps since the last reset."""

    type: Literal["constant", "linear", "step", "sine"] = static(default="constant")
    start: float = 0.0
    end: float = 1.0
    t0: float = 0.0
    t1: float = 1.0
    period: float = 1000.0

    @property
    def ends(self) -> tuple[float, float]:
        """The two values between which it stays."""
        return float(self.start), float(self.start if self.type == "constant" else self.end)

    def __call__(self, t: jax.Array) -> jax.Array:
        if self.type == "constant":
            return jnp.asarray(self.start)
        if self.type == "step":
            return jnp.where(t < self.t1, self.start, self.end)
        if self.type == "linear":
            progress = jnp.clip((t - self.t0) / jnp.maximum(self.t1 - self.t0, 1e-8), 0, 1)
        else:
            progress = (1 + jnp.sin(2 * jnp.pi * t / self.period)) / 2
        return self.start + (self.end - self.start) * progress


def read_schedule(settings: Mapping[str, Any]) -> Schedule:
    schedule = Schedule(**read_arguments(Schedule, settings, "schedule key"))
    if schedule.type == "sine" and schedule.period == 0:
        raise ShiftError("The 'period' of a sine schedule cannot be 0.")
    return schedule
