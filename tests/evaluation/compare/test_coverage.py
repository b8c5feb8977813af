"""The intervals of a comparison beside the truth of simulated runs."""

import numpy as np
import pytest
from scipy import stats

from mjxshift.evaluation.compare.statistics import ALL_TASKS, Comparison
from tests.evaluation.made_up import condition, result

TRIALS, EPISODES, GAIN, LUCK = 300, 12, 4.0, 3.0
# Three standard errors of a share of 0.95 in 300 trials are 0.038.
LEAST = 0.912


def simulated(random, counts, spread, liking):
    """`counts` has our runs and theirs for each task. Our method likes some seeds better."""
    methods = {"theirs": [], "ours": []}
    for task, (ours, theirs) in enumerate(counts):
        gains = GAIN + random.normal(0, liking, EPISODES)
        for method, runs, gain in (("ours", ours, gains), ("theirs", theirs, 0)):
            for _ in range(runs):
                returns = gain + random.normal(0, spread) + random.normal(0, LUCK, EPISODES)
                shifted = condition("x", returns, anchors=(0, 100))
                methods[method].append(result(shifted, task=str(task)))
    return Comparison(methods)


def coverage(counts, spread, liking):
    is_single = np.max(counts) == 1
    variance = 2 * spread**2 + (liking**2 + 2 * LUCK**2) / (1 if is_single else EPISODES)
    truths = {"difference": GAIN, "probability": stats.norm.cdf(GAIN / variance**0.5)}
    random, held = np.random.default_rng(0), []
    for _ in range(TRIALS):
        comparison = simulated(random, counts, spread, liking)
        bounds = (comparison.overall_improvements or comparison.improvements)[0]["intervals"]
        held.append([bounds[name][0] <= truth <= bounds[name][1] for name, truth in truths.items()])
    return np.mean(held, 0)


@pytest.mark.slow_except("[(5, 1)]", "[(2, 2)]", "[(3, 1)")
@pytest.mark.parametrize(
    "counts",
    [[(5, 1)], [(1, 5)], [(2, 1)], [(2, 2)], [(3, 10)], [(3, 1), (2, 4)], [(1, 1), (4, 3)]],
    ids=str,
)
def test_intervals_hold_the_truth_for_any_numbers_of_runs(counts):
    difference, probability = coverage(counts, spread=5, liking=0)
    assert LEAST <= difference < 1 and probability >= LEAST


@pytest.mark.parametrize("counts", [[(1, 1)], [(1, 1), (1, 1)], [(5, 5)]], ids=str)
def test_intervals_hold_the_luck_of_the_seeds_that_all_runs_share(counts):
    difference, probability = coverage(counts, spread=0, liking=10)
    assert LEAST <= difference <= 0.988 and probability >= LEAST


@pytest.mark.slow
def test_a_mean_over_tasks_with_unequal_numbers_of_runs_has_its_interval():
    random, held = np.random.default_rng(0), []
    for _ in range(TRIALS):
        comparison = simulated(random, [(3, 1), (8, 1), (1, 1)], spread=5, liking=0)
        low, high = comparison.axes[ALL_TASKS]["all shifts"]["ours"].interval
        held.append(low <= GAIN <= high)
    assert LEAST <= np.mean(held) < 1
