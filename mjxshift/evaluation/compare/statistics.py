"""Methods side by side: each is one or more runs, on one or more tasks."""

import functools
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.evaluation.compare import intervals
from mjxshift.evaluation.compare.intervals import Estimate
from mjxshift.evaluation.compare.scores import Score, scores_of
from mjxshift.evaluation.compare.splits import TEST
from mjxshift.evaluation.compare.spreads import Summary, check_statistic, summarise
from mjxshift.evaluation.compare.task_runs import NOMINAL, SHARED, SHIFTED, TaskRuns, run_label
from mjxshift.evaluation.compare.training_words import Budget, budget_of
from mjxshift.evaluation.compare.trainings import TrainingRecord
from mjxshift.evaluation.results.counting import Basis, same_episodes
from mjxshift.evaluation.results.files import without_nan
from mjxshift.evaluation.results.metrics import Metrics, set_metric
from mjxshift.evaluation.results.result import Result

ALL_TASKS = "all tasks"

_T = TypeVar("_T")
_Cells = dict[str, dict[str, dict[str, _T]]]
"""By task, row and method."""


class Comparison:
    """`compare` returns the methods' results side by side.

    A diverged episode counts as the lowest sound return of all the task's runs, and loses to any
    sound episode. A method has `n/a` where it has no sound episode, or skipped a condition that
    another method ran. The row `shared shifts` then averages the conditions that all methods ran,
    and stands in for `all shifts` in that method's improvements.

    Attributes:
        runs: The results, by method and then by task.
        references: The first result of each task.
        tasks: The runs of each task, with their episodes counted alike.
        repeats: A sentence for each run that a method was given twice.
        remarks: The caller's own sentences, such as on runs that are missing.
        statistic: What the tables and the curves show.
        over: What every spread is taken over: `runs` or, if no method has several, `episodes`.
        trainings: The record of each result whose training run was found.
    """

    def __init__(
        self,
        methods: Mapping[str, Sequence[Result]],
        statistic: str = "interval",
        trainings: Mapping[Result, TrainingRecord] | None = None,
    ) -> None:
        check_statistic(statistic)
        self.statistic, self.trainings = statistic, trainings or {}
        self.runs: dict[str, dict[str, list[Result]]] = {method: {} for method in methods}
        self.repeats: list[str] = []
        self.remarks: list[str] = []
        references: dict[str, tuple[str, Result]] = {}
        for method, results in methods.items():
            for result in results:
                label = run_label(method, result)
                references.setdefault(result.run.task, (label, result))
                earlier = self.runs[method].setdefault(result.run.task, [])
                if any(_is_same_run(result, other) for other in earlier):
                    self.repeats.append(f"{label} repeats another of its runs, and counts once.")
                    warnings.warn(self.repeats[-1], stacklevel=3)
                else:
                    earlier.append(result)
        self.references = {task: result for task, (_, result) in references.items()}
        for method, task in itertools.product(self.runs, self.references):
            if task not in self.runs[method]:
                raise UsageError(
                    f"{method} has no result for {task}, which {references[task][0]} has. "
                    "Methods are compared on the same tasks."
                )
        self.tasks = {
            task: TaskRuns(
                {method: runs[task] for method, runs in self.runs.items()}, self.trainings
            )
            for task in self.references
        }
        counts = [len(results) for runs in self.runs.values() for results in runs.values()]
        self.over = "runs" if max(counts, default=0) > 1 else "episodes"

    def unit(self, task: str) -> str:
        return "score" if task == ALL_TASKS or self.tasks[task].is_scored else "return"

    def matrix(self, method: str, task: str | None = None) -> np.ndarray:
        """Returns the (runs, conditions) matrix that rliable takes, of scores over 100 or returns.

        Its columns are the conditions that ran in all runs, in the order of the task's first
        result. A diverged episode counts as the lowest sound one, even if all of a cell's are.
        """
        if task is None and len(self.references) > 1:
            raise UsageError(f"Name one of the tasks: {', '.join(self.references)}.")
        runs = self.tasks[task or next(iter(self.references))]
        means = np.array([runs.values(method, name).mean(1) for name in runs.shared])
        return means.reshape(-1, len(runs.runs[method])).T / (100 if runs.is_scored else 1)

    def condition(self, method: str, task: str, name: str) -> Estimate:
        """Its mean is NaN if a run skipped the condition, or no episode is sound."""
        if not self.tasks[task].basis(method, [name]).is_sound:
            return Estimate(np.array([math.nan]), False)
        return Estimate.of(self.tasks[task].values(method, name))

    @functools.cached_property
    def bases(self) -> _Cells[Basis]:
        """What each cell of `axes` rests on, and why one is missing there."""
        return self._without_groups(self._bases)

    @functools.cached_property
    def axes(self) -> _Cells[Estimate]:
        """Each method's mean with its interval, by task, axis and method.

        Conditions are averaged within an axis, axes within a task, and then tasks, if all have
        scores. A method is missing from an axis if it skipped a condition that another ran, or has
        no sound episode there. The quartiles and the splits are only in `table`.
        """
        return self._without_groups(self._estimates)

    def _without_groups(self, cells: _Cells[_T]) -> _Cells[_T]:
        """The quartiles and the splits cut across the axes, and would count conditions twice."""
        return {
            task: {
                row: by_method
                for row, by_method in rows.items()
                if not any(r in self.tasks[t].grouped for t, r in self._parts(task, row))
            }
            for task, rows in cells.items()
        }

    @functools.cached_property
    def _bases(self) -> _Cells[Basis]:
        table = {
            task: {row: {m: runs.row_basis(m, row) for m in self.runs} for row in runs.rows}
            for task, runs in self.tasks.items()
        }
        overall = {}
        for row, parts in self._overall_rows.items():
            overall[row] = {m: _joined([table[t][r][m] for t, r in parts]) for m in self.runs}
        return table | ({ALL_TASKS: overall} if overall else {})

    @functools.cached_property
    def _estimates(self) -> _Cells[Estimate]:
        def estimates(task: str, row: str) -> Iterator[tuple[str, Estimate]]:
            parts = [(self.tasks[t], self.tasks[t].rows[r]) for t, r in self._parts(task, row)]
            for method, basis in self._bases[task][row].items():
                if basis.is_sound and not any(math.isnan(runs.lowest) for runs, _ in parts):
                    yield (
                        method,
                        intervals.mean_over_tasks([r.average(method, w) for r, w in parts]),
                    )

        return {
            task: {row: dict(estimates(task, row)) for row in rows}
            for task, rows in self._bases.items()
        }

    @functools.cached_property
    def scores(self) -> _Cells[Score]:
        """The cells of the tables, in the chosen statistic: by task, row and method."""

        def summary(task: str, row: str, method: str) -> Summary:
            if method not in self._estimates[task][row]:
                return Summary()
            parts = [(self.tasks[t], self.tasks[t].rows[r]) for t, r in self._parts(task, row)]
            return summarise(self.statistic, [r.sample(method, w, self.over) for r, w in parts])

        def marks(task: str, row: str, method: str) -> list[str]:
            tasks = [self.tasks[t] for t, r in self._parts(task, row) if r == TEST]
            tests = (runs.groups.test_mark(method) for runs in tasks if TEST in runs.groups.splits)
            return [self._bases[task][row][method].words, *tests]

        return {
            task: scores_of(
                {r: {m: (summary(task, r, m), marks(task, r, m)) for m in self.runs} for r in rows},
                self.unit(task),
            )
            for task, rows in self._bases.items()
        }

    def budget(self, method: str, task: str = ALL_TASKS) -> Budget:
        """Returns the method's number of runs, steps and training shifts, in words."""
        tasks = [task] if task in self.tasks else self.tasks
        return budget_of([list(map(self.trainings.get, self.runs[method][one])) for one in tasks])

    @functools.cached_property
    def table(self) -> list[dict[str, Any]]:
        """The rows of `table.csv`, with None for what is absent."""
        return without_nan(
            [
                self._record(task, row, method)
                for task, rows in self._bases.items()
                for row in rows
                for method in self.runs
            ]
        )

    @functools.cached_property
    def improvements(self) -> list[Metrics]:
        """The `improvement` of each later method over each earlier one, on each task."""
        return self._improvements(list(self.tasks))

    @functools.cached_property
    def overall_improvements(self) -> list[Metrics]:
        """As `improvements`, over all tasks, if there are several and all have scores."""
        return self._improvements([ALL_TASKS] if self._overall_rows else [])

    def improvement(
        self, method: str, baseline: str, task: str, condition: str | None = None
    ) -> Metrics:
        """Returns the mean `difference`, and the `probability` that `method` beats `baseline`.

        Both are about one `condition`, if you name one. Otherwise they are about the row
        `all shifts`, or `shared shifts` if either method lacks some, or `nominal` if there are no
        shifts. The entry `axis` says which.

        With several runs on either side, the probability is that a run of one method beats a run of
        the other in a condition (Agarwal et al. 2021), with Wilson's interval for the smaller
        number of runs. The interval of the difference is over the runs and the seeds. It is Welch's
        for similar numbers of runs, and otherwise each side has its own Student's t. A lone run is
        taken to vary as the other side's runs do.

        With one run on each side, the probability is that an episode beats the baseline's episode
        of the same seed, and the interval of the difference is Student's, over paired episodes.

        The tests simulate the coverage for 1 to 10 runs a side. With few runs the intervals are
        wide, and that of the probability holds the truth more often than 95 times in 100.
        """
        sides, metrics = (method, baseline), Metrics(task=task, method=method, baseline=baseline)
        if condition is None:
            rows = {row: [cells[m] for m in sides] for row, cells in self._bases[task].items()}
            wanted = [row for row in (SHIFTED, SHARED, NOMINAL) if row in rows]
            usable = [row for row in wanted if all(basis.episodes for basis in rows[row])]
            metrics["axis"] = row = (usable or wanted)[0]
            parts = [(self.tasks[t], self.tasks[t].rows[r]) for t, r in self._parts(task, row)]
            bases = rows[row]
            if row == NOMINAL and SHIFTED in rows:
                lacking = Basis(skipped=Basis.of(rows[SHIFTED]).skipped)
                bases = [Basis.of([basis, lacking]) for basis in bases]
        else:
            if condition not in self.references[task]:
                raise KeyError(unknown_name("condition", condition, self.references[task]))
            parts = [(self.tasks[task], {condition: 1.0})]
            bases = [self.tasks[task].basis(side, [condition]) for side in sides]
        paired = all(len(runs.runs[side]) == 1 for runs, _ in parts for side in sides)
        if all(basis.episodes for basis in bases) and Basis.of(bases).is_sound:
            pairs = [(r.average(method, w), r.average(baseline, w)) for r, w in parts]
            set_metric(metrics, "difference", *intervals.difference(pairs))
            if paired:
                chance = intervals.paired_probability([r.episode_wins(*sides, w) for r, w in parts])
            else:
                chance = intervals.probability([r.run_wins(*sides, w) for r, w in parts])
            set_metric(metrics, "probability", *chance)
        metrics |= {"over": "episodes" if paired else "runs"} | Basis.of(bases).marks
        marks = [f"{side}: {b.words}" for side, b in zip(sides, bases, strict=True) if b.words]
        is_alike = len(marks) == 2 and bases[0].words == bases[1].words
        return metrics | {"note": f"both: {bases[0].words}" if is_alike else "; ".join(marks)}

    def _record(self, task: str, row: str, method: str) -> dict[str, Any]:
        record: dict[str, Any] = {"task": task, "axis": row, "method": method}
        record |= {"unit": self.unit(task)}
        record |= dict.fromkeys(("mean", "std", "low", "high", "over", "n"))
        if estimate := self._estimates[task][row].get(method):
            record["low"], record["high"] = estimate.interval or (None, None)
            record |= {"mean": estimate.mean, "std": estimate.std, "n": len(estimate.samples)}
            record["over"] = "runs" if estimate.over_runs else "episodes"
        score, budget = self.scores[task][row][method], self.budget(method, task)
        record |= {"diverged": self._bases[task][row][method].diverged, "note": score.mark}
        record |= {"statistic": self.statistic, "value": score.value}
        record["value_low"], record["value_high"] = score.bounds or (None, None)
        record |= {"best": score.is_best, "runs": budget.fewest_runs, "steps": budget.most_steps}
        return record | {"training_shifts": budget.details}

    def _improvements(self, tasks: Sequence[str]) -> list[Metrics]:
        return [
            self.improvement(method, baseline, task)
            for task in tasks
            for baseline, method in itertools.combinations(self.runs, 2)
        ]

    def _parts(self, task: str, row: str) -> list[tuple[str, str]]:
        """Returns the tasks, each with a row, of which this row is the mean."""
        return [(task, row)] if task in self.tasks else self._overall_rows[row]

    @functools.cached_property
    def _overall_rows(self) -> dict[str, list[tuple[str, str]]]:
        tasks = self.tasks
        if len(tasks) < 2 or not all(runs.is_scored for runs in tasks.values()):
            return {}
        rows = {row: [(task, row) for task in tasks] for row in (NOMINAL, SHIFTED)}
        partial = [t for t, runs in tasks.items() if len(runs.shared) < len(runs.conditions)]
        if partial:
            rows[SHARED] = [(task, SHARED if task in partial else SHIFTED) for task in tasks]
        for row in next(iter(tasks.values())).grouped:
            if all(row in runs.grouped for runs in tasks.values()):
                rows[row] = [(task, row) for task in tasks]
        return {
            row: parts for row, parts in rows.items() if all(r in tasks[t].rows for t, r in parts)
        }


def _joined(parts: Sequence[Basis]) -> Basis:
    """A mean over tasks has no episodes if one of them has none."""
    joined = Basis.of(parts)
    return joined if all(part.episodes for part in parts) else Basis(skipped=joined.skipped)


def _is_same_run(one: Result, other: Result) -> bool:
    """One policy is one run, even where another engine or device has rounded its episodes."""
    first, second = one.run, other.run
    if first.policy_digest != second.policy_digest or set(one) != set(other):
        return False
    if first.policy_digest and (first.engine, first.where) != (second.engine, second.where):
        return (first.seed, first.episodes) == (second.seed, second.episodes)
    return all(same_episodes(one[name], other[name]) for name in one)
