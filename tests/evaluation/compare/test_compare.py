"""`compare` on constant policies, each of which adds its action to the return."""

import csv
import json

import numpy as np
import pytest
from scipy import stats

import mjxshift
from mjxshift.core import cache
from mjxshift.policies.policy import ConstantPolicy
from tests.toys import Slope, grid_of, scale

TASK = "tests.toys:Slope"
GRID = grid_of(half=[scale("a", 0.5)])
BONUSES = {"weak": [0, 2, 7], "a_b & <c>": [6, 10, 12, 20]}


def constant(bonus):
    return ConstantPolicy(np.array([bonus], np.float32))


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for number, bonuses in enumerate(BONUSES.values()):
        for bonus in bonuses:
            path = folder / f"method{number}/{bonus:02}/policy.safetensors"
            mjxshift.save_policy(constant(bonus), path, task=TASK)
    methods = {name: f"{folder}/method{number}/*" for number, name in enumerate(BONUSES)}
    cache._slot.cache_clear()
    comparison = mjxshift.compare(methods, grid=GRID, episodes=30, out=folder / "out")
    return comparison, folder / "out", cache._slot.cache_info().currsize


def test_checkpoints_of_one_shape_share_the_two_programs(compared):
    assert compared[2] == 2


def test_intervals_are_over_training_runs(compared):
    comparison = compared[0]
    weak, strong = (np.array(bonuses) / 2 for bonuses in BONUSES.values())
    estimate = comparison.axes[TASK]["all shifts"]["weak"]
    expected = stats.ttest_1samp(weak - weak.mean(), 0).confidence_interval()
    np.testing.assert_allclose(np.subtract(estimate.interval, estimate.mean), expected, rtol=1e-4)
    (found,) = comparison.improvements
    assert found["probability"] == pytest.approx(11 / 12)
    welch = stats.ttest_ind(strong, weak, equal_var=False).confidence_interval()
    np.testing.assert_allclose(found["intervals"]["difference"], welch, rtol=1e-4)
    matrix = comparison.matrix("weak")
    np.testing.assert_allclose(matrix - matrix[0, 0], weak[:, None] / 100 + [0, -0.25], atol=1e-5)


def test_the_tables_keep_names_as_text(compared):
    out = compared[1]
    assert r"a\_b \& \textless{}c\textgreater{}" in (out / "table.tex").read_text("utf-8")
    assert r"a\_b \& \<c\>" in (out / "table.md").read_text("utf-8")
    assert "<c>" not in (out / "report.html").read_text("utf-8")
    rows = list(csv.DictReader((out / "table.csv").read_text("utf-8").splitlines()))
    assert {(row["method"], row["n"]) for row in rows} == {("weak", "3"), ("a_b & <c>", "4")}
    assert len(json.loads((out / "comparison.json").read_bytes())["table"]) == len(rows)


def test_single_runs_are_compared_episode_by_episode():
    """Unpaired, noise of 10 would hide a bonus of 1."""
    stored = mjxshift.evaluate(TASK, constant(0), GRID, 30)
    (found,) = mjxshift.compare({"old": stored, "new": constant(1)}).improvements
    np.testing.assert_allclose(found["intervals"]["difference"], 0.5, atol=1e-4)
    assert found["probability"] == 1 > found["intervals"]["probability"][0]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seed": 1}, "seeds differ"),
        ({"episodes": 31}, "numbers of episodes differ"),
        ({"grid": grid_of(half=[scale("a", 0.6)])}, "define half differently"),
        ({"grid": grid_of(third=[scale("a", 0.5)])}, "only one of them ran half, third"),
        ({"task_id": Slope}, "no result for"),
    ],
)
def test_results_that_are_not_comparable_are_refused_with_the_reason(other, message):
    usual = {"task_id": TASK, "policy": constant(0), "grid": GRID, "episodes": 30}
    methods = {"one": mjxshift.evaluate(**usual), "other": mjxshift.evaluate(**usual | other)}
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.compare(methods)


def test_numbers_are_compared_by_value_and_own_tasks_by_their_settings():
    def run(task, factors):
        return mjxshift.evaluate(task, constant(0), grid_of(more=[scale("a", factors)]), 2)

    clean, quoted = run(Slope(), [2.0, 3.0]), run(Slope(), ["2", "3"])
    assert [one.severity for one in quoted.values()] == [None, 2, 3]
    assert mjxshift.compare({"a": clean, "b": quoted}).improvements[0]["difference"] == 0
    with pytest.raises(mjxshift.UsageError, match="task arguments differ"):
        mjxshift.compare({"a": clean, "b": run(Slope(noise=1), [2, 3])})
