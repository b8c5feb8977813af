"""Figures that rest on diverged, skipped or idle conditions, beside values worked out by hand."""

import dataclasses
import json

import numpy as np
import pytest

import mjxshift
from mjxshift.cli.tables import print_result
from mjxshift.evaluation.evaluate import write_folder
from mjxshift.evaluation.results.text import summary_sentences
from tests.evaluation.made_up import condition, result
from tests.toys import Countdown, grid_of, idle, scale, shift

NOMINAL = condition("nominal", [10, 20, 30, 40])


def test_a_diverged_episode_counts_as_the_worst_sound_one():
    own = {"success": [1, 1, 0, 1], "cost": [0.0, 0, 3, 1], "metric/reach": [1e9, 2, 4, 6]}
    bad = condition("bad", [5e7, 8, 12, 16], diverged=[1, 0, 0, 0], **own)
    found = result(NOMINAL, bad, condition("low", [4, 5, 6, 7]))
    expected = {"return_mean": 10, "return_min": 4, "difference": -15, "retention": 0.4}
    expected |= {"success_rate": 0.5, "cost_mean": 7 / 4, "constraint_violation": 0.75}
    expected |= {"metric/reach": 4, "diverged": 1}
    assert {name: found.metrics["bad"][name] for name in expected} == pytest.approx(expected)
    assert found.summary["shifted_return"] == (10 + 5.5) / 2
    assert (found.axes["bad"]["diverged"], found.axes["low"]["diverged"]) == (1, 0)
    assert found["bad"].returns[0] == 5e7


def test_every_output_marks_what_diverged_was_skipped_or_did_nothing(tmp_path, capsys):
    def level(severity, returns, **flags):
        return condition(
            f"gear{severity}", returns, {"axis": "gear", "severity": severity}, **flags
        )

    found = result(
        NOMINAL,
        level(2, [5, 6, 7, -9e7], diverged=[0, 0, 0, 1]),
        level(50, [5e7] * 4, diverged=[1] * 4),
        condition("dead", NOMINAL.returns),
        condition("attack"),
    )
    found.run = dataclasses.replace(found.run, policy_transforms=["StackFrames(4)"])
    write_folder(found, tmp_path)
    print_result(found)
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (capsys.readouterr().out, page):
        assert "[5 diverged, partial: 1 skipped, no effect in 1]" in text
        assert "Weakest: gear50, return n/a [all diverged]" in text
        assert "dead had no effect" in text
    assert "StackFrames(4)" in page
    stored = json.loads((tmp_path / "results.json").read_bytes())
    assert stored["summary"]["shifted_return"] == ((5.75 + 5) / 2 + 25) / 2
    assert (stored["summary"]["skipped"], stored["summary"]["no_effect"]) == (["attack"], ["dead"])
    lost = stored["conditions"]["gear50"]
    assert "return_mean" not in lost and lost["returns"] == [5e7] * 4
    assert mjxshift.load_result(tmp_path).metrics == found.metrics


def test_a_run_without_a_sound_episode_has_no_figures(tmp_path):
    found = result(*(condition(name, [0, 0], diverged=[1, 1]) for name in ("nominal", "x")))
    write_folder(found, tmp_path)
    assert not {"shifted_return", "worst_case_return", "no_effect"} & set(found.summary)
    assert "return_mean" not in found.axes["x"] | found.metrics["nominal"]


@pytest.mark.parametrize(
    ("returns", "more", "runaway"),
    [
        ([20, 3e8, -2e7, 30], {}, [1, 2]),
        ([np.inf, np.nan, 20, 30], {}, [0, 1]),
        ([400, 0, 0, 0], {"diverged": [0, 1, 1, 1]}, [0]),
        ([400, 20, 20, 30], {"unconverged": [1, 0, 0, 0]}, [0]),
        ([400, 20, 20, 30], {"unphysical": [1, 0, 0, 0]}, [0]),
        ([400, 20, 20, 30], {"unconverged": [0, 1, 0, 0]}, []),
        ([400, 300, 0, 0], {"diverged": [0, 0, 1, 1]}, []),
        ([1e7, 2e7, 3e7, 4e7], {"shifts": [shift("reward", "scale", factor=1e6)]}, []),
    ],
)
def test_a_blow_up_without_a_flag_is_told_from_a_good_return(returns, more, runaway):
    metrics = result(NOMINAL, condition("x", returns, **more)).metrics["x"]
    assert metrics.get("runaway", []) == runaway
    assert not runaway or metrics.get("return_mean", 0) <= 25


