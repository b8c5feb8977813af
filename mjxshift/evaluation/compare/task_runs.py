"""All the runs of one task: whether they can be compared, and their episodes on one footing."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.evaluation.compare.intervals import RunWins
from mjxshift.evaluation.compare.splits import Groups
from mjxshift.evaluation.compare.spreads import Sample
from mjxshift.evaluation.compare.trainings import TrainingRecord
from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.aggregates import by_axis
from mjxshift.evaluation.results.condition_result import ConditionResult, nominal_of
from mjxshift.evaluation.results.counting import Basis, CountedCondition, lowest_sound
from mjxshift.evaluation.results.result import Result, some_names
from mjxshift.json_values import canonical, meaning
from mjxshift.terminal import printable

NOMINAL, SHIFTED, SHARED = "nominal", "all shifts", "shared shifts"
# Weights add up to a rounding away from 1.
_SHARE_DIGITS = 12

Weights = Mapping[str, float]
"""The conditions of an average, each with its share."""


class TaskRuns:
    """Refuses results that cannot be compared.

    Attributes:
        runs: the results, by method.
        conditions: each condition that ran in any of them, as the first such run has it.
        groups: the quartiles and the splits; `grouped` has the conditions of both, by row.
    """

    def __init__(
        self, runs: Mapping[str, Sequence[Result]], trainings: Mapping[Result, TrainingRecord]
    ) -> None:
        self.runs = runs
        labelled = [(run_label(method, run), run) for method in runs for run in runs[method]]
        self._all = [run for _, run in labelled]
        first_to_run: dict[str, tuple[str, Result]] = {}
        for label, run in labelled:
            _check_settings(*labelled[0], label, run)
            for one in run.ran:
                first_to_run.setdefault(one.condition.name, (label, run))
        for first, other in itertools.product(dict.fromkeys(first_to_run.values()), labelled):
            _check_conditions(*first, *other)
        names = [name for name in self._all[0] if name in first_to_run]
        self.conditions = {name: first_to_run[name][1][name] for name in names}
        self.is_scored = all(one.scale for one in self.conditions.values())
        self.groups = Groups(runs, trainings)
        self.grouped = self.groups.quartiles | self.groups.splits

    @functools.cached_property
    def lowest(self) -> float:
        """What a diverged episode counts as: the lowest sound return of any of the runs."""
        return lowest_sound(one for run in self._all for one in run.counted.values())

    @functools.cached_property
    def shared(self) -> list[str]:
        """The conditions that ran in every run."""
        return [name for name in self.conditions if not any(r[name].skipped for r in self._all)]

    @functools.cached_property
    def rows(self) -> dict[str, Weights]:
        """Nominal, each axis, all shifts and, if some runs lack any, the shifts that all have.
        Then the quartiles and the splits."""
        nominal, axes = nominal_of(self.conditions.values()), by_axis(self.conditions.values())
        rows: dict[str, Weights] = {NOMINAL: {nominal.condition.name: 1.0} if nominal else {}}
        for axis, members in axes.items():
            rows[self._row_name(axis)] = _weights(members)
        rows[SHIFTED] = _weights(list(self.conditions.values()))
        shared = _weights([self.conditions[name] for name in self.shared])
        rows[SHARED] = shared if len(shared) < len(rows[SHIFTED]) else {}
        for row, names in self.grouped.items():
            ran = [self.conditions[name] for name in names if name in self.conditions]
            rows[row] = _weights(ran, with_nominal=True)
        return {row: weights for row, weights in rows.items() if weights}

    def basis(self, method: str, names: Weights | Sequence[str]) -> Basis:
        """It has no episodes if any run of the method skipped one of the conditions."""
        basis = Basis.of(one.basis for name in names for one in self._of(method, name))
        return Basis(skipped=basis.skipped) if basis.skipped else basis

    def row_basis(self, method: str, row: str) -> Basis:
        """As `basis`, and partial if conditions that belong to the row are not in its average."""
        weights = self.rows[row]
        left_out = [name for name in self.grouped.get(row, ()) if name not in weights]
        for axis, members in self._defined.items():
            if row in (self._row_name(axis), SHIFTED, SHARED):
                left_out += [m.condition.name for m in members if m.condition.name not in weights]
        return Basis.of([self.basis(method, weights), Basis(skipped=tuple(left_out))])

    @functools.cached_property
    def _defined(self) -> dict[str, list[ConditionResult]]:
        return by_axis({name: one for run in self._all for name, one in run.items()}.values())

    def returns(self, one: CountedCondition) -> np.ndarray:
        return np.where(one.diverged, self.lowest, one.returns)

    def values(self, method: str, name: str) -> np.ndarray:
        """Returns (runs, episodes): scores if every condition has anchors, and else returns."""
        offset, factor = (self.is_scored and self.conditions[name].scale) or (0.0, 1.0)
        return (np.stack([self.returns(one) for one in self._of(method, name)]) - offset) * factor

    def diverged(self, method: str, name: str) -> np.ndarray:
        """(runs, episodes)."""
        return np.stack([one.diverged for one in self._of(method, name)])

    def average(self, method: str, weights: Weights) -> np.ndarray:
        """(runs, episodes)."""
        return np.sum([share * self.values(method, name) for name, share in weights.items()], 0)

    def sample(self, method: str, weights: Weights, over: str) -> Sample:
        """Its units are the method's `runs`, or the `episodes` of its first run."""
        tables = (self.values(method, name) for name in weights)
        columns = [table.mean(1) if over == "runs" else table[0] for table in tables]
        return Sample(np.column_stack(columns), np.array(list(weights.values())))

    def episode_wins(self, method: str, baseline: str, weights: Weights) -> np.ndarray:
        """Returns (episodes,), from 0 to 1, for one run on each side."""

        def levels(side: str, name: str) -> np.ndarray:
            return np.where(self.diverged(side, name), -math.inf, self.values(side, name))[0]

        wins = [_wins(levels(method, name), levels(baseline, name)) for name in weights]
        return np.average(wins, 0, list(weights.values())).round(_SHARE_DIGITS)

    def run_wins(self, method: str, baseline: str, weights: Weights) -> RunWins:
        """Sets each run's mean in a condition against that of each of the baseline's."""

        def levels(side: str, name: str) -> np.ndarray:
            """(runs, 1 + resamples)."""
            values, is_lost = (
                self.values(side, name),
                self.diverged(side, name).all(1, keepdims=True),
            )
            means = np.column_stack([values.mean(1), bootstrap.resampled_means(values)])
            return np.where(is_lost, -math.inf, means)

        shares = np.zeros(())
        for name, weight in weights.items():
            wins = _wins(levels(method, name)[:, None], levels(baseline, name))
            shares = shares + weight * wins.mean((0, 1))
        shares = shares.round(_SHARE_DIGITS)
        runs = min(len(self.runs[method]), len(self.runs[baseline]))
        return RunWins(shares[0], runs, bootstrap.interval(shares[1:], self._all[0].run.episodes))

    def _of(self, method: str, name: str) -> Iterator[CountedCondition]:
        return (run.counted[name] for run in self.runs[method])

    def _row_name(self, axis: str) -> str:
        return f"{axis} (axis)" if axis in (NOMINAL, SHIFTED, SHARED, *self.grouped) else axis


