"""Commands that reach the actuators late, to the physics step."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp

from shifts.base import Frame, Shift
from shifts.context import Context
from shifts.drive import Drive
from shifts.errors import ShiftError
from shifts.modes.actuator.amounts import OfAmount, fixed_or_drawn
from shifts.modes.actuator.chosen import choose_controls
from shifts.pytree import Constant, static
from shifts.registry import register_mode

MAX_COMMANDS = 4096
"""How many commands may be on their way at once."""
_SHORT_QUEUE = 16
# A little under a half, so that rounding errors do not decide a delay of 2.5 physics steps.
_ROUNDING = 0.499


class CommandDelay(OfAmount):
    """Remembers the delay, the step, and the latest commands with the seconds until each arrives.

    They are newest first. A control step in which the task sends one command takes one entry, and
    splits into two spans at most.
    """

    stage = -4
    controls: Constant = static()
    capacity: int = static()

    @property
    def switchable(self) -> bool:  # type: ignore[override]
        return self.capacity <= _SHORT_QUEUE

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        commands = jnp.tile(frame.data.ctrl[self.controls.array], (self.capacity, 1))
        return frame, (self.amount(key), jnp.int32(-1), jnp.zeros(self.capacity), commands)

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        seconds, last_step, waits, commands = memory
        waits = jnp.maximum(waits - drive.elapsed, 0)
        sent, wait = drive.ctrl[self.controls.array], jnp.maximum(seconds * drive.strength, 0)
        # A repeated command counts too: it has its own gradient and, on a schedule, its own delay.
        is_new = jnp.any(sent != commands[0]) | (drive.t != last_step)
        waits = jnp.where(is_new, jnp.concatenate([wait[None], waits[:-1]]), waits)
        commands = jnp.where(is_new, jnp.concatenate([sent[None], commands[:-1]]), commands)

        steps = jnp.ceil(waits / drive.model.opt.timestep - _ROUNDING)
        places = jnp.arange(self.capacity)
        newest = jnp.min(jnp.where(steps <= 0, places, self.capacity))
        # If steps are shorter than the queue was sized for, the command that is due is gone.
        due = commands.at[newest].get(mode="fill", fill_value=jnp.nan)
        span = jnp.min(jnp.where(places < newest, steps, drive.steps)).astype(jnp.int32)
        ctrl = drive.ctrl.at[self.controls.array].set(due)
        return drive.replace(ctrl=ctrl, steps=span), (seconds, jnp.int32(drive.t), waits, commands)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"seconds": memory[0]} if self.random else {}

    def for_periods(self, context: Context, shortest: float) -> Self:
        """Returns the shift with room for a new command every `shortest` seconds."""
        longest = float(self.high if self.random else self.low) * max(0, *context.strengths)
        if longest / shortest > MAX_COMMANDS:
            raise ShiftError(
                f"{MAX_COMMANDS} commands can be on their way, and a delay of {longest:g} s needs "
                f"{longest / shortest:.3g}. It is in seconds."
            )
        # Rounded up, so that sweeps share a program.
        needed = max(_SHORT_QUEUE, math.ceil(longest / shortest) + 2)
        return self.replace(capacity=2 ** math.ceil(math.log2(needed)))


@register_mode("actuator", "delay")
def delay(
    context: Context,
    seconds: float | None = None,
    low: float | None = None,
    high: float | None = None,
    index: Any = "all",
) -> Shift:
    """Each command reaches the actuators `seconds` * s late, rounded to the nearest physics step.

    With `low` and `high` instead, the delay is drawn uniformly once per episode. Until the first
    command arrives, the actuators keep the `ctrl` that the reset left.

    It takes any actuator that has a control. It splits a control step into at most two calls of the
    engine, and a delay of whole control periods does not split it. Conditions that differ only in a
    delay of up to 14 control periods share one compiled program.

    The delay has room for the commands that the task and the listed shifts can send while it lasts,
    up to 4,096. If something else sends them faster, such as a mode of your own that shortens the
    steps, the episode is flagged as diverged.
    """
    low, high = fixed_or_drawn("seconds", seconds, low, high)
    chosen = choose_controls(context, index)
    timestep = float(chosen.model.opt.timestep)
    longest = (low if high is None else high) * max(context.strengths)
    rounded = math.ceil(longest / timestep - _ROUNDING) * timestep
    is_coarse = abs(rounded - longest) > longest / 4 > 0
    if is_coarse and "opt.timestep" not in context.edited.model:
        context.warn(
            f"A delay of {longest:g} s acts as one of {rounded:g} s, because a physics step lasts "
            f"{timestep:g} s."
        )
    shift = CommandDelay(low, high, chosen.controls, 0)
    return shift.for_periods(context, context.held_steps * timestep)
