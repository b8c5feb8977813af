"""Finds the severity at which the mean return first falls below a threshold."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.counting import CountedCondition, basis_of, counted, had_no_effect
from mjxshift.evaluation.search.spaces import SearchSpace
from mjxshift.grids.conditions import Condition

ROUNDS = 3
POINTS_PER_ROUND = 12

Play = Callable[[Sequence[Condition]], list[ConditionResult]]
"""Gives each condition's episodes, on the same seeds at every call."""

Points = dict[float, CountedCondition]
"""The points of a line that were run, by their share of it, in order."""

Threshold = Callable[[np.ndarray], np.ndarray]
"""Gives the threshold for resamples, (episodes, resamples): it may depend on the nominal return."""


@dataclasses.dataclass(frozen=True)
class BreakingPoint:
    """Where a parameter, going from `start` to `end`, first brings the return below the threshold.

    A line is searched from its first value to its last. A range of factors is searched outwards in
    both directions from the value that changes nothing. That is 1, or 0 with `operation: add`, or
    `nominal` with `operation: set`. Three rounds of about 12 points each narrow in on the crossing.

    Attributes:
        severity: The value at which the policy breaks, or None if it holds all the way.
        interval: The 95% bounds of `severity`, the lower first. A bound past `end` is None. They
            come from resampled episodes, and include the doubt in the nominal score.
        tried: The mean return at each value that was run and has a sound episode.
        diverged: The number of diverged episodes at each value that has any.
        no_effect: Whether all values gave the very same episodes. The parameter may then never
            have acted, so the policy is not said to hold.
        note: The flags of the values that decide the severity, in words.
    """

    parameter: str
    start: float
    end: float
    severity: float | None
    interval: tuple[float | None, float | None]
    tried: dict[float, float]
    diverged: dict[float, int]
    no_effect: bool
    note: str


def breaking_points(
    lines: Sequence[SearchSpace], play: Play, threshold: Threshold, nominal: ConditionResult
) -> dict[str, BreakingPoint]:
    """Each round runs every line at once, in the stretch where its crossing may still lie."""
    played: list[dict[float, ConditionResult]] = [{} for _ in lines]
    points: dict[int, Points] = {}
    wanted = {i: np.linspace(0, 1, POINTS_PER_ROUND + 1) for i in range(len(lines))}
    for _ in range(ROUNDS):
        new = []
        for i, shares in wanted.items():
            new += [(i, s) for s in _attainable(lines[i], shares) if s not in played[i]]
        conditions = [
            lines[i].at(np.array([s]), f"{lines[i].name} #{n}") for n, (i, s) in enumerate(new)
        ]
        for (i, share), found in zip(new, play(conditions) if new else (), strict=True):
            if not found.skipped:
                played[i][share] = found
        points = {i: _counted(found, nominal) for i, found in enumerate(played) if found}
        wanted = {i: _doubtful(found, threshold) for i, found in points.items()}
    return {lines[i].name: _point(lines[i], found, threshold) for i, found in points.items()}


def _counted(played: dict[float, ConditionResult], nominal: ConditionResult) -> Points:
    """A line is counted as a run of its own, so that no other line moves its breaking point."""
    shares = sorted(played)
    return dict(zip(shares, counted([nominal, *map(played.__getitem__, shares)])[1:], strict=True))


def _attainable(line: SearchSpace, shares: np.ndarray) -> list[float]:
    """Moves each share onto a whole value of the parameter, if it takes no others."""
    (dimension,) = line.swept
    if dimension.whole:
        ends, values = dimension.sweep.ends, np.round(dimension.sweep.at(shares))
        ends, values = (np.log(ends), np.log(values)) if dimension.sweep.log else (ends, values)
        shares = (values - ends[0]) / (ends[1] - ends[0])
    return np.unique(np.round(shares, 12)).tolist()


def _crossings(points: Points, threshold: Threshold, between: bool) -> np.ndarray:
    """Returns the first crossing and its bounds, as shares of the line; above 1 for none."""
    shares, table = np.array(list(points)), np.stack([one.returns for one in points.values()])
    is_lost = np.array([not one.basis.is_sound for one in points.values()])
    n = table.shape[1]

    def crossing(counts: np.ndarray) -> np.ndarray:
        margins = table @ counts / n - threshold(counts)
        # Without a sound episode a point is broken, and has no return to interpolate to.
        margins[is_lost] = -np.finfo(float).tiny
        after = np.argmax(margins < 0, 0)
        before, resample = np.maximum(after - 1, 0), np.arange(counts.shape[1])
        above, below = margins[before, resample], margins[after, resample]
        part = above / np.where(after > 0, above - below, 1) if between else 1
        found = shares[before] + part * (shares[after] - shares[before])
        return np.where((margins < 0).any(0), found, 2.0)

    bounds = bootstrap.interval(bootstrap.resampled(crossing, n), n)
    return np.append(crossing(np.ones((n, 1))), bounds)


def _doubtful(points: Points, threshold: Threshold) -> np.ndarray:
    crossings, shares = _crossings(points, threshold, True), np.array(list(points))
    if np.nanmin(crossings) > 1:
        return np.array([])
    first = shares[max(np.searchsorted(shares, np.nanmin(crossings)) - 1, 0)]
    last = shares[min(np.searchsorted(shares, np.nanmax(crossings)), len(shares) - 1)]
    return np.linspace(first, last, POINTS_PER_ROUND + 2)


def _point(line: SearchSpace, points: Points, threshold: Threshold) -> BreakingPoint:
    (dimension,) = line.swept

    def value(share: float) -> float:
        return line.values(np.array([share]))[0]

    shares = np.array(list(points))
    estimate, mild, severe = _crossings(points, threshold, not dimension.whole)
    if not dimension.whole:
        # Between two values that were run, the true crossing can lie anywhere.
        if mild <= 1:
            mild = shares[max(int(np.searchsorted(shares, mild, "right")) - 1, 0)]
        if severe <= 1:
            severe = shares[np.searchsorted(shares, severe - 1e-12)]
    severity, *bounds = (value(share) if share <= 1 else None for share in (estimate, mild, severe))
    low, high = bounds if value(0) < value(1) else reversed(bounds)
    tried = {value(s): float(one.returns.mean()) for s, one in points.items() if one.basis.is_sound}
    diverged = {value(s): one.basis.diverged for s, one in points.items() if one.basis.diverged}
    first, *others = points.values()
    no_effect = bool(others) and all(had_no_effect(one, first) for one in others)
    last = np.searchsorted(shares, np.fmax(estimate, severe) - 1e-12)
    deciding = dataclasses.replace(basis_of([first, *others[:last]]), no_effect=())
    note = "no effect" if no_effect else deciding.words
    ends = value(0), value(1)
    return BreakingPoint(
        dimension.name, *ends, severity, (low, high), tried, diverged, no_effect, note
    )
