"""Motors that are weak or dead."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from shifts import draws
from shifts.base import Frame, Shift
from shifts.context import Context
from shifts.drive import Drive
from shifts.errors import ShiftError
from shifts.model.actuator_strength import shared_limits, strength_slots
from shifts.model.fields import Writes, get_field, set_fields
from shifts.model.slots import Slot
from shifts.modes.actuator.amounts import fixed_or_drawn
from shifts.modes.actuator.chosen import choose_forces
from shifts.pytree import Constant, static
from shifts.registry import register_mode

_TAKES_FEEDFORWARD = int(mujoco.mjtGain.mjGAIN_PID), int(mujoco.mjtGain.mjGAIN_DCMOTOR)


class Weak(Shift):
    """Remembers the share of its force that each chosen actuator keeps: `low` without `high`.

    Attributes:
        count: how many of them are drawn to fail; None for all.
        slots: the elements that scale with the force of one actuator.
        limits: for the force limits of joints and of tendons, the field, which of its rows follow,
            and (chosen actuators, rows), which actuators each row bounds.
    """

    switchable = True
    stage = 2
    low: Any
    high: Any
    count: Any
    after: Any
    size: int = static()
    slots: tuple[Slot, ...] = static()
    limits: tuple[tuple[str, Constant, Constant], ...] = static()

    @property
    def random(self) -> bool:  # type: ignore[override]
        return self.high is not None or self.count is not None

    def writes(self) -> Writes:
        own = {slot.field: slot.mask.array & (slot.nominal.array != 0) for slot in self.slots}
        return Writes(own | {f: np.outer(rows.array, [True, True]) for f, rows, _ in self.limits})

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        lots, shares = draws.uniform(key, (2, self.size))
        kept = jnp.full(self.size, self.low)
        if self.high is not None:
            kept += (self.high - self.low) * shares
        if self.count is not None:
            kept = jnp.where(jnp.argsort(lots) < self.count, kept, 1)
        return frame, kept

    def actuate(self, drive: Drive, memory: Any) -> tuple[Drive, Any]:
        lost = jnp.where(drive.t >= self.after, (1 - memory) * drive.strength, 0)
        factors, values = jnp.clip(1 - lost, 0, 1), {}
        for slot in self.slots:
            live = get_field(drive.model, slot.field)
            scaled = slot.limited(slot.scaled(live, factors[slot.owners.array, None], jnp), jnp)
            values[slot.field] = jnp.where(slot.mask.array, scaled, live)
        for field, rows, bounded in self.limits:
            # A limit that several actuators share must leave room for the strongest.
            strongest = jnp.where(bounded.array, factors[:, None], 0).max(0)
            factor = jnp.where(rows.array, strongest, 1)
            values[field] = get_field(drive.model, field) * factor[:, None]
        return drive.replace(model=set_fields(drive.model, values)), memory

    def report(self, memory: Any) -> dict[str, jax.Array]:
        return {"factor": memory} if self.random else {}


@register_mode("actuator", "weak")
def weak(
    context: Context,
    factor: float | None = None,
    low: float | None = None,
    high: float | None = None,
    index: Any = "all",
    count: int | None = None,
    after: int = 0,
) -> Shift:
    """From step `after`, an actuator gives 1 - (1 - `factor`) * s of its force and force limits.

    With `low` and `high` instead, each draws its factor once per episode. With `count`, only that
    many of `index` are weak, drawn per episode. A servo keeps its target.
    """
    low, high = fixed_or_drawn("factor", factor, low, high)
    if max(low, high or 0) > 1:
        raise ShiftError(
            f"A weak motor keeps a share of its force, from 0 to 1, not {max(low, high or 0)}. The "
            "dynamics parameter actuator_strength also makes one stronger."
        )
    chosen = choose_forces(context, index)
    chosen.require(_scales, "actuators without an 'ff' input, whose force nothing scales")
    if count is not None and not 0 <= count <= len(chosen.rows):
        raise ShiftError(
            f"'count' must be from 0 to the {len(chosen.rows)} actuators of 'index'; it is {count}."
        )
    if not 0 <= after < 2**31:
        raise ShiftError(f"'after' must be a step of the episode, from 0; it is {after}.")
    if context.horizon is not None and after >= context.horizon:
        context.warn(f"It has no effect: episodes end after {context.horizon} steps.")
    limits = []
    for field, bounded in context.found(shared_limits).items():
        own, others = bounded[chosen.rows], np.delete(bounded, chosen.rows, 0).any(0)
        if (follows := own.any(0) & ~others).any():
            limits.append((field, Constant(follows), Constant(own)))
    slots = strength_slots(chosen.model, chosen.rows, {}, with_zeros=True)
    return Weak(low, high, count, after, len(chosen.rows), slots, tuple(limits))


@register_mode("actuator", "dead")
def dead(context: Context, index: Any = "all", count: int | None = None, after: int = 0) -> Shift:
    """From step `after`, an actuator gives 1 - s of its force: none, so a servo's joint goes limp.

    With `count`, only that many of `index` die, drawn per episode.

    Sending `ctrl = 0` would not do this, because a servo would then hold the position 0. The
    joint's passive forces remain, such as damping, friction and a body's `gravcomp`.
    """
    return weak(context, 0.0, index=index, count=count, after=after)


def _scales(model: mujoco.MjModel, row: int) -> bool:
    takes_force = model.actuator_ctrlspec[row] & int(mujoco.mjtCtrlInput.mjINPUT_FF)
    return not (model.actuator_gaintype[row] in _TAKES_FEEDFORWARD and takes_force)
