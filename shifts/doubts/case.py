"""What a rule is given, and what it answers."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

import mujoco

from shifts.context import Context
from shifts.model.flags import is_disabled
from shifts.model.selection import Selection

_MOST_NAMES = 5


@dataclasses.dataclass(frozen=True)
class Case:
    """An edit, apart from its numbers.

    Attributes:
        multiplies: whether it scales the nominal value, so that a zero stays.
        by_name: the rows that `index` names, or matches with a pattern.
        has_index: whether the user has given an `index`.
    """

    context: Context
    model: mujoco.MjModel
    selection: Selection
    multiplies: bool
    by_name: frozenset[int]
    has_index: bool


class Doubt(NamedTuple):
    """Why an edit of one entity deserves a warning.

    Attributes:
        text: ends the sentence "PARAM has no effect on ENTITY, because" if `is_idle`, and else
            "On ENTITY, PARAM".
        is_idle: whether the entity just has nothing for the edit to act on. That is no news where
            `all` or a pattern also takes in entities that do.
    """

    text: str
    is_idle: bool = False


Rule = Callable[[Case, int], Doubt | None]
"""Judges the edit of one row."""


def idle(reason: str) -> Doubt:
    return Doubt(reason, is_idle=True)


def switched_off(model: mujoco.MjModel, *flags: str) -> Doubt | None:
    off = [flag.lower() for flag in flags if is_disabled(model, flag)]
    return idle(f"the model's {off[0]} flag is disabled") if off else None


def listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - _MOST_NAMES} more" if len(unique) > _MOST_NAMES else ""
    return ", ".join(unique[:_MOST_NAMES]) + more
