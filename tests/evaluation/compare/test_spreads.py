"""The statistics of the tables, against SciPy and closed forms."""

import itertools

import numpy as np
import pytest
from scipy import stats

import mjxshift
from mjxshift.evaluation.compare.spreads import Sample, summarise
from tests.evaluation.made_up import condition, result

# (tasks, runs, conditions); the last condition has an axis to itself.
SCORES = np.random.default_rng(0).gamma(2, 20, (2, 5, 3))


def runs_of(scores):
    def run(task, number, row):
        parts = zip("xyz", "aab", row, strict=True)
        shifted = [condition(n, [v - 1, v + 1], {"axis": a}, anchors=(0, 100)) for n, a, v in parts]
        return result(*shifted, task=f"task{task}", policy=str(number))

    return [run(t, n, row) for t, rows in enumerate(scores) for n, row in enumerate(rows)]


def cell(scores, statistic, task):
    comparison = mjxshift.compare({"m": runs_of(scores)}, statistic=statistic)
    return comparison.scores[task]["all shifts"]["m"]


def pooled(tables):
    return [Sample(table, np.full(table.shape[1], 1 / table.shape[1])) for table in tables]


@pytest.mark.parametrize("task", ["task0", "all tasks"])
def test_each_statistic_is_scipys(task):
    scores = SCORES[:1] if task == "task0" else SCORES
    means = (scores @ [0.25, 0.25, 0.5]).mean(0)
    std = cell(SCORES, "std", task)
    np.testing.assert_allclose(std.value, means.mean())
    np.testing.assert_allclose(std.bounds, means.mean() + stats.tstd(means) * np.array([-1, 1]))
    student = stats.ttest_1samp(means, 0).confidence_interval()
    np.testing.assert_allclose(cell(SCORES, "interval", task).bounds, student)
    assert cell(SCORES, "iqm", task).value == pytest.approx(stats.trim_mean(scores, 0.25, None))


def test_tasks_with_unequal_runs_keep_equal_shares():
    scores = [SCORES[0, :4], SCORES[1, :2]]
    doubled = stats.trim_mean(np.concatenate([*scores, scores[1]]), 0.25, None)
    assert cell(scores, "iqm", "all tasks").value == pytest.approx(doubled)
    variances = [stats.tvar(table @ [0.25, 0.25, 0.5]) for table in scores]
    assert np.ptp(cell(scores, "std", "all tasks").bounds) == pytest.approx(np.sqrt(sum(variances)))


def test_the_bootstrap_draws_whole_runs_within_each_task():
    first, second = SCORES[0, :3], SCORES[1, :3] + 30
    draws = list(map(list, itertools.product(range(3), repeat=3)))
    every = [np.concatenate([first[one], second[other]]) for one in draws for other in draws]
    exact = stats.trim_mean(np.reshape(every, (len(every), -1)), 0.25, axis=1)
    low, high = summarise("iqm", pooled([first, second])).bounds
    # Three standard errors of a 2.5% tail among 2,000 resamples make 1%.
    assert np.quantile(exact, 0.015) <= low <= np.quantile(exact, 0.035)
    assert np.quantile(exact, 0.965) <= high <= np.quantile(exact, 0.985)
    assert summarise("iqm", pooled([first[::-1], second])).bounds == (low, high)


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "stated"), [(3, 0.74), (5, 0.87), (10, 0.92)])
def test_the_iqm_covers_as_the_manual_says(runs, stated):
    random = np.random.default_rng(runs)
    tables = random.normal(size=(1000, runs, 1)) + random.normal(0, 0.3, (1000, runs, 4))
    low, high = np.transpose([summarise("iqm", pooled([table])).bounds for table in tables])
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(stated, abs=0.035)


def test_a_table_has_one_kind_of_spread():
    lone, several = runs_of(SCORES[:1, :1]), runs_of(SCORES[:1])
    mixed = mjxshift.compare({"lone": lone, "several": several}).scores["task0"]["a"]
    assert mixed["lone"].bounds is None and mixed["several"].bounds
    alone = mjxshift.compare({"lone": lone}, statistic="std").scores["task0"]["a"]["lone"]
    assert np.ptp(alone.bounds) / 2 == pytest.approx(np.sqrt(2))


def test_an_unknown_statistic_is_refused_before_anything_is_opened():
    with pytest.raises(mjxshift.UsageError, match="Unknown statistic 'median'"):
        mjxshift.compare({"m": "absent/*"}, statistic="median")
