"""Methods side by side: each is one or more runs, on one or more tasks."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from mjxshift.errors import UsageError
from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.aggregates import axis_means
from mjxshift.evaluation.results.metrics import Metrics, set_metric
from mjxshift.evaluation.results.result import Result, some_names
from mjxshift.json_values import canonical, meaning

NOMINAL, SHIFTED, ALL_TASKS = "nominal", "all shifts", "all tasks"


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A mean over training runs or, for one run, over its episodes, with Student's interval."""

    samples: np.ndarray
    over_runs: bool

    @classmethod
    def of(cls, table: np.ndarray) -> "Estimate":
        """From (runs, episodes)."""
        return cls(table.mean(1), True) if len(table) > 1 else cls(table[0], False)

    @property
    def mean(self) -> float:
        return float(self.samples.mean())

    @property
    def std(self) -> float:
        return float(self.samples.std(ddof=1)) if len(self.samples) > 1 else math.nan

    @property
    def interval(self) -> tuple[float, float] | None:
        n = len(self.samples)
        return _student(self.mean, self.std**2 / n, n - 1)


def _student(mean: float, variance: float, freedom: float) -> tuple[float, float] | None:
    spread = special.stdtrit(freedom, (1 + bootstrap.LEVEL) / 2) * math.sqrt(variance)
    return (mean - spread, mean + spread) if math.isfinite(spread) else None


class Comparison:
    """Refuses results that cannot be compared.

    Attributes:
        runs: the results, by method and then by task.
    """

    def __init__(self, methods: Mapping[str, Sequence[Result]]) -> None:
        self.runs: dict[str, dict[str, list[Result]]] = {method: {} for method in methods}
        references: dict[str, tuple[str, Result]] = {}
        for method, results in methods.items():
            for result in results:
                label = f"{method} ({result.run.policy})"
                first_label, first = references.setdefault(result.run.task, (label, result))
                _check_comparable(first_label, first, label, result)
                self.runs[method].setdefault(result.run.task, []).append(result)
        self.references = {task: result for task, (_, result) in references.items()}
        for method, task in itertools.product(self.runs, self.references):
            if task not in self.runs[method]:
                raise UsageError(
                    f"{method} has no result for {task}, which {references[task][0]} has. "
                    "Methods are compared on the same tasks."
                )

    def unit(self, task: str) -> str:
        return "score" if task == ALL_TASKS or self.references[task].is_scored else "return"

    def matrix(self, method: str, task: str | None = None) -> np.ndarray:
        """Returns the (runs, conditions) matrix that rliable takes, of scores over 100 or returns.

        Its columns are the conditions that ran, in the order of the task's first result.
        """
        if task is None and len(self.references) > 1:
            raise UsageError(f"Name one of the tasks: {', '.join(self.references)}.")
        task = task or next(iter(self.references))
        return self._table(method, task).mean(2) / (100 if self.unit(task) == "score" else 1)

    def condition(self, method: str, task: str, name: str) -> Estimate:
        return Estimate.of(np.stack([run[name].performance for run in self.runs[method][task]]))

    @functools.cached_property
    def axes(self) -> dict[str, dict[str, dict[str, Estimate]]]:
        """By task, axis and method. Conditions are averaged within an axis, axes within a task,
        and then tasks, where all have scores; a method's runs of each task are paired in order."""
        table: dict[str, dict[str, dict[str, Estimate]]] = {task: {} for task in self.references}
        for task, method in itertools.product(self.references, self.runs):
            columns = [_axis_columns(run) for run in self.runs[method][task]]
            for axis in columns[0]:
                estimate = Estimate.of(np.stack([column[axis] for column in columns]))
                table[task].setdefault(axis, {})[method] = estimate
        if len(table) > 1 and all(result.is_scored for result in self.references.values()):
            overall = {axis: _over_tasks(table, axis) for axis in (NOMINAL, SHIFTED)}
            table[ALL_TASKS] = {axis: found for axis, found in overall.items() if found}
        return table

    @functools.cached_property
    def improvements(self) -> list[Metrics]:
        """Each later method against each earlier one, on each task: over all its conditions."""
        return [
            self.improvement(method, baseline, task)
            for task in self.references
            for baseline, method in itertools.combinations(self.runs, 2)
        ]

    def improvement(
        self, method: str, baseline: str, task: str, condition: str | None = None
    ) -> Metrics:
        """Returns the mean `difference`, and the `probability` that `method` does better.

        With several runs a side, that is of one run against another in a condition (Agarwal et
        al. 2021). Otherwise it is of one episode against the baseline's with the same seed.
        """
        ours, theirs = (self._table(name, task, condition) for name in (method, baseline))
        metrics: Metrics = {"task": task, "method": method, "baseline": baseline}
        if min(len(ours), len(theirs)) == 1:
            wins = np.mean([_wins(one, other) for one in ours for other in theirs], (0, 1))
            difference = Estimate(ours.mean((0, 1)) - theirs.mean((0, 1)), False)
            set_metric(metrics, "difference", difference.mean, difference.interval)
            bounds = bootstrap.interval(bootstrap.resampled_means(wins), len(wins))
            bounds = _never_certain(bounds, wins.mean(), len(wins))
            set_metric(metrics, "probability", wins.mean(), bounds)
            return metrics | {"over": "episodes"}
        ours, theirs = ours.mean(2), theirs.mean(2)
        welch = _welch(ours.mean(1), theirs.mean(1))
        set_metric(metrics, "difference", ours.mean() - theirs.mean(), welch)
        wins = _wins(ours[:, None], theirs[None]).mean(2)
        random = np.random.default_rng(0)
        left, right = (
            random.multinomial(n, [1 / n] * n, bootstrap.RESAMPLES) / n for n in wins.shape
        )
        bounds = bootstrap.interval(np.einsum("bi,ij,bj->b", left, wins, right), min(wins.shape))
        bounds = _never_certain(bounds, wins.mean(), min(wins.shape))
        set_metric(metrics, "probability", wins.mean(), bounds)
        return metrics | {"over": "runs"}

    def _table(self, method: str, task: str, condition: str | None = None) -> np.ndarray:
        """(runs, conditions, episodes)."""
        names = [condition] if condition else [c.condition.name for c in self.references[task].ran]
        return np.array(
            [[run[name].performance for name in names] for run in self.runs[method][task]]
        )


