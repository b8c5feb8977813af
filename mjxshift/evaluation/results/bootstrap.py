"""An evaluation's 95% intervals come from 1,000 bootstrap resamples of its episodes.

All conditions are resampled by the same seeds, so differences and ratios stay paired. Plain
percentiles are too narrow for few episodes, so they are widened to where Student's t would put them
(Hesterberg 2015). Shares, such as the success rate, use Wilson's interval. Past 20,000 episodes,
the bounds come from the spread of 100 resamples. A single episode has no interval.

The tests measure how often the intervals hold the truth, on normally distributed returns and for
10, 20 and 100 episodes.
"""

import functools
import math
import statistics
from collections.abc import Callable, Iterator

import numpy as np

LEVEL = 0.95
RESAMPLES = 1000
NORMAL_BOUND = statistics.NormalDist().inv_cdf((1 + LEVEL) / 2)

_MAX_CELLS = 4_000_000
# Past this many episodes a statistic is as good as normal, and its spread needs few resamples.
_MANY_EPISODES = 20_000
_FEW_RESAMPLES = 100


def resampled(statistic: Callable[[np.ndarray], np.ndarray], n: int) -> np.ndarray:
    """Returns `statistic(counts)` over all resamples, which lie along the last axis.

    `counts` is (n, resamples): how often each episode was drawn. It is the same for every caller,
    so episodes that share a seed are drawn together, and pairing survives.
    """
    return np.concatenate([statistic(counts) for counts in _counts(n)], -1)


def resampled_means(values: np.ndarray) -> np.ndarray:
    """From (..., n) to (..., resamples)."""
    n = values.shape[-1]
    return resampled(lambda counts: values @ counts / n, n)


def rank_weights(counts: np.ndarray, first: float, last: float) -> np.ndarray:
    """Returns the weights of sorted values that average ranks `first` to `last`, by resample."""
    above = np.clip(np.cumsum(counts, 0), first, last)
    return np.diff(above, axis=0, prepend=first) / (last - first)


def interval(samples: np.ndarray, n: int) -> np.ndarray:
    """Returns (..., 2) bounds from a statistic's resamples; NaN for fewer than two episodes.

    Plain percentiles are too narrow for a small n, so they are widened to where Student's t would
    put them (Hesterberg 2015, "What teachers should know about the bootstrap").
    """
    if n < 2:
        return np.full((*samples.shape[:-1], 2), np.nan)
    deviations = student_bound(n - 1) * math.sqrt(n / (n - 1))
    if n > _MANY_EPISODES:
        spread = deviations * samples.std(-1, ddof=1, keepdims=True)
        return samples.mean(-1, keepdims=True) + spread * [-1, 1]
    tail = math.erfc(deviations / math.sqrt(2)) / 2
    return np.moveaxis(np.quantile(samples, [tail, 1 - tail], axis=-1, method="weibull"), 0, -1)


def share_interval(share: np.ndarray, n: float) -> np.ndarray:
    """Wilson's interval: resampling n successes out of n would leave no doubt at all."""
    z = NORMAL_BOUND
    centre = share + z**2 / (2 * n)
    spread = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    return np.clip(np.stack([centre - spread, centre + spread], -1) / (1 + z**2 / n), 0, 1)


@functools.cache
def student_bound(freedoms: int) -> float:
    """Returns the t for which Student's distribution has the share `LEVEL` between -t and t.

    SciPy's takes a tenth of a short command to import. For whole degrees of freedom that share is a
    finite series in the angle whose tangent is t / sqrt(freedoms), which is bisected here.
    """
    odd = freedoms % 2
    powers = np.arange(odd, freedoms - 1, 2)
    weights = np.cumprod(np.where(powers < 2, 1, 1 - 1 / np.maximum(powers, 1)))
    low, high = 0.0, math.pi / 2
    while low < (angle := (low + high) / 2) < high:
        series = math.sin(angle) * (weights * math.cos(angle) ** powers).sum()
        share = (angle + series) * 2 / math.pi if odd else series
        low, high = (angle, high) if share < LEVEL else (low, angle)
    return math.sqrt(freedoms) * math.tan(angle)


def _counts(n: int) -> Iterator[np.ndarray]:
    total = _FEW_RESAMPLES if n > _MANY_EPISODES else RESAMPLES
    width = max(1, _MAX_CELLS // n)
    for first in range(0, total, width):
        yield _drawn_counts(n, first, min(width, total - first))


@functools.lru_cache(maxsize=5)
def _drawn_counts(n: int, first: int, width: int) -> np.ndarray:
    draws = np.random.default_rng([n, first]).integers(n, size=(n, width))
    cells = draws * width + np.arange(width)
    return np.bincount(cells.ravel(), minlength=n * width).reshape(n, width).astype(float)
