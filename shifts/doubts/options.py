"""Gravity and wind."""

import numpy as np

from shifts.doubts.case import Case, Doubt, Rule, idle, switched_off
from shifts.model.fields import get_field
from shifts.model.flags import is_disabled
from shifts.model.mobility import find_mobility

# Some models tilt gravity by a hair, so that nothing balances by luck.
_NEGLIGIBLE = 1e-3


def has_fluid(case: Case) -> bool:
    options = case.model.opt
    raised = {"opt.density", "opt.viscosity"}.intersection(case.context.edited.model)
    return bool(options.density or options.viscosity or raised)


def _gravity(case: Case, axis: int) -> Doubt | None:
    if off := switched_off(case.model, "GRAVITY"):
        return off
    if part := _one_component(case, axis):
        return part
    is_compensated = "body_gravcomp" not in case.context.edited.model
    if is_compensated and not case.context.found(find_mobility).falls[axis]:
        return idle("no joint lets a weight move that way, or gravcomp carries it")
    return None


def _wind(case: Case, axis: int) -> Doubt | None:
    if not has_fluid(case):
        return idle("this model has no fluid (density and viscosity are 0)")
    if is_disabled(case.model, "SPRING") and is_disabled(case.model, "DAMPER"):
        return idle("disabling the spring and damper flags turns off the fluid too")
    return _one_component(case, axis)


def _one_component(case: Case, axis: int) -> Doubt | None:
    vector = get_field(case.model, case.selection.parameter.field)
    is_oblique = np.linalg.norm(np.delete(vector, axis)) > _NEGLIGIBLE * abs(vector[axis])
    if case.multiplies and not case.has_index and is_oblique:
        return Doubt(f"scales this component of {vector.tolist()} alone; use 'index: all'")
    return None


RULES: dict[str, Rule] = {"opt.gravity": _gravity, "opt.wind": _wind}
