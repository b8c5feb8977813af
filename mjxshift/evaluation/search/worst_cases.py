"""Finds the point of a box at which the mean return is lowest."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.search.spaces import SearchSpace
from mjxshift.grids.conditions import Condition

ROUNDS = 5
POINTS_PER_ROUND = 48
ELITE = 8
_MAX_CORNER_DIMENSIONS = 6

PlayOn = Callable[[Sequence[Condition], int], list[np.ndarray]]
"""Gives each condition's returns on the set of seeds with this number; no two sets overlap."""


@dataclasses.dataclass(frozen=True)
class WorstCase:
    """The lowest point found. A search can miss a narrow dip, so the true worst may be lower.

    Attributes:
        condition: the point as a condition of a grid.
        search_return: its mean return when it was picked, which luck has made too low.
        return_mean, interval, seed: its mean return on fresh seeds, 95% bounds, and the first seed.
    """

    point: dict[str, Any]
    condition: dict[str, Any]
    search_return: float
    return_mean: float
    interval: tuple[float, float] | None
    seed: int
    points_tried: int


def worst_case(box: SearchSpace, play: PlayOn, seed: int, episodes: int) -> WorstCase | None:
    """Tries the corners and random points, then draws ever closer to the lowest so far.

    The lowest few run again on other seeds, and the lowest of those on a third set.
    """
    random, size = np.random.default_rng(seed), len(box.swept)
    corners = list(itertools.product((0, 1), repeat=size)) if size <= _MAX_CORNER_DIMENSIONS else []
    points = np.array([*corners, *random.random((POINTS_PER_ROUND, size))])

    def means(points: np.ndarray, seeds: int) -> np.ndarray:
        conditions = [box.at(point, f"{box.name} #{n}") for n, point in enumerate(points)]
        return np.array([found.mean() for found in play(conditions, seeds) if len(found)])

    returns = means(points, 0)
    if not len(returns):
        return None
    for number in range(1, ROUNDS):
        lowest = np.argsort(returns)[: max(ELITE >> number, 2)]
        centres = points[random.choice(lowest, POINTS_PER_ROUND)]
        drawn = np.clip(random.normal(centres, 0.4 * 0.5**number), 0, 1)
        drawn = np.unique(drawn[~(drawn[:, None] == points).all(2).any(1)], axis=0)
        points, returns = np.concatenate([points, drawn]), np.append(returns, means(drawn, 0))
    finalists = np.argsort(returns)[:ELITE]
    again = (returns[finalists] + means(points[finalists], 1)) / 2
    found = box.at(points[finalists[np.argmin(again)]], f"{box.name}_worst")
    (fresh,) = play([found], 2)
    low, high = bootstrap.interval(bootstrap.resampled_means(fresh), len(fresh)).tolist()
    return WorstCase(
        dict(found.point),
        dataclasses.replace(found, sweep=None, point={}).as_mapping(),
        float(again.min()),
        float(fresh.mean()),
        (low, high) if len(fresh) > 1 else None,
        seed + 2 * episodes,
        len(points),
    )
