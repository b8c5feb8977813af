"""Finds the point of a box at which the mean return is lowest."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mjxshift.evaluation.results import bootstrap
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.counting import (
    CountedCondition,
    basis_of,
    counted,
    had_no_effect,
    same_episodes,
)
from mjxshift.evaluation.search.spaces import SearchSpace
from mjxshift.grids.conditions import Condition

ROUNDS = 5
POINTS_PER_ROUND = 48
ELITE = 8
_MAX_CORNER_DIMENSIONS = 6

PlayOn = Callable[[Sequence[Condition], int], list[ConditionResult]]
"""Gives each condition's episodes on the set of seeds with this number; no two sets overlap."""


@dataclasses.dataclass(frozen=True)
class WorstCase:
    """The point of a box with the lowest mean return that the search found.

    The search tries the corners (for up to six parameters) and 48 random points, then four rounds
    of 48 points ever closer to the lowest. The lowest eight run again on other seeds, and the
    lowest of those on a third set. A search can miss a narrow dip, so the true worst may be lower.

    Attributes:
        point: The value of each parameter.
        condition: The point as a condition of a grid.
        search_return: Its mean return when it was picked, which luck has made too low.
        return_mean: Its mean return on the third set of seeds. Without a sound episode, it is NaN
            in Python and `null` in the file.
        interval: The 95% bounds of `return_mean`.
        seed: The first seed of the third set.
        diverged: The number of those episodes that diverged.
        points_diverged: The number of points tried at which any episode diverged.
        no_effect: The parameters that changed no episode, so that their values mean nothing.
        note: These flags in words.
    """

    point: dict[str, Any]
    condition: dict[str, Any]
    search_return: float
    return_mean: float
    interval: tuple[float, float] | None
    seed: int
    points_tried: int
    diverged: int
    points_diverged: int
    no_effect: list[str]
    note: str


def worst_case(
    box: SearchSpace, play: PlayOn, nominal: ConditionResult, seed: int
) -> WorstCase | None:
    """Tries the corners and random points, then draws ever closer to the lowest so far.

    The lowest few run again on other seeds, and the lowest of those on a third set.
    """
    random, size = np.random.default_rng(seed), len(box.swept)
    corners = list(itertools.product((0, 1), repeat=size)) if size <= _MAX_CORNER_DIMENSIONS else []
    points = np.array([*corners, *random.random((POINTS_PER_ROUND, size))])

    def run(points: np.ndarray, seeds: int) -> list[ConditionResult]:
        return play([box.at(point, f"{box.name} #{n}") for n, point in enumerate(points)], seeds)

    def count(results: Sequence[ConditionResult]) -> list[CountedCondition]:
        return counted([nominal, *results])[1:]

    played = run(points, 0)
    if played[0].skipped:
        return None
    for number in range(1, ROUNDS):
        lowest = np.argsort(_levels(count(played)))[: max(ELITE >> number, 2)]
        centres = points[random.choice(lowest, POINTS_PER_ROUND)]
        drawn = np.clip(random.normal(centres, 0.4 * 0.5**number), 0, 1)
        drawn = np.unique(drawn[~(drawn[:, None] == points).all(2).any(1)], axis=0)
        points, played = np.concatenate([points, drawn]), played + run(drawn, 0)
    finalists = np.argsort(_levels(count(played)))[:ELITE]
    rerun = run(points[finalists], 1)
    both = count(played + rerun)
    first, second = [both[i] for i in finalists], both[len(played) :]
    best = int(np.argmin(_levels(first) + _levels(second)))
    found, picked = (
        box.at(points[finalists[best]], f"{box.name}_worst"),
        [first[best], second[best]],
    )
    fresh = count(played + rerun + play([found], 2))[-1]

    n, is_sound = len(fresh.returns), fresh.basis.is_sound
    low, high = bootstrap.interval(bootstrap.resampled_means(fresh.returns), n).tolist()
    diverging = sum(one.basis.diverged > 0 for one in both[: len(played)])
    no_effect = _without_effect(box, played, len(corners))
    words = [dataclasses.replace(fresh.basis, no_effect=()).words]
    words += [f"episodes diverged at {diverging:,} of the points"] * bool(diverging)
    words += [f"no effect of {', '.join(no_effect)}"] * bool(no_effect)
    return WorstCase(
        dict(found.point),
        dataclasses.replace(found, sweep=None, point={}).as_mapping(),
        float(np.mean([one.returns for one in picked])) if basis_of(picked).is_sound else math.nan,
        float(fresh.returns.mean()) if is_sound else math.nan,
        (low, high) if is_sound and n > 1 else None,
        seed + 2 * n,
        len(points),
        fresh.basis.diverged,
        diverging,
        no_effect,
        "; ".join(filter(None, words)),
    )


def _levels(results: Sequence[CountedCondition]) -> np.ndarray:
    """A point without a sound episode lies below all others."""
    return np.array([one.returns.mean() if one.basis.is_sound else -np.inf for one in results])


def _without_effect(box: SearchSpace, played: Sequence[ConditionResult], corners: int) -> list[str]:
    """Returns the parameters along which no two corners differ, or all if no two points do."""
    names = [dimension.name for dimension in box.swept]
    if all(had_no_effect(one, played[0]) for one in played):
        return names
    dead = []
    for position, name in enumerate(names):
        bit = 1 << (len(names) - 1 - position)
        edges = [(played[i], played[i | bit]) for i in range(corners) if not i & bit]
        if all(same_episodes(*e) for e in edges) and any(had_no_effect(*e) for e in edges):
            dead.append(name)
    return dead
