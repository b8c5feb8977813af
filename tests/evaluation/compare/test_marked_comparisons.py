"""Comparisons of runs that diverged, skipped conditions or were given twice."""

import csv
import json

import jax.numpy as jnp
import pytest

import mjxshift
from tests.evaluation.made_up import condition, result
from tests.toys import grid_of, scale


def run(policy, level, attack=None, **more):
    conditions = [condition("nominal", [level + 50, level + 52]), condition("attack", attack)]
    conditions += [condition(f"g{i}", [level + i] * 2, {"axis": "g"}, **more) for i in (0, 2, 4)]
    return result(*conditions, condition("late", [2 * level] * 2), policy=policy)


def test_a_policy_of_nan_ranks_last_and_is_marked_in_every_file(tmp_path):
    methods = {"sound": lambda obs: -obs[2:], "broken": lambda obs: jnp.full(1, jnp.nan)}
    grid = grid_of(heavy=[scale("mass", 2)])
    comparison = mjxshift.compare(methods, "Pendulum-v1", grid, 4, out=tmp_path)
    (found,) = comparison.improvements
    assert found["probability"] == 0 > found["difference"] and found["diverged"] == 4
    assert list(comparison.axes["Pendulum-v1"]["all shifts"]) == ["sound"]
    assert (comparison.matrix("broken") < comparison.matrix("sound")).all()
    for name in ("comparison.json", "table.csv", "table.md", "table.tex", "report.html"):
        assert "all diverged" in (tmp_path / name).read_text("utf-8")
    assert "NaN" not in (tmp_path / "comparison.json").read_text("utf-8")


def test_a_diverged_episode_counts_as_the_lowest_of_all_runs():
    steady = result(condition("nominal", [-900, -100]))
    quitter = result(condition("nominal", [0, -100], diverged=[1, 0]))
    comparison = mjxshift.compare({"steady": steady, "quitter": quitter})
    assert comparison.axes["toy"]["nominal"]["quitter"].mean == -500
    assert comparison.improvements[0]["probability"] == 0.25


def test_the_improvement_is_that_of_all_shifts():
    comparison = mjxshift.compare({"a": run("a", 10, [1, 1]), "b": run("b", 16, [-2, -2])})
    cells, (found,) = comparison.axes["toy"]["all shifts"], comparison.improvements
    assert found["difference"] == pytest.approx(cells["b"].mean - cells["a"].mean)
    assert (found["difference"], found["probability"]) == pytest.approx(((6 + 12 - 3) / 3, 2 / 3))


@pytest.mark.parametrize("order", [1, -1])
def test_a_skipped_condition_leaves_cells_absent_and_the_rest_alike(order, tmp_path):
    runs = [("whole", run("a", 10, [1, 1], warnings=("it slips",))), ("host", run("b", 10))]
    comparison = mjxshift.compare(dict(runs[::order]), out=tmp_path)
    rows = csv.DictReader((tmp_path / "table.csv").read_text("utf-8").splitlines())
    cells = {(r["axis"], r["method"]): (r["mean"] and float(r["mean"]), r["note"]) for r in rows}
    assert cells["attack", "host"] == cells["all shifts", "host"] == ("", "skipped")
    assert cells["all shifts", "whole"] == (pytest.approx((1 + 12 + 20) / 3), "")
    for method in ("whole", "host"):
        assert cells["shared shifts", method] == (pytest.approx(16), "partial: 1 skipped")
    (found,) = comparison.improvements
    assert (found["axis"], found["difference"], found["skipped"]) == (
        "shared shifts",
        0,
        ["attack"],
    )
    assert comparison.matrix("whole").shape == comparison.matrix("host").shape == (1, 5)
    assert "difference" not in comparison.improvement("host", "whole", "toy", "attack")
    stored = json.loads((tmp_path / "comparison.json").read_bytes())
    assert stored["warnings"] == {"it slips": ["g0", "g2", "g4"]}
    for name in ("table.md", "table.tex", "report.html"):
        assert all(word in (tmp_path / name).read_text("utf-8") for word in ("n/a", "it slips"))


def test_methods_that_share_no_shift_are_compared_on_nominal_and_marked():
    nominal = condition("nominal", [1, 2])
    whole, host = result(nominal, condition("x", [0, 0])), result(nominal, condition("x"))
    (found,) = mjxshift.compare({"whole": whole, "host": host}).improvements
    assert (found["axis"], found["skipped"]) == ("nominal", ["x"])


def test_scores_and_returns_are_not_averaged_together():
    mixed = result(condition("a", [1, 3], anchors=(0, 4)), condition("b", [5, 7]))
    assert mjxshift.compare({"m": mixed}).axes["toy"]["all shifts"]["m"].mean == 4


@pytest.mark.parametrize(("engine", "returns"), [("analytic", [1, 2]), ("mujoco", [1.1, 2])])
def test_a_run_given_twice_counts_once(engine, returns):
    first = result(condition("nominal", [1, 2]))
    with pytest.warns(UserWarning, match="counts once"):
        twice = mjxshift.compare(
            {"m": [first, result(condition("nominal", returns), engine=engine)]}
        )
    assert not twice.axes["toy"]["nominal"]["m"].over_runs


def test_two_policies_with_equal_episodes_are_two_runs():
    runs = [result(condition("nominal", [500, 500]), policy=name) for name in "ab"]
    assert mjxshift.compare({"m": runs}).axes["toy"]["nominal"]["m"].over_runs
