"""Actuators that follow their command slowly, with an offset or with play."""

from typing import Any

import jax
import jax.numpy as jnp

from shifts import draws
from shifts.base import Frame, Shift, SignalShift
from shifts.context import Context
from shifts.drive import Drive
from shifts.modes.actuator.amounts import OfAmount, fixed_or_drawn
from shifts.modes.actuator.chosen import (
    Chosen,
    choose_controls,
    clamped_controls,
    takes_position,
)
from shifts.modes.checks import check_not_negative, check_order
from shifts.pytree import Constant, static
from shifts.registry import register_mode


class Follower(OfAmount):
    """Remembers its amount and where its output has got to.

    It follows the command as MuJoCo clamps it: a larger one would get the output there sooner.
    """

    controls: Constant = static()
    clamped: Constant = static()

    def follow(self, drive: Drive, command: jax.Array, output: jax.Array, amount: Any) -> jax.Array:
        raise NotImplementedError

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        return frame, (self.amount(key), self._command(frame.model, frame.data.ctrl))

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        amount, output = memory
        command = self._command(drive.model, drive.ctrl)
        output = self.follow(drive, command, output, jnp.maximum(amount * drive.strength, 0))
        return drive.replace(ctrl=drive.ctrl.at[self.controls.array].set(output)), (amount, output)

    def _command(self, model: Any, ctrl: jax.Array) -> jax.Array:
        within = jnp.clip(ctrl, *model.actuator_ctrlrange.T)
        return jnp.where(self.clamped.array, within, ctrl)[self.controls.array]


class Lag(Follower):
    stage = -3

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        return super().actuate(drive.replace(steps=1), memory)

    def follow(self, drive: Drive, command: jax.Array, output: jax.Array, amount: Any) -> jax.Array:
        return command + (output - command) * jnp.exp(-drive.model.opt.timestep / amount)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"seconds": memory[0]} if self.random else {}


@register_mode("actuator", "lag")
def lag(
    context: Context,
    seconds: float | None = None,
    low: float | None = None,
    high: float | None = None,
    index: Any = "all",
) -> Shift:
    """A first-order lag with the time constant T = `seconds` * s, or one drawn per episode.

    Before each physics step of h seconds, the `ctrl` in force moves the share 1 - exp(-h / T) of
    the way to the command, clamped to its range. It starts at the `ctrl` that the reset left.

    It takes actuators that have one control, and calls the engine for each physics step.
    """
    amounts = fixed_or_drawn("seconds", seconds, low, high)
    chosen = _with_one_control(context, index)
    return Lag(*amounts, chosen.controls, Constant(clamped_controls(chosen.model)))


class CommandBias(SignalShift):
    """Remembers the offsets."""

    random = switchable = True
    stage = -2
    sigma: Any
    low: Any
    high: Any
    controls: Constant = static()

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        shape = self.controls.array.shape
        uniform = self.low + (self.high - self.low) * draws.uniform(key, shape)
        return frame, jnp.where(self.sigma > 0, self.sigma * draws.normal(key, shape), uniform)

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        ctrl = drive.ctrl.at[self.controls.array].add(memory * drive.strength)
        return drive.replace(ctrl=ctrl), memory

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"offset": memory}


@register_mode("actuator", "bias")
def bias(
    context: Context, sigma: float = 0.0, low: float = -0.05, high: float = 0.05, index: Any = "all"
) -> Shift:
    """Adds to `ctrl`, in its units, s times an offset that is drawn per actuator and episode.

    The draw is from N(0, `sigma`) if `sigma` is positive, else from U(`low`, `high`). MuJoCo then
    clamps the sum to the control's range.

    It takes actuators that have one control.
    """
    check_not_negative(sigma=sigma)
    check_order(low, high)
    return CommandBias(sigma, low, high, _with_one_control(context, index).controls)


class Backlash(Follower):
    switchable = True
    stage = -1

    def follow(self, drive: Drive, command: jax.Array, output: jax.Array, amount: Any) -> jax.Array:
        return jnp.clip(output, command - amount / 2, command + amount / 2)

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"width": memory[0]} if self.random else {}


@register_mode("actuator", "backlash")
def backlash(
    context: Context,
    width: float | None = None,
    low: float | None = None,
    high: float | None = None,
    index: Any = "all",
) -> Shift:
    """Play of `width` * s, or of a width drawn per episode, in the target of a position servo.

    The target stays put while the command, clamped to its range, is within half the width of it,
    and is dragged along otherwise. So a reversal loses the whole width, in the units of `ctrl`.

    The servo stays as stiff as it was, so a load does not rattle in the gap. To simulate that, give
    the model a second, limited joint.
    """
    amounts = fixed_or_drawn("width", width, low, high)
    chosen = _with_one_control(context, index)
    chosen.require(
        takes_position,
        "position servos, because play in a commanded force or speed is no backlash",
        "Name only position servos in 'index', or give the model a second, limited joint there.",
    )
    return Backlash(*amounts, chosen.controls, Constant(clamped_controls(chosen.model)))


def _with_one_control(context: Context, index: Any) -> Chosen:
    chosen = choose_controls(context, index)
    chosen.require(lambda model, row: model.actuator_ctrlnum[row] == 1, "actuators of one control")
    return chosen
