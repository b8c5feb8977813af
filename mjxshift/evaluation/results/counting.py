"""Every figure counts episodes by these rules, so that a policy never gains by diverging.

An episode is *sound* if it did not diverge. A diverged episode counts as the lowest sound return of
the run. It has no success, violates the constraint, and costs at least as much as any sound
episode. A task's own metrics leave it out. `nominal_diverged` marks a `difference` or a `retention`
that rests on diverged nominal episodes. A condition without a sound episode has no figures of its
own, but its episodes still count in a wider mean or worst case.

A shifted condition has the mark `no_effect` if its returns, lengths, successes, costs and metrics
are exactly the nominal ones. If the returns are whole numbers, its episodes must also end in the
same states. Such a condition stays in the means.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from mjxshift.evaluation.results.blow_ups import runaways
from mjxshift.evaluation.results.condition_result import FLAGS, ConditionResult, nominal_of

_OUTCOMES = ("return", "length", "diverged", "success", "cost", "metric/")


@dataclasses.dataclass(frozen=True)
class Basis:
    """What a figure rests on.

    Attributes:
        episodes, diverged, unphysical, unconverged: all its episodes, and those with each flag.
        skipped: the conditions that belong to it and did not run.
        no_effect: its shifted conditions whose episodes are exactly the nominal ones.
    """

    episodes: int = 0
    diverged: int = 0
    unphysical: int = 0
    unconverged: int = 0
    skipped: tuple[str, ...] = ()
    no_effect: tuple[str, ...] = ()

    @classmethod
    def of(cls, parts: Iterable["Basis"]) -> "Basis":
        parts = list(parts)
        counts = {name: sum(map(attrgetter(name), parts)) for name in ("episodes", *FLAGS)}
        skipped = dict.fromkeys(name for part in parts for name in part.skipped)
        no_effect = dict.fromkeys(name for part in parts for name in part.no_effect)
        return cls(**counts, skipped=tuple(skipped), no_effect=tuple(no_effect))

    @property
    def is_sound(self) -> bool:
        """Whether any episode did not diverge. Without one there is no figure."""
        return self.diverged < self.episodes

    @property
    def marks(self) -> dict[str, Any]:
        """The entries that go beside the figure in a dict of metrics."""
        lists = {name: list(getattr(self, name)) for name in ("skipped", "no_effect")}
        counts = {name: getattr(self, name) for name in FLAGS}
        return counts | {name: names for name, names in lists.items() if names}

    @property
    def words(self) -> str:
        """The mark in a table; empty for a figure that needs none."""
        words = [f"{getattr(self, name):,} {name}" for name in FLAGS if getattr(self, name)]
        if self.diverged and not self.is_sound:
            words[0] = "all diverged"
        if self.skipped:
            words.append(f"partial: {len(self.skipped):,} skipped" if self.episodes else "skipped")
        if self.no_effect:
            words.append(f"no effect in {len(self.no_effect):,}")
        return ", ".join(words)


@dataclasses.dataclass(frozen=True)
class CountedCondition(ConditionResult):
    """A condition in which a diverged episode has the lowest sound return of the run.

    It also has no success, at least the highest sound cost, and NaN for the task's own metrics.

    Attributes:
        runaway: the episodes that count as diverged for their return, though no flag was raised.
        no_effect: whether it is shifted, and yet its episodes are exactly the nominal ones.
    """

    runaway: tuple[int, ...] = ()
    no_effect: bool = False

    @functools.cached_property
    def basis(self) -> Basis:
        name = (self.condition.name,)
        if self.skipped:
            return Basis(skipped=name)
        diverged, unphysical, unconverged = (int(np.count_nonzero(self.columns[f])) for f in FLAGS)
        no_effect = name if self.no_effect else ()
        return Basis(len(self.returns), diverged, unphysical, unconverged, (), no_effect)


def basis_of(results: Iterable[CountedCondition]) -> Basis:
    return Basis.of(result.basis for result in results)


def counted(results: Sequence[ConditionResult]) -> list[CountedCondition]:
    """Counts the conditions of one run. Without any sound episode, the returns are NaN."""
    ran = [result for result in results if not result.skipped]
    runaway = dict(zip(map(id, ran), runaways(ran), strict=True)) if ran else {}
    diverged = {id(result): result.diverged | runaway[id(result)] for result in ran}

    @functools.cache
    def extreme(column: str, pick: Any) -> float:
        sound = [r.columns[column][~diverged[id(r)]] for r in ran if column in r.columns]
        return float(pick(np.concatenate(sound))) if any(map(len, sound)) else math.nan

    def count(result: ConditionResult) -> CountedCondition:
        if result.skipped:
            return CountedCondition(**vars(result))
        columns, lost = dict(result.columns), diverged[id(result)]
        if lost.any():
            columns["diverged"] = lost
            columns["return"] = np.where(lost, extreme("return", np.min), result.returns)
            if "success" in columns:
                columns["success"] = np.where(lost, False, columns["success"])
            if "cost" in columns:
                highest = np.fmax(columns["cost"], extreme("cost", np.max))
                columns["cost"] = np.where(lost, highest, columns["cost"])
            for name, values in result.prefixed("metric/").items():
                columns[f"metric/{name}"] = np.where(lost, np.nan, values.T).T
        is_shifted = not result.condition.is_nominal
        fields: dict[str, Any] = vars(result) | {"columns": columns}
        return CountedCondition(
            **fields,
            runaway=tuple(np.flatnonzero(runaway[id(result)]).tolist()),
            no_effect=is_shifted and nominal is not None and had_no_effect(result, nominal),
        )

    nominal = nominal_of(ran)
    return [count(result) for result in results]


def same_episodes(one: ConditionResult, other: ConditionResult) -> bool:
    """Whether they came out exactly alike, whatever was drawn for them."""
    if not np.array_equal(one.returns, other.returns):
        return False
    # Whole returns, such as 500 steps of balancing, are often equal while the episodes are not.
    ended_apart = one.ending and other.ending and one.ending != other.ending
    if ended_apart and np.array_equal(one.returns, one.returns.round()):
        return False
    names = [name for name in one.columns if name.startswith(_OUTCOMES)]
    return all(
        np.array_equal(one.columns[name], other.columns.get(name, ()), equal_nan=True)
        for name in names
    )


def had_no_effect(shifted: ConditionResult, before: ConditionResult) -> bool:
    """Episodes that all diverge alike say nothing about a shift."""
    return same_episodes(shifted, before) and not before.diverged.all()


def lowest_sound(results: Iterable[CountedCondition]) -> float:
    """Returns the lowest return of an episode that did not diverge, or NaN."""
    lowest = (result.returns.min() for result in results if result.basis.is_sound)
    return float(min(lowest, default=math.nan))
