"""Whether a condition lies in the range that a run trained on."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mjxshift.evaluation.compare.trainings import TrainingRecord
from mjxshift.grids.conditions import Condition
from mjxshift.json_values import meaning, unquoted
from shifts.model.parameters import PARAMETERS
from shifts.model.roles import ROLES
from shifts.registry import MODES

Shift = Mapping[str, Any]

_BOUNDS = {"scale": ("factor", "factor"), "uniform": ("low", "high"), "loguniform": ("low", "high")}
_SETS_OF_PARTS = {"all"}.union(*ROLES.values())
_NEUTRAL = {"scale": 1.0, "add": 0.0}
# A sweep's 1.1 may be 1.1000000000000001.
_SLACK = 1e-9
# Parameters, and a target, that change the same thing, so that training on one meets the others.
_RELATED = (
    {"body_mass", "body_density", "body_inertia", "body_inertia_xyz"},
    {"body_pos", "body_pos_xyz"},
    {"geom_friction", "contact_friction"},
    {"geom_size", "geom_size_xyz"},
    {"dof_damping", "servo_kd"},
    {"actuator_gear", "actuator_gain", "actuator_strength", "servo_gain", "servo_kp", "actuator"},
    {"latency", "actuator"},
)


class Range(NamedTuple):
    """The numbers by which a shift edits a parameter. `index` is None for the default one."""

    param: str
    index: Any
    operation: str
    low: float
    high: float

    def holds(self, low: float, high: float) -> bool:
        return self.low - _SLACK <= low and high <= self.high + _SLACK

    def misses(self, low: float, high: float) -> bool:
        return high < self.low - _SLACK or low > self.high + _SLACK


def range_of(shift: Shift) -> Range | None:
    """None unless the shift edits a parameter within plain bounds, without a schedule."""
    params, keys = unquoted(shift.get("params") or {}), _BOUNDS.get(shift["mode"])
    builder = MODES.get(shift["target"], {}).get(shift["mode"])
    if not (keys and builder and "param" in params) or shift.get("schedule"):
        return None
    declared = inspect.signature(builder).parameters
    bounds = [params.get(key, getattr(declared.get(key), "default", None)) for key in keys]
    if not all(isinstance(bound, int | float) for bound in bounds):
        return None
    known, index = PARAMETERS.get(params["param"]), params.get("index")
    is_default = known is not None and (
        index == known.default_index or (known.entity is None and index == "all")
    )
    operation = params.get("operation", "scale")
    return Range(params["param"], None if is_default else index, operation, *map(float, bounds))


def trained_range(training: TrainingRecord, shift: Shift) -> Range | None:
    """Returns the range over which the run met this shift's very parameter, if that is plain."""
    wanted, related = range_of(shift), _related(training.shifts, shift)
    found = range_of(related[0]) if len(related) == 1 and not training.caveat else None
    return found if found and wanted and found[:3] == wanted[:3] else None


def is_inside(training: TrainingRecord | None, condition: Condition) -> bool | None:
    """Returns None where it cannot be told."""
    if training is None or training.caveat or condition.task_key or not condition.shifts:
        return None
    verdicts = [_is_inside(training, shift) for shift in condition.shifts]
    for trained in training.shifts:
        # What the condition leaves alone is nominal, which the training need not have held.
        found = range_of(trained)
        if found and not _related(condition.shifts, trained):
            neutral = _NEUTRAL.get(found.operation)
            verdicts.append(None if neutral is None else _met(training, found, neutral, neutral))
    return False if False in verdicts else None if None in verdicts else True


def _is_inside(training: TrainingRecord, shift: Shift) -> bool | None:
    wanted, related = range_of(shift), _related(training.shifts, shift)
    if wanted and (found := trained_range(training, shift)):
        return _met(training, found, wanted.low, wanted.high)
    if len(related) == 1 and _meaning(related[0]) == _meaning(shift):
        return True
    if related or (_subject(shift) == shift["target"] and shift["target"] in training.attacked):
        return None
    neutral = _NEUTRAL.get(wanted.operation) if wanted else None
    return None if wanted and neutral is not None and wanted.holds(neutral, neutral) else False


def _met(training: TrainingRecord, trained: Range, low: float, high: float) -> bool | None:
    """A shift that grows has passed through the numbers between no edit and its range."""
    if trained.holds(low, high):
        return True
    if training.is_gradual:
        if (neutral := _NEUTRAL.get(trained.operation)) is None:
            return None
        trained = trained._replace(low=min(trained.low, neutral), high=max(trained.high, neutral))
    return False if trained.misses(low, high) else None


def _related(shifts: Sequence[Shift], shift: Shift) -> list[Shift]:
    """Returns those of `shifts` that may change what `shift` changes."""
    subject = _subject(shift)
    subjects = {subject}.union(*(family for family in _RELATED if subject in family))
    return [one for one in shifts if _subject(one) in subjects and not _are_apart(one, shift)]


def _subject(shift: Shift) -> str:
    return str((shift.get("params") or {}).get("param", shift["target"]))


def _are_apart(one: Shift, other: Shift) -> bool:
    """Whether each names one part, and not the same. Without the model, only names can tell."""
    names = [(shift.get("params") or {}).get("index") for shift in (one, other)]
    are_names = all(isinstance(name, str) and name.isidentifier() for name in names)
    is_alike = _subject(one) == _subject(other) != one["target"]
    return is_alike and are_names and len(set(names) - _SETS_OF_PARTS) == 2


def _meaning(shift: Shift) -> str:
    parts = shift["target"], shift["mode"], shift.get("params") or {}, shift.get("schedule")
    return meaning(parts)
