"""A grid as the evaluator sees it: every condition written out."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mjxshift.json_values import canonical

MAX_CONDITIONS = 100_000
MAX_EPISODES = 100_000_000
"""In a whole run. Their results alone take about 2 GB."""

LABELS = ("axis", "quartile", "severity", "channel", "split")
SPLITS = ("train", "test")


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

    @property
    def task_key(self) -> str:
        """Is equal for conditions that run the same task, and empty for the run's own."""
        return canonical([self.env_id, self.env_kwargs]) if self.env_id or self.env_kwargs else ""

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

    def as_mapping(self) -> dict[str, Any]:
        """Returns the grid as a file would give it."""
        listed = [condition.as_mapping() for condition in self.conditions]
        return {"name": self.name, "episodes": self.episodes, "seed": self.seed, "grid": listed}
