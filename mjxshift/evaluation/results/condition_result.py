"""The episodes of one condition."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from mjxshift.grids.conditions import Condition

FLAGS = ("diverged", "unphysical", "unconverged")


@dataclasses.dataclass(frozen=True)
class ConditionResult:
    """Each column has one entry per episode, in the order of their seeds.

    Attributes:
        columns: `return`, `length`, `diverged`, `unphysical` and `unconverged`; `success` and
            `cost` if the task reports them; `metric/<name>` for each of the task's metrics; and
            `drawn/<shift>/<name>` for each value drawn at the reset; `start/<name>` for each
            value from a sampler.
        score_anchors: the returns that count as a score of 0 and of 100.
        skipped: why the condition did not run, if it did not; it then has no episodes.
        ending: a fingerprint of the states in which the episodes ended, if one was taken.
    """

    condition: Condition
    columns: Mapping[str, np.ndarray]
    score_anchors: tuple[float, float] | None = None
    skipped: str | None = None
    warnings: tuple[str, ...] = ()
    ending: str = ""

    @property
    def returns(self) -> np.ndarray:
        """A diverged episode has what it had earned until then, which no figure takes."""
        return np.asarray(self.columns.get("return", ()), float)

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray(self.columns.get("length", ()), int)

    @property
    def diverged(self) -> np.ndarray:
        return np.asarray(self.columns.get("diverged", ()), bool)

    @property
    def successes(self) -> np.ndarray | None:
        return self.columns.get("success")

    @property
    def drawn(self) -> dict[str, np.ndarray]:
        return self.prefixed("drawn/")

    @property
    def axis(self) -> str | None:
        """What the condition is averaged within: its `axis` label, or else its `channel`."""
        labels = self.condition.labels
        return None if self.condition.is_nominal else labels.get("axis", labels.get("channel"))

    @property
    def severity(self) -> float | None:
        severity = self.condition.labels.get("severity")
        return severity if isinstance(severity, int | float) else None

    @property
    def scale(self) -> tuple[float, float] | None:
        """The offset and the factor that turn a return into a score."""
        if self.score_anchors is None or self.score_anchors[0] == self.score_anchors[1]:
            return None
        return self.score_anchors[0], 100 / (self.score_anchors[1] - self.score_anchors[0])

    @property
    def performance(self) -> np.ndarray:
        """Each episode's score or, without anchors, its return."""
        offset, factor = self.scale or (0.0, 1.0)
        return (self.returns - offset) * factor

    def prefixed(self, prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in self.columns.items() if k.startswith(prefix)}


AnyResult = TypeVar("AnyResult", bound=ConditionResult)


def nominal_of(results: Iterable[AnyResult]) -> AnyResult | None:
    return next((r for r in results if r.condition.is_nominal and not r.skipped), None)