def test_large_returns_and_rare_successes_are_believed():
    for returns in ([1e8, 2e8, 3e8, 4e8], [0, 0, 0, 1e7], [-0.01, -0.01, -0.01, 100]):
        found = result(condition("nominal", returns), condition("x", returns[::-1]))
        assert found.summary["diverged"] == 0


def test_a_shift_that_changes_no_episode_is_marked():
    found = mjxshift.evaluate(
        Countdown, idle, grid_of(dead=[scale("poison", 0.5)], live=[scale("pay", 1.001)]), 4
    )
    assert found.summary["no_effect"] == found.axes["other"]["no_effect"] == ["dead"]
    assert found.metrics["dead"]["no_effect"] and "no_effect" not in found.metrics["live"]


def test_whole_returns_that_end_in_other_states_are_not_idle():
    ended = [dataclasses.replace(condition(n, [500] * 2), ending=n) for n in ("nominal", "x")]
    assert "no_effect" not in result(*ended).summary


@pytest.mark.parametrize("labelled", [True, False])
def test_each_axis_has_an_area_of_its_own(labelled):
    def level(param, severity, value):
        labels = {"severity": severity} | ({"axis": param} if labelled else {})
        return condition(f"{param}{severity}", [value] * 2, labels, [scale(param, severity)])

    found = result(level("g", 0.5, 10), level("g", 1.5, 30), level("d", 1, 100), level("d", 4, 0))
    areas = {axis: metrics.get("auc") for axis, metrics in found.axes.items()}
    assert areas == ({"g": 20, "d": 50} if labelled else {"other": None})
    assert found.summary["auc"] == 35


@pytest.mark.parametrize("returns", [[40, 30, 20, 10], [50, 60, 70, 80]])
def test_nominal_is_never_called_the_weakest(returns):
    found = result(NOMINAL, condition("x", returns))
    assert "No shifted condition has a lower return" in " ".join(summary_sentences(found))
    assert found.summary["worst_condition"] == ("x" if np.mean(returns) == 25 else "nominal")


def test_of_equal_conditions_none_is_called_the_weakest():
    level = [condition(name, [7, 7]) for name in "ab"]
    found = result(*level)
    assert (found.summary["worst_condition"], found.summary["worst_case_return"]) == ("a", 7)
    assert "Weakest" not in " ".join(summary_sentences(found))
    assert "Weakest: a" in " ".join(summary_sentences(result(*level, condition("c", [8, 8]))))


@pytest.mark.parametrize(
    ("nominal", "shifted", "retention"),
    [([-9, -11], [-20, -20], None), ([-9, 10], [20, 20], None), ([9, 11], [-5, -5], -0.5)],
)
def test_a_retention_needs_a_nominal_figure_above_zero(nominal, shifted, retention):
    found = result(condition("nominal", nominal), condition("x", shifted))
    assert found.metrics["x"].get("retention") == retention


def test_two_losses_predict_no_gain():
    both = condition("both", [-30] * 4, shifts=[scale("a", 2), scale("b", 2)])
    found = result(NOMINAL, condition("a", [-20] * 4), condition("b", [-20] * 4), both)
    assert "predicted" not in found.metrics["both"]


def test_a_full_score_under_a_shift_that_acts_is_not_idle(tmp_path):
    grid = grid_of(acts=[scale("gravity", 1.1)], idle=[scale("gravity", 1)])
    found = mjxshift.evaluate("CartPole-v1", None, grid, 3, out=tmp_path, max_episode_steps=20)
    assert (found["acts"].returns == found["nominal"].returns).all()
    assert found.summary["no_effect"] == mjxshift.load_result(tmp_path).summary["no_effect"]
    assert found.summary["no_effect"] == ["idle"]
