"""The edit modes of the `dynamics` target: what each takes, and what it refuses.

The modes from `scale` to `translate` are called *edits*. Each writes one [physical
parameter](#physical-parameters), which `param` names. An edit is made after the task's reset and
lasts for the episode. It starts from the nominal value, and what MuJoCo derives from masses, poses
and sizes is then computed anew. A random edit that has a schedule is drawn again at every step.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from shifts.context import Context
from shifts.errors import ShiftError
from shifts.model.parameters import CONTACT_SOFTNESS
from shifts.model.selection import Selection, select
from shifts.modes.checks import check_not_negative, check_order
from shifts.modes.edit_checks import check_changes, check_selection
from shifts.modes.edits import (
    Add,
    Edit,
    Factor,
    Scale,
    ScheduledAdd,
    ScheduledScale,
    ScheduledTranslate,
    Set,
    Translate,
)
from shifts.registry import register_mode

Operation = Literal["scale", "set", "add"]


class _Default(float):
    """A default that suits a factor, and that `operation: add` must not take for an offset."""


_ONE, _SIGMA, _LOW, _HIGH = map(_Default, (1.0, 0.1, 0.8, 1.2))


@register_mode("dynamics", "scale")
def scale(
    context: Context,
    param: str,
    index: Any = None,
    factor: float = _ONE,
    operation: Operation = "scale",
    nominal: float | None = None,
) -> Edit:
    """Multiplies the parameter by `factor` * s.

    In this mode and in `gauss`, `uniform` and `loguniform`, `operation` can give the mode's number
    f another meaning:

    - With `operation: set`, f is the value itself. The edit writes `nominal` + (f - `nominal`) * s.
    - With `operation: add`, f * s is an offset in the parameter's own unit, and each entry of a
      vector has a draw of its own. The offset lies on top of earlier shifts, so list it after a
      factor on the same value. The defaults suit factors only, so you must give the mode's numbers,
      except that `mu` is 0.
    """
    _check_given(operation, factor=factor)
    return _scaled(context, param, index, Factor("fixed", factor), operation, nominal, False)


@register_mode("dynamics", "gauss")
def gauss(
    context: Context,
    param: str,
    index: Any = None,
    mu: float = _ONE,
    sigma: float = _SIGMA,
    operation: Operation = "scale",
    nominal: float | None = None,
    independent: bool = False,
) -> Edit:
    """Multiplies the parameter by s and a draw from N(`mu`, `sigma`).

    One draw serves all of `index`; with `independent`, each entity has its own.
    """
    check_not_negative(sigma=sigma)
    _check_given(operation, sigma=sigma)
    factor = Factor("gauss", 0.0 if operation == "add" and mu is _ONE else mu, sigma)
    return _scaled(context, param, index, factor, operation, nominal, independent)


@register_mode("dynamics", "uniform")
def uniform(
    context: Context,
    param: str,
    index: Any = None,
    low: float = _LOW,
    high: float = _HIGH,
    operation: Operation = "scale",
    nominal: float | None = None,
    independent: bool = False,
) -> Edit:
    """Like `gauss`, with a draw from U(`low`, `high`)."""
    _check_given(operation, low=low, high=high)
    factor = _between("uniform", low, high)
    return _scaled(context, param, index, factor, operation, nominal, independent)


@register_mode("dynamics", "loguniform")
def loguniform(
    context: Context,
    param: str,
    index: Any = None,
    low: float = _LOW,
    high: float = _HIGH,
    operation: Operation = "scale",
    nominal: float | None = None,
    independent: bool = False,
) -> Edit:
    """Like `gauss`, with a draw from `low` to `high` whose logarithm is uniform."""
    _check_given(operation, low=low, high=high)
    if low <= 0:
        raise ShiftError(f"'low' must be positive for loguniform; it is {low}.")
    factor = _between("loguniform", low, high)
    return _scaled(context, param, index, factor, operation, nominal, independent)


@register_mode("dynamics", "set")
def set_value(context: Context, param: str, value: np.ndarray, index: Any = None) -> Edit:
    """Writes `value` to the parameter."""
    selection = _absolute(context, param, index)
    values = selection.spread("value", value)
    if context.schedule is not None:
        context.warn("'set' ignores its schedule; use 'scale' with 'operation: set' to follow one.")
    return _checked(context, Set(selection, rereads=True, value=values))


@register_mode("dynamics", "translate")
def translate(context: Context, param: str, offset: np.ndarray, index: Any = None) -> Edit:
    """Adds `offset` * s, on top of the task's own placement and of earlier shifts."""
    selection = _absolute(context, param, index)
    offsets = selection.spread("offset", offset)
    if selection.moves_partners:
        raise ShiftError(f"{param} of only some geoms can be multiplied or set, not translated.")
    kind = Translate if context.schedule is None else ScheduledTranslate
    return _checked(context, kind(selection, rereads=True, offset=offsets))


EDITS: dict[str, Callable[..., Edit]] = {
    "scale": scale,
    "gauss": gauss,
    "uniform": uniform,
    "loguniform": loguniform,
    "set": set_value,
    "translate": translate,
}


def _check_given(operation: Operation, **numbers: float) -> None:
    missing = [repr(name) for name, number in numbers.items() if isinstance(number, _Default)]
    if operation == "add" and missing:
        raise ShiftError(
            f"'operation: add' needs {' and '.join(missing)}, in the parameter's own unit."
        )


def _between(kind: Literal["uniform", "loguniform"], low: float, high: float) -> Factor:
    check_order(low, high)
    return Factor(kind, low, high)


def _absolute(context: Context, param: str, index: Any) -> Selection:
    selection = select(context, param, index)
    if selection.only_multiplies:
        is_direct = selection.parameter == CONTACT_SOFTNESS
        where = " where a solref is negative" if is_direct else ""
        raise ShiftError(
            f"{param} can only be multiplied{where}: use scale, gauss, uniform or loguniform, "
            "without an 'operation'."
        )
    check_selection(context, selection, index)
    return selection


def _checked(context: Context, edit: Edit) -> Edit:
    check_changes(context, edit.selection, edit.extremes(context.strengths))
    return edit


def _scaled(
    context: Context,
    param: str,
    index: Any,
    factor: Factor,
    operation: Operation,
    nominal: float | None,
    independent: bool,
) -> Edit:
    if operation == "set" and nominal is None:
        raise ShiftError("'operation: set' needs 'nominal', the value at strength 0.")
    if operation != "set" and nominal is not None:
        context.warn("'nominal' is ignored without 'operation: set'.")
        nominal = None
    if operation != "scale":
        selection = _absolute(context, param, index)
    else:
        selection = select(context, param, index)
        check_selection(context, selection, index, multiplies=True)
    if context.schedule is not None and factor.kind != "fixed":
        context.warn("With a schedule, a random edit is drawn again before every step.")
    independent = independent and bool(selection.rows)
    if independent and any(slot.is_shared for slot in selection.slots):
        raise ShiftError(
            f"These entities cannot have independent draws of {param}, because they share "
            "contacts, a surface that sets theirs, a joint or a force limit. Leave out "
            "'independent'."
        )
    repeats = context.schedule is not None and not selection.in_data
    if operation == "add":
        adds = ScheduledAdd if repeats else Add
        return _checked(context, adds(selection, True, factor, independent))
    kind = ScheduledScale if repeats else Scale
    return _checked(context, kind(selection, True, factor, nominal, independent))
