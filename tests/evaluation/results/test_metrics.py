"""Metrics beside their formulas, and intervals beside the truth."""

import numpy as np
import pytest
from scipy import stats

import mjxshift
from mjxshift.evaluation.results.bootstrap import student_bound
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.result import Result, RunInfo
from mjxshift.grids.conditions import Condition
from tests.toys import Slope, grid_of, idle, scale


def result_of(*conditions, anchors=(10.0, 60.0)):
    """Each condition is a name, its returns, its labels and its shifts."""
    results = {}
    for name, returns, labels, shifts in conditions:
        flags = dict.fromkeys(("diverged", "unphysical", "unconverged"), np.zeros(len(returns)))
        columns = {"return": np.array(returns, float), "length": np.ones(len(returns)), **flags}
        results[name] = ConditionResult(Condition(name, shifts, labels=labels), columns, anchors)
    return Result(RunInfo("toy", {}, "", "", "", "", 0, len(returns)), results)


def test_the_metrics_of_a_condition_follow_their_formulas():
    nominal, returns = np.random.default_rng(0).gamma(3, 10, (2, 25))
    result = result_of(("nominal", nominal, {}, ()), ("x", returns, {}, (scale("a", 2),)))
    expected = {
        "return_mean": returns.mean(),
        "return_std": returns.std(),
        "return_min": returns.min(),
        "cvar": np.sort(returns)[:3].mean(),
        "iqm": stats.trim_mean(returns, 0.25),
        "score": 2 * (returns.mean() - 10),
        "normalized_return": (returns.mean() - 10) / 50,
        "difference": returns.mean() - nominal.mean(),
        "retention": (returns.mean() - 10) / (nominal.mean() - 10),
    }
    metrics = result.metrics["x"]
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert all(
        low < metrics[name] < high
        for name, (low, high) in metrics["intervals"].items()
        if name in expected
    )


def test_axes_weigh_alike_and_the_area_is_a_trapezoid():
    def level(axis, severity, value):
        labels = {"axis": axis, "severity": severity}
        return f"{axis}{severity}", [value] * 2, labels, (scale(axis, severity),)

    result = result_of(
        ("nominal", [60, 60], {}, ()),
        *(level("a", *pair) for pair in ((4, 10), (1, 50), (2, 30))),
        level("b", 1, 20),
    )
    assert result.axes["a"]["auc"] == pytest.approx((40 + 2 * 20) / 3)
    assert result.summary["shifted_return"] == pytest.approx((30 + 20) / 2)
    assert result.summary["shifted_score"] == pytest.approx(30)
    assert result.summary["return_mean_avg"] == pytest.approx(34)
    assert (result.summary["worst_case_return"], result.summary["worst_condition"]) == (10, "a4")


def test_a_compound_is_set_beside_the_product_of_its_parts():
    a, b = scale("a", 2), scale("b", 2)
    rows = (("nominal", 100, ()), ("a", 80, (a,)), ("b", 50, (b,)), ("both", 25, (b, a)))
    result = result_of(*((name, [r, r], {}, s) for name, r, s in rows), anchors=None)
    both = result.metrics["both"]
    assert (both["predicted"], both["gap"]) == pytest.approx((40, -15))
    assert sorted(both["parts"]) == ["a", "b"]


@pytest.mark.slow_except("20")
@pytest.mark.parametrize("episodes", [10, 20, 100])
def test_intervals_cover_the_truth_95_times_in_100(episodes):
    trials = 1000
    whole = mjxshift.evaluate(Slope, idle, grid_of(half=[scale("a", 0.5)]), trials * 100, seed=0)
    nominal, half = (whole[n].returns.reshape(trials, -1)[:, :episodes] for n in whole)
    many = result_of(*((str(i), row, {}, (scale("a", i),)) for i, row in enumerate(half)))
    # Three standard errors of a share of 0.95 in 1,000 trials are 0.02.
    for name in ("return_mean", "iqm"):
        low, high = np.array([m["intervals"][name] for m in many.metrics.values()]).T
        assert np.mean((low < 50) & (high > 50)) == pytest.approx(0.95, abs=0.025), name
    covered = []
    for pair in zip(nominal[:150], half[:150], strict=True):
        paired = result_of(("n", pair[0], {}, ()), ("x", pair[1], {}, (scale("a", 2),)))
        low, high = paired.metrics["x"]["intervals"]["retention"]
        covered.append(low < 40 / 90 < high)
    assert np.mean(covered) > 0.89


def test_one_episode_has_no_interval_and_a_ratio_needs_a_positive_nominal():
    result = result_of(("nominal", [5], {}, ()), ("x", [7], {}, (scale("a", 2),)))
    assert not {"intervals", "retention"} & set(result.metrics["x"])


@pytest.mark.parametrize("freedoms", [1, 2, 3, 4, 5, 19, 20, 199, 20_000])
def test_students_bound_is_scipys(freedoms):
    assert student_bound(freedoms) == pytest.approx(stats.t.ppf(0.975, freedoms), rel=1e-9)
