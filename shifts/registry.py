"""The table of modes: for each target and mode name, the function that builds the shift."""

from collections.abc import Callable
from typing import TypeVar

from shifts.base import Shift
from shifts.errors import ShiftError, unknown_name

Builder = Callable[..., Shift]
_B = TypeVar("_B", bound=Builder)

MODES: dict[str, dict[str, Builder]] = {}


def register_mode(target: str, mode: str) -> Callable[[_B], _B]:
    """Decorates a function `(context, **params) -> Shift` that builds `target`/`mode`.

    Its signature is the mode's declaration: `params` are checked against the names, annotations
    and defaults. It raises `ShiftError` for a task that cannot take the shift.
    """

    def register(builder: _B) -> _B:
        MODES.setdefault(target, {})[mode] = builder
        return builder

    return register


def find_mode(target: str, mode: str) -> Builder:
    if not isinstance(target, str) or target not in MODES:
        raise ShiftError(unknown_name("target", target, MODES))
    if not isinstance(mode, str) or mode not in MODES[target]:
        raise ShiftError(unknown_name(f"{target} mode", mode, MODES[target]))
    return MODES[target][mode]
