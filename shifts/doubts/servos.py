"""The gains of servos, and the limits of actuators."""

from collections.abc import Iterator, Sequence

import numpy as np

from shifts.context import Context
from shifts.doubts.actuators import is_off
from shifts.doubts.case import Case, Doubt, Rule, idle, listed, switched_off
from shifts.errors import ShiftError
from shifts.model.actuator_strength import is_own_code, shared_limits
from shifts.model.entities import shown_names
from shifts.model.parameters import SERVO_KD, SERVO_KP, TORQUE_LIMIT, Parameter
from shifts.model.selection import Selection
from shifts.model.servos import gains, is_limited_by_command, kd_terms, limit_terms
from shifts.model.slots import Change

_NO_SERVO = "it is no servo; actuator_strength scales the force of any actuator"


def _servo(case: Case, actuator: int) -> Doubt | None:
    if off := is_off(case, actuator):
        return off
    if is_own_code(case.model, actuator):
        return Doubt("has no effect: a plugin or a callback computes the force")
    return None if any(gains(case.model, actuator)) else idle(_NO_SERVO)


def _kp(case: Case, actuator: int) -> Doubt | None:
    if doubt := _servo(case, actuator):
        return doubt
    has_stiffness = gains(case.model, actuator)[0]
    return None if has_stiffness else idle("it is a velocity servo, whose gain is servo_kd")


def _kd(case: Case, actuator: int) -> Doubt | None:
    if doubt := _servo(case, actuator):
        return doubt
    fields = {term.field for term in kd_terms(case.model, actuator)}
    if not fields:
        return idle("another actuator on its joint has the damping")
    return switched_off(case.model, "DAMPER") if "dof_damping" in fields else None


def _limit(case: Case, actuator: int) -> Doubt | None:
    model, shared = case.model, case.context.found(shared_limits)
    if off := is_off(case, actuator):
        return off
    for bounded in shared.values():
        if np.delete(bounded, case.selection.rows, 0)[:, bounded[actuator]].any():
            return Doubt(
                "leaves the actuatorfrcrange that it shares with other actuators as it is; "
                "put them in 'index' too"
            )
    if any(limit_terms(model, actuator, case.selection.rows, shared)):
        return None
    remedy = "give it a forcerange in the model, however wide"
    if case.multiplies:
        return Doubt(f"has no effect: the model sets no limit; {remedy}")
    raise ShiftError(
        f"The model sets no limit on {shown_names(model, 'actuator')[actuator]}, and a shift "
        f"cannot switch one on. Leave it out of 'index', or {remedy}."
    )


def limit_doubts(
    context: Context, selection: Selection, changes: Sequence[Change]
) -> Iterator[str]:
    """Yields what keeps the actuators' limits from following these changes."""
    model, rows, nominal = context.mj_model, selection.rows, selection.nominal
    assert model is not None
    is_limited = np.isfinite(nominal)
    limits = np.array([np.where(is_limited, nominal, 0) * c.factor + c.offset for c in changes])
    if (limits[:, is_limited] < 0).any():
        yield "torque_limit can become negative, which counts as 0."
    names, raised = shown_names(model, "actuator"), np.compress(limits.max(0) > nominal, rows)
    if motors := [names[row] for row in raised if is_limited_by_command(model, row)]:
        yield (
            f"A higher torque_limit widens the ctrlrange of {listed(motors)}, but not the task's "
            "range of actions; actuator_strength makes a motor stronger."
        )


RULES: dict[Parameter, Rule] = {SERVO_KP: _kp, SERVO_KD: _kd, TORQUE_LIMIT: _limit}
