"""`statistic` chooses what all tables and curves of a comparison show.

- `interval` is the mean, ± half of Student's 95% interval. Conditions are averaged within an axis,
  then the axes are averaged, and then the tasks, if all have score anchors.
- `std` is the same mean, ± the standard deviation, which divides by n - 1.
- `iqm` is the interquartile mean of the runs' scores in all the cell's conditions, which is their
  mean without the lowest and the highest quarter. Each task has an equal share. Its spread is the
  95% percentile interval of 2,000 stratified bootstrap resamples.

A table has one kind of spread. It is over the training runs, on the seeds that they played, and a
method with one run then has none. Only if no method has several runs is it over the episodes. Over
all tasks, the mean's spread is that of the averages of each task's first run, of its second, and so
on. With unequal numbers of runs, the tasks' variances are added instead.

The IQM is that of rliable (Agarwal et al. 2021), and its bootstrap draws whole runs within each
task. rliable, given `matrix`, would draw them apart for each condition, which is too narrow because
one run plays them all. A percentile interval needs many runs. For normally distributed scores on
one task, it holds the truth about 74 times in 100 with 3 runs, 87 times with 5 and 92 times with
10. The table's caption says so below 10 runs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.evaluation.compare.intervals import Bounds, mean_over_tasks
from mjxshift.evaluation.results import bootstrap

STATISTICS = ("interval", "std", "iqm")

_RESAMPLES, _FEW_RESAMPLES = 2000, 200
_CELLS_AT_ONCE, _CELLS_IN_ALL = 2_000_000, 100_000_000


class Summary(NamedTuple):
    """`value` is NaN where there is no figure, and `bounds` None where there is no spread."""

    value: float = math.nan
    bounds: Bounds = None


class Sample(NamedTuple):
    """One task's part of a figure.

    Attributes:
        values: (units, conditions). The units, which are runs or episodes, are independent.
        weights: (conditions,), their shares in a mean.
    """

    values: np.ndarray
    weights: np.ndarray


def check_statistic(statistic: str) -> None:
    if statistic not in STATISTICS:
        raise UsageError(unknown_name("statistic", statistic, STATISTICS))


def summarise(statistic: str, tasks: Sequence[Sample]) -> Summary:
    """There is a spread only if each task has several units."""
    has_spread = all(len(task.values) > 1 for task in tasks)
    if statistic == "iqm":
        return _iqm([task.values for task in tasks], has_spread)
    means = [task.values @ task.weights for task in tasks]
    if not has_spread:
        return Summary(float(np.mean([one.mean() for one in means])))
    estimate = mean_over_tasks([one[:, None] for one in means])
    if statistic == "interval":
        return Summary(estimate.mean, estimate.interval)
    std = estimate.std
    if math.isnan(std):  # The tasks' units cannot be paired, so their variances add up.
        std = math.sqrt(sum(one.var(ddof=1) for one in means)) / len(means)
    return Summary(estimate.mean, (estimate.mean - std, estimate.mean + std))


def spread_words(statistic: str, over: str) -> str:
    """Names the statistic, for a caption. `over` is `runs` or `episodes`."""
    units = "training runs" if over == "runs" else "the episodes of each method's one run"
    return {
        "std": f"mean ± standard deviation over {units}",
        "interval": f"mean ± half of Student's 95% interval over {units}",
        "iqm": f"interquartile mean (IQM) with its 95% stratified bootstrap interval over {units}",
    }[statistic]


def _iqm(tables: Sequence[np.ndarray], has_spread: bool) -> Summary:
    """The IQM of all entries, with the percentile interval of Agarwal et al. (2021).

    Each task is a stratum. Its units are drawn whole, since a run that is good in one condition is
    good in the next: drawn apart for each condition, they would give far too narrow an interval.
    """
    # Sorted, so that the draws do not depend on the order in which the runs were given.
    tables = [table[np.lexsort(table.T)] for table in tables]
    values = np.concatenate([table.ravel() for table in tables])
    order = np.argsort(values)
    # Whole weights that give each task an equal share, whatever its number of entries.
    share = math.lcm(*(table.size for table in tables))
    total = share * len(tables)

    def iqm(draws: Sequence[np.ndarray]) -> np.ndarray:
        """From how often each unit was drawn, (units, resamples) for each task."""
        counts = [
            np.repeat(drawn * float(share // table.size), table.shape[1], 0)
            for drawn, table in zip(draws, tables, strict=True)
        ]
        ranks = float(total // 4), float(total - total // 4)
        return values[order] @ bootstrap.rank_weights(np.concatenate(counts)[order], *ranks)

    value = float(iqm([np.ones((len(table), 1)) for table in tables])[0])
    if not has_spread:
        return Summary(value)
    random, width = np.random.default_rng(0), max(1, _CELLS_AT_ONCE // len(values))
    wanted = min(_RESAMPLES, max(_FEW_RESAMPLES, _CELLS_IN_ALL // len(values)))
    resamples = []
    for done in range(0, wanted, width):
        size = min(width, wanted - done)
        sizes = (len(table) for table in tables)
        resamples.append(iqm([random.multinomial(n, np.full(n, 1 / n), size).T for n in sizes]))
    tail = (1 - bootstrap.LEVEL) / 2
    low, high = np.quantile(np.concatenate(resamples), [tail, 1 - tail]).tolist()
    return Summary(value, (low, high))