def _wins(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return (np.sign(ours - theirs) + 1) / 2


def _never_certain(bounds: np.ndarray, share: float, n: int) -> np.ndarray:
    return bootstrap.share_interval(np.array(share), n) if share in (0, 1) else bounds


def _welch(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float] | None:
    sizes = np.array([len(ours), len(theirs)])
    variances = np.array([ours.var(ddof=1), theirs.var(ddof=1)]) / sizes
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum() if variances.any() else 1
    return _student(ours.mean() - theirs.mean(), variances.sum(), freedom)


def _axis_columns(result: Result) -> dict[str, np.ndarray]:
    axes = axis_means(result.ran)
    nominal = {NOMINAL: result.nominal.performance} if result.nominal else {}
    shifted = {SHIFTED: np.mean(list(axes.values()), 0)} if axes else {}
    named = {f"{a} (axis)" if a in (NOMINAL, SHIFTED) else a: v for a, v in axes.items()}
    return nominal | named | shifted


def _over_tasks(
    table: Mapping[str, Mapping[str, Mapping[str, Estimate]]], axis: str
) -> dict[str, Estimate]:
    if not all(axis in axes for axes in table.values()):
        return {}
    overall = {}
    for method in next(iter(table.values()))[axis]:
        parts = [axes[axis][method] for axes in table.values()]
        if len({(len(part.samples), part.over_runs) for part in parts}) == 1:
            overall[method] = Estimate(np.mean([p.samples for p in parts], 0), parts[0].over_runs)
    return overall


def _check_comparable(first_label: str, first: Result, label: str, result: Result) -> None:
    def refuse(reason: str) -> None:
        raise UsageError(
            f"{first_label} and {label} cannot be compared on {result.run.task}: {reason}. "
            "Evaluate them alike, or give `compare` the policies."
        )

    if not result.ran:
        raise UsageError(f"{label} has no condition that ran.")
    for what, field in (
        ("seeds", "seed"),
        ("numbers of episodes", "episodes"),
        ("task arguments", "task_args"),
    ):
        one, other = (getattr(r.run, field) for r in (first, result))
        if meaning(one) != meaning(other):
            refuse(f"their {what} differ, {canonical(one)} and {canonical(other)}")
    ran, other_ran = ({one.condition.name for one in r.ran} for r in (first, result))
    if ran != other_ran:
        refuse(f"only one of them ran {some_names(sorted(ran ^ other_ran))}")
    if changed := sorted(name for name in ran if _meaning(first, name) != _meaning(result, name)):
        refuse(f"they define {some_names(changed)} differently")


def _meaning(result: Result, name: str) -> Any:
    one = result[name]
    condition = one.condition
    shifts = [dict(shift) for shift in condition.shifts]
    return meaning([shifts, condition.env_id, condition.env_kwargs, one.axis, one.score_anchors])
