"""The episodes of one condition."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from mjxshift.grids.conditions import Condition

FLAGS = ("diverged", "unphysical", "unconverged")


@dataclasses.dataclass(frozen=True)
class ConditionResult:
    """`result[name]` holds the episodes of one condition.

    Each array has one entry per episode, in the order of their seeds.

    Attributes:
        columns: All arrays by name. There are always `return`, `length`, `diverged`, `unphysical`
            and `unconverged`, and there are `success` and `cost` if the task reports them. Each
            of the task's metrics is `metric/<name>`, each value that was drawn at the reset is
            `drawn/<shift>/<name>`, and each value from a sampler is `start/<name>`.
        score_anchors: The returns that count as a score of 0 and of 100.
        skipped: Why the condition did not run, or None. An attack is skipped, for example, if
            the policy has no gradients. A skipped condition has no episodes.
        ending: A fingerprint of the states in which the episodes ended, if one was taken.
    """

    condition: Condition
    columns: Mapping[str, np.ndarray]
    score_anchors: tuple[float, float] | None = None
    skipped: str | None = None
    warnings: tuple[str, ...] = ()
    ending: str = ""

    @property
    def returns(self) -> np.ndarray:
        """What each episode earned. The metrics do not use this value for a diverged episode."""
        return np.asarray(self.columns.get("return", ()), float)

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps in each episode."""
        return np.asarray(self.columns.get("length", ()), int)

    @property
    def diverged(self) -> np.ndarray:
        """Whether each episode's state turned NaN or passed MuJoCo's limit of 1e10."""
        return np.asarray(self.columns.get("diverged", ()), bool)

    @property
    def successes(self) -> np.ndarray | None:
        """Whether each episode succeeded, or None if the task reports no success."""
        return self.columns.get("success")

    @property
    def drawn(self) -> dict[str, np.ndarray]:
        """The values that the shifts drew at each episode's reset, by name."""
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
