"""A control period that jitters."""

from typing import Any

import jax
import jax.numpy as jnp

from shifts import draws
from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.errors import ShiftError
from shifts.modes.latency.delays import Stepped
from shifts.pytree import static
from shifts.registry import register_mode

MAX_SUBSTEPS = 10_000
"""Physics steps in an average control step."""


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

    An average period can have at most 10,000 physics steps.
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
