"""95% intervals over training runs, which are few and seldom as many on each side."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from mjxshift.evaluation.results import bootstrap

Bounds = tuple[float, float] | None

_UPPER = (1 + bootstrap.LEVEL) / 2
# Welch's interval is too narrow where one side has far fewer runs than the other.
_MAX_WELCH_RATIO = 1.5


class VariancePart(NamedTuple):
    """One independent part of an estimate's variance, and its degrees of freedom."""

    variance: float
    freedom: int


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
    def interval(self) -> Bounds:
        return _around(self.mean, _half_width([_variance_of_mean(self.samples)]))


@dataclasses.dataclass(frozen=True)
class UnpairedEstimate(Estimate):
    """A mean over tasks whose runs cannot be paired. `samples` are all of them, task by task."""

    centre: float
    bounds: Bounds

    @property
    def mean(self) -> float:
        return self.centre

    @property
    def std(self) -> float:
        return math.nan

    @property
    def interval(self) -> Bounds:
        return self.bounds


def mean_over_tasks(tables: Sequence[np.ndarray]) -> Estimate:
    """From a (runs, episodes) table for each task."""
    parts = [Estimate.of(table) for table in tables]
    over_runs = any(part.over_runs for part in parts)
    if len({(len(part.samples), part.over_runs) for part in parts}) == 1:
        return Estimate(np.mean([part.samples for part in parts], 0), over_runs)
    centre = float(np.mean([part.mean for part in parts]))
    sources = [_variance_of_mean(part.samples) for part in parts if not part.over_runs]
    half = math.hypot(_half_width_over_runs(tables), _half_width(sources)) / len(tables)
    samples = [table.mean(1) if over_runs else table[0] for table in tables]
    return UnpairedEstimate(np.concatenate(samples), over_runs, centre, _around(centre, half))


def difference(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[float, Bounds]:
    """Returns the mean over tasks of ours minus theirs, each (runs, episodes) on shared seeds.

    Its doubt has two sources: which runs were trained, and which seeds they all played.
    """
    tables = [table for pair in pairs for table in pair]
    gaps = [ours.mean(0) - theirs.mean(0) for ours, theirs in pairs]
    mean = float(np.mean([gap.mean() for gap in gaps]))
    several = [table for table in tables if len(table) > 1]
    if not several:
        return mean, mean_over_tasks([gap[None] for gap in gaps]).interval
    typical = np.mean([_own_luck(table) for table in several])
    seeds = []
    for gap, pair in zip(gaps, pairs, strict=True):
        if len(gap) > 1:
            # The luck that each run has alone is in the spread between the runs already.
            own = sum(
                _own_luck(table) / len(table) if len(table) > 1 else typical for table in pair
            )
            seeds.append(VariancePart(max(_variance_of_mean(gap).variance - own, 0), len(gap) - 1))
    half = math.hypot(_half_width_over_runs(tables), _half_width(seeds))
    return mean, _around(mean, half / len(pairs))


class RunWins(NamedTuple):
    """The share of pairs of runs in which ours wins on one task.

    Attributes:
        runs: the number on the side that has fewer.
        over_seeds: the share's bounds when the episodes are resampled; NaN for one episode.
    """

    share: float
    runs: int
    over_seeds: np.ndarray


def probability(wins: Sequence[RunWins]) -> tuple[float, Bounds]:
    """Returns the mean over tasks.

    Resampling a few runs leaves too little doubt. The variance of such a mean is at most that of
    a share among as many trials as the smaller side has runs, so Wilson's interval is taken. It is
    widened where the luck of the seeds could do more.
    """
    share = float(np.mean([one.share for one in wins]))
    low, high = _wilson(share, len(wins) ** 2 / sum(1 / one.runs for one in wins))
    least, most = np.mean([one.over_seeds for one in wins], 0)
    return share, (float(np.fmin(low, least)), float(np.fmax(high, most)))


def paired_probability(wins: Sequence[np.ndarray]) -> tuple[float, Bounds]:
    """Returns the mean over tasks of each seed's wins, from 0 to 1.

    Wilson's interval takes the number of trials that has the variance found (Korn and Graubard).
    """
    estimate = mean_over_tasks([one[None] for one in wins])
    share, bounds, trials = estimate.mean, estimate.interval, float(min(map(len, wins)))
    if bounds is None:
        return share, None
    if np.ptp(bounds) > 1e-9:
        trials = share * (1 - share) * (2 * bootstrap.NORMAL_BOUND / np.ptp(bounds)) ** 2
    return share, _wilson(share, trials)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    low, high = bootstrap.share_interval(np.array(share), trials).tolist()
    return min(low, share), max(high, share)


def _variance_of_mean(samples: np.ndarray) -> VariancePart:
    n = len(samples)
    return VariancePart(samples.var(ddof=1) / n if n > 1 else math.nan, n - 1)


def _own_luck(table: np.ndarray) -> float:
    """Returns the variance of a run's mean that neither the run nor the seeds explain."""
    runs, episodes = table.shape
    rest = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    return (rest**2).sum() / ((runs - 1) * max(episodes - 1, 1) * episodes)


def _half_width_over_runs(tables: Sequence[np.ndarray]) -> float:
    """For the sum of the tables' means. A lone run is taken to vary as the others' runs do."""
    several = [table.mean(1) for table in tables if len(table) > 1]
    sources = []
    for means in several:
        lone = (len(tables) - len(several)) / len(several)
        sources.append(VariancePart(means.var(ddof=1) * (1 / len(means) + lone), len(means) - 1))
    return _half_width(sources)


def _half_width(sources: Sequence[VariancePart]) -> float:
    """Welch's for parts of like size; else each part takes its own Student's t (Banerjee 1961)."""
    variances, freedoms = np.reshape(sources, (-1, 2)).T
    if not variances.any():
        return 0.0
    if freedoms.max() <= _MAX_WELCH_RATIO * freedoms.min():
        freedoms = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    return math.sqrt((special.stdtrit(freedoms, _UPPER) ** 2 * variances).sum())


def _around(mean: float, half: float) -> Bounds:
    return (mean - half, mean + half) if math.isfinite(mean + half) else None