def run_label(method: str, result: Result) -> str:
    return printable(f"{method} ({result.run.policy})")


def _wins(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """A tie is half a win. What has diverged comes as minus infinity, and loses to all else."""
    return (ours > theirs) + (ours == theirs) / 2


def _weights(conditions: Sequence[ConditionResult], with_nominal: bool = False) -> Weights:
    """Shifted conditions are averaged within an axis, and then the axes; nominal counts as one."""
    nominal = [one for one in conditions if with_nominal and one.condition.is_nominal]
    axes = [*by_axis(conditions).values(), *filter(None, [nominal])]
    return {one.condition.name: 1 / len(axes) / len(members) for members in axes for one in members}


def _refuse(first_label: str, label: str, result: Result, reason: str) -> NoReturn:
    raise UsageError(
        f"{first_label} and {label} cannot be compared on {result.run.task}: {reason}. "
        "Evaluate them alike, or give `compare` the policies."
    )


def _check_settings(first_label: str, first: Result, label: str, result: Result) -> None:
    if not result.ran:
        raise UsageError(f"{label} has no condition that ran.")
    for what, field in (
        ("seeds", "seed"),
        ("numbers of episodes", "episodes"),
        ("task arguments", "task_args"),
    ):
        one, other = (getattr(r.run, field) for r in (first, result))
        is_same = first.run.has_arguments_of(result.run) if field == "task_args" else one == other
        if not is_same:
            reason = f"their {what} differ, {canonical(one)} and {canonical(other)}"
            _refuse(first_label, label, result, reason)


def _check_conditions(first_label: str, first: Result, label: str, result: Result) -> None:
    """One may have skipped what the other ran, but its grid must hold it."""
    if first is result:
        return
    ran = sorted({one.condition.name for r in (first, result) for one in r.ran})
    if missing := [name for name in ran if name not in first or name not in result]:
        _refuse(first_label, label, result, f"only one of them ran {some_names(missing)}")
    if changed := [name for name in ran if _differ(first[name], result[name])]:
        _refuse(first_label, label, result, f"they define {some_names(changed)} differently")


def _differ(one: ConditionResult, other: ConditionResult) -> bool:
    # A stored condition that was skipped has no anchors.
    anchors = [] if one.skipped or other.skipped else [one.score_anchors, other.score_anchors]
    return _meaning(one) != _meaning(other) or len(set(map(meaning, anchors))) > 1


def _meaning(one: ConditionResult) -> Any:
    condition = one.condition
    shifts = [dict(shift) for shift in condition.shifts]
    return meaning([shifts, condition.env_id, condition.env_kwargs, one.axis])
