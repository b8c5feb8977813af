"""A grid as the evaluator sees it: every condition written out."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

MAX_CONDITIONS = 100_000
MAX_EPISODES = 100_000_000
"""In a whole run. Their results alone take about 2 GB."""

LABELS = ("axis", "quartile", "severity", "channel")


@dataclasses.dataclass(frozen=True)
class Condition:
    """One world in which the policy runs.

    Attributes:
        shifts: each as a mapping with the fields of a `ShiftSpec`.
        env_id, env_kwargs: another task in place of the run's, and arguments over the run's.
        labels: those of `LABELS` that it has.
        sweep, point: the sweep that it is a part of, if any, and the swept values by name.
        place: where it was written, for messages.
    """

    name: str
    shifts: tuple[Mapping[str, Any], ...] = ()
    env_id: str | None = None
    env_kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sweep: str | None = None
    point: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    place: str = ""

    @property
    def is_nominal(self) -> bool:
        return not (self.shifts or self.env_id or self.env_kwargs)

    def as_mapping(self) -> dict[str, Any]:
        """Returns the condition as a grid file would give it."""
        optional = {
            name: getattr(self, name) for name in ("env_id", "env_kwargs", "sweep", "point")
        }
        given = {name: value for name, value in optional.items() if value}
        return {"name": self.name, **self.labels, **given, "shifts": list(self.shifts)}


@dataclasses.dataclass(frozen=True)
class Grid:
    """Episode i of every condition has the seed `seed + i`."""

    conditions: tuple[Condition, ...]
    episodes: int = 20
    seed: int = 10000
    name: str = ""


def plain(value: Any) -> Any:
    """For `json.dumps`: arrays become lists, and what JSON cannot hold becomes its description."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    # An object's address differs from run to run.
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(value))


def canonical(value: Any) -> str:
    """Returns a text that is equal for equal settings."""
    return json.dumps(value, sort_keys=True, default=plain)


def unquoted(value: Any) -> Any:
    """Returns `value` with each text in it that reads as a number turned into that number."""
    if isinstance(value, Mapping):
        return {key: part if key == "name" else unquoted(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [unquoted(part) for part in value]
    for kind in (int, float) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            return kind(value)
    return value


def meaning(value: Any) -> str:
    """As `canonical`, but `2`, `2.0` and `"2"` are one number, as they are to a shift."""
    settings = unquoted(json.loads(canonical(value)))
    return canonical(json.loads(canonical(settings), parse_float=_whole_if_possible))


def _whole_if_possible(text: str) -> float:
    return int(float(text)) if float(text).is_integer() else float(text)
