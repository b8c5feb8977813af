"""A simulation can explode and calm down again, which leaves a finite return and no flag.

An episode therefore also counts as diverged if its return meets one of two tests. The entry
`runaway` of a condition's metrics lists such episodes.

1. The size of its return is past a million, and past 100 times the size of the usual nominal return
   and of the anchors.
2. The episode is unphysical or unconverged, or another in its condition diverged, and it earned
   more than the anchors and more than twice the best return of the conditions without flags. If
   more than a third of its condition is sound, it must also have over four times their median.

A condition with a reward shift or another task is held only to the first test, against its own
median. A milder blow-up meets neither test.
"""

from collections.abc import Sequence

import numpy as np

from mjxshift.evaluation.results.condition_result import ConditionResult, nominal_of

# A return past both of these is not believed anywhere.
_HUGE = 1e6
_TIMES_THE_USUAL = 100
# Survivors vouch for a high return if they are more than this share, and it is near their median.
_VOUCHING_SHARE = 1 / 3
_TIMES_THE_MEDIAN = 4


def runaways(results: Sequence[ConditionResult]) -> np.ndarray:
    """Returns (conditions, episodes): which unflagged episodes have a return beyond belief."""
    returns = np.stack([result.returns for result in results])
    diverged = np.stack([result.diverged for result in results])
    own_scale = np.array([_has_own_scale(result) for result in results])
    huge = ~diverged & _huge(results, np.where(diverged, 0, np.abs(returns)), own_scale)
    diverged |= huge
    strained = np.array([r.columns["unphysical"] + r.columns["unconverged"] for r in results], bool)
    suspect = (diverged.any(1, keepdims=True) | strained) & ~diverged
    calm = returns[~(diverged | strained).any(1) & ~own_scale]
    for row in np.flatnonzero(suspect.any(1) & ~own_scale).tolist():
        limit = _highest_believed(results[row], diverged[row], calm)
        huge[row] |= suspect[row] & (returns[row] > limit)
    return huge


def _has_own_scale(result: ConditionResult) -> bool:
    """Whether its rewards are not those of the run's task."""
    shifts = result.condition.shifts
    return bool(result.condition.task_key) or any(s.get("target") == "reward" for s in shifts)


def _huge(
    results: Sequence[ConditionResult], sizes: np.ndarray, own_scale: np.ndarray
) -> np.ndarray:
    past = ~(sizes <= _HUGE)
    if not past.any():
        return past
    sizes = np.nan_to_num(sizes, nan=np.inf)
    medians, nominal = np.quantile(sizes, 0.5, axis=1, method="lower"), nominal_of(results)
    typical = [m for m, r in zip(medians, results, strict=True) if nominal is None or r is nominal]
    usual = np.maximum(
        np.quantile(typical, 0.5, method="lower"),
        [np.abs(result.score_anchors or 0).max() for result in results],
    )
    usual = np.where(own_scale | (usual == 0), np.maximum(usual, medians), usual)[:, None]
    return np.isinf(sizes) | past & (usual > 0) & (sizes / _TIMES_THE_USUAL > usual)


def _highest_believed(result: ConditionResult, diverged: np.ndarray, calm: np.ndarray) -> float:
    """Where the physics is failing, an episode does not earn twice the best of calm conditions."""
    anchors = result.score_anchors or ()
    known = calm if calm.size else np.array(anchors)
    if not known.any():
        return np.inf
    limits = [known.max() + np.abs(known).max(), *anchors]
    if 1 - diverged.mean() > _VOUCHING_SHARE:
        median = np.quantile(result.returns[~diverged], 0.5, method="lower")
        limits.append(_TIMES_THE_MEDIAN * median)
    return max(limits)
