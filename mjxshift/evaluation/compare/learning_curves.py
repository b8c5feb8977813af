"""Curves over the steps of training: a line and a band for each method, across its runs."""

from collections.abc import Callable, Sequence

import numpy as np

from mjxshift.evaluation.compare.spreads import Sample, summarise
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.trainings import Columns, TrainingRecord
from mjxshift.evaluation.report.lines import Band

Line = tuple[np.ndarray, np.ndarray]
"""One run's steps, ascending, and its values there."""

_BINS = 50


def training_line(progress: Columns) -> Line | None:
    """The mean return of the episodes that ended in each fiftieth of the run, at its last step."""
    if not progress:
        return None
    steps, episodes, returns = (progress[name] for name in ("steps", "episodes", "mean_return"))
    kept = (episodes > 0) & np.isfinite(returns)
    bins = np.ceil(steps * _BINS / max(steps.max(), 1))
    members = [bins == one for one in np.unique(bins[kept])]
    ends = [steps[chosen].max() for chosen in members]
    means = [np.average(returns[m & kept], weights=episodes[m & kept]) for m in members]
    return (np.array(ends), np.array(means)) if members else None


def held_out_line(evaluations: Columns, nominal: bool, column: str) -> Line | None:
    """The mean over the nominal or the shifted conditions; NaN where one of them has no figure."""
    if not evaluations:
        return None
    chosen = ((evaluations["nominal"] == 1) == nominal) & (evaluations["episodes"] > 0)
    steps, values = evaluations["steps"][chosen], evaluations[column][chosen]
    places = np.unique(steps)
    means = np.array([values[steps == place].mean() for place in places])
    return (places, means) if np.isfinite(means).any() else None


def across_runs(lines: Sequence[Line], statistic: str) -> Band | None:
    """Covers the steps that all runs cover, so that no run's start or end makes the line jump."""
    first, last = max(steps[0] for steps, _ in lines), min(steps[-1] for steps, _ in lines)
    places = np.unique(np.concatenate([steps for steps, _ in lines]))
    places = places[(first <= places) & (places <= last)]
    if len(places) > 2 * _BINS:
        places = np.linspace(first, last, 2 * _BINS)
    table = np.array([np.interp(places, *line) for line in lines])
    values, bounds = np.full(len(places), np.nan), np.full((len(places), 2), np.nan)
    for point in np.flatnonzero(np.isfinite(table).all(0)):
        summary = summarise(statistic, [Sample(table[:, point, None], np.ones(1))])
        values[point], bounds[point] = summary.value, summary.bounds or np.nan
    return Band(places, values, bounds) if len(places) else None


def bands_of(
    comparison: Comparison, task: str, line_of: Callable[[TrainingRecord], Line | None]
) -> tuple[dict[str, Band | None], list[str]]:
    """Returns each method's band, and says which methods lack runs in theirs."""
    bands, lacking = {}, []
    for method, runs in comparison.tasks[task].runs.items():
        records = filter(None, map(comparison.trainings.get, runs))
        lines = list(filter(None, map(line_of, records)))
        bands[method] = across_runs(lines, comparison.statistic) if lines else None
        if (drawn := len(lines) if bands[method] else 0) < len(runs):
            lacking.append(f"{method} has {drawn} of its {len(runs)} runs")
    return bands, lacking


def have_one_grid(records: Sequence[TrainingRecord]) -> bool:
    """Whether the runs' held-out shifts are the same, as far as their names tell."""
    tables = [record.evaluations for record in records if record.evaluations]
    names = {frozenset(t["condition"][(t["nominal"] != 1) & (t["episodes"] > 0)]) for t in tables}
    return len(names - {frozenset()}) < 2


def have_scores(records: Sequence[TrainingRecord]) -> bool:
    tables = [record.evaluations for record in records if record.evaluations]
    return all((np.isnan(t["score"]) == np.isnan(t["mean_return"])).all() for t in tables)
