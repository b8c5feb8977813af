"""Finds the severity at which the mean return first falls below a threshold."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.search.spaces import SearchSpace
from mjxshift.grids.conditions import Condition

ROUNDS = 3
POINTS_PER_ROUND = 12

Play = Callable[[Sequence[Condition]], list[np.ndarray]]
"""Gives each condition's returns, on the same seeds at every call; none for one that is skipped."""

Threshold = Callable[[np.ndarray], np.ndarray]
"""Gives the threshold for resamples, (episodes, resamples): it may depend on the nominal return."""


@dataclasses.dataclass(frozen=True)
class BreakingPoint:
    """Where a parameter, going from `start` to `end`, first brings the return below the threshold.

    Attributes:
        severity: None if the return stays above it all the way.
        interval: its 95% bounds, the lower first; None for one that lies past `end`.
        tried: the mean return at each value that was run.
    """

    parameter: str
    start: float
    end: float
    severity: float | None
    interval: tuple[float | None, float | None]
    tried: dict[float, float]


def breaking_points(
    lines: Sequence[SearchSpace], play: Play, threshold: Threshold
) -> dict[str, BreakingPoint]:
    """Each round runs every line at once, in the stretch where its crossing may still lie."""
    returns: list[dict[float, np.ndarray]] = [{} for _ in lines]
    wanted = {i: np.linspace(0, 1, POINTS_PER_ROUND + 1) for i in range(len(lines))}
    for _ in range(ROUNDS):
        new = []
        for i, shares in wanted.items():
            new += [(i, s) for s in _attainable(lines[i], shares) if s not in returns[i]]
        conditions = [
            lines[i].at(np.array([s]), f"{lines[i].name} #{n}") for n, (i, s) in enumerate(new)
        ]
        for (i, share), found in zip(new, play(conditions) if new else (), strict=True):
            if len(found):
                returns[i][share] = found
        wanted = {i: _doubtful(found, threshold) for i, found in enumerate(returns) if found}
    return {
        line.name: _point(line, found, threshold)
        for line, found in zip(lines, returns, strict=True)
        if found
    }


def _attainable(line: SearchSpace, shares: np.ndarray) -> list[float]:
    """Moves each share onto a whole value of the parameter, if it takes no others."""
    (dimension,) = line.swept
    if dimension.whole:
        ends, values = dimension.sweep.ends, np.round(dimension.sweep.at(shares))
        ends, values = (np.log(ends), np.log(values)) if dimension.sweep.log else (ends, values)
        shares = (values - ends[0]) / (ends[1] - ends[0])
    return np.unique(np.round(shares, 12)).tolist()


def _crossings(returns: dict[float, np.ndarray], threshold: Threshold, between: bool) -> np.ndarray:
    """Returns the first crossing and its bounds, as shares of the line; above 1 for none."""
    shares = np.array(sorted(returns))
    table = np.stack([returns[share] for share in shares])
    n = table.shape[1]

    def crossing(counts: np.ndarray) -> np.ndarray:
        margins = table @ counts / n - threshold(counts)
        after = np.argmax(margins < 0, 0)
        before, resample = np.maximum(after - 1, 0), np.arange(counts.shape[1])
        above, below = margins[before, resample], margins[after, resample]
        part = above / np.where(after > 0, above - below, 1) if between else 1
        found = shares[before] + part * (shares[after] - shares[before])
        return np.where((margins < 0).any(0), found, 2.0)

    bounds = bootstrap.interval(bootstrap.resampled(crossing, n), n)
    return np.append(crossing(np.ones((n, 1))), bounds)


def _doubtful(returns: dict[float, np.ndarray], threshold: Threshold) -> np.ndarray:
    crossings, shares = _crossings(returns, threshold, True), np.array(sorted(returns))
    if np.nanmin(crossings) > 1:
        return np.array([])
    first = shares[max(np.searchsorted(shares, np.nanmin(crossings)) - 1, 0)]
    last = shares[min(np.searchsorted(shares, np.nanmax(crossings)), len(shares) - 1)]
    return np.linspace(first, last, POINTS_PER_ROUND + 2)


def _point(
    line: SearchSpace, returns: dict[float, np.ndarray], threshold: Threshold
) -> BreakingPoint:
    (dimension,) = line.swept

    def value(share: float) -> float:
        return line.values(np.array([share]))[0]

    estimate, mild, severe = _crossings(returns, threshold, not dimension.whole)
    if not dimension.whole:
        # Between two values that were run, the true crossing can lie anywhere.
        shares = np.array(sorted(returns))
        if mild <= 1:
            mild = shares[max(int(np.searchsorted(shares, mild, "right")) - 1, 0)]
        if severe <= 1:
            severe = shares[np.searchsorted(shares, severe - 1e-12)]
    severity, *bounds = (value(share) if share <= 1 else None for share in (estimate, mild, severe))
    low, high = bounds if value(0) < value(1) else reversed(bounds)
    tried = {value(share): float(returns[share].mean()) for share in sorted(returns)}
    return BreakingPoint(dimension.name, value(0), value(1), severity, (low, high), tried)
