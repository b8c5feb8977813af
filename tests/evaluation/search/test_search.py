"""`search` on a task whose mean return is 100 a / b."""

import json

import numpy as np
import pytest
from scipy import stats

import mjxshift
from tests.toys import Slope, grid_of, idle, scale

RANGE = {"range": [0.3, 3], "steps": 2}


def test_it_finds_the_known_thresholds_and_the_known_worst_corner(tmp_path):
    grid = grid_of(a=[scale("a", RANGE)], b=[scale("b", RANGE)])
    grid["grid"].append({"name": "box", "shifts": [scale("a", RANGE), scale("b", RANGE)]})
    found = mjxshift.search(Slope, idle, grid, 200, threshold=60, out=tmp_path)
    # The noise of these seeds moves the crossing from a = 0.6, and Student's t bounds it.
    luck = mjxshift.evaluate(Slope, idle, grid_of(), 200)["nominal"].returns - 100
    crossing = (60 - luck.mean()) / 100
    bounds = (60 - np.array(stats.ttest_1samp(luck, 0).confidence_interval())) / 100
    for name, power in (("a down", 1), ("b up", -1)):
        point = found.breaking_points[name]
        assert point.severity == pytest.approx(crossing**power, rel=1e-4)
        np.testing.assert_allclose(point.interval, np.sort(bounds**power), rtol=0.01)
    assert (
        found.breaking_points["a up"].severity is found.breaking_points["b down"].severity is None
    )
    worst = found.worst_cases["box"]
    assert worst.point == {"a": 0.3, "b": 3}
    assert worst.interval[0] < 10 < worst.interval[1]
    assert worst.seed >= found.seed + 200

    assert json.loads((tmp_path / "search.json").read_bytes())["threshold"] == 60
    again = mjxshift.evaluate(Slope, idle, tmp_path / "worst_cases.yaml")
    assert again["box_worst"].returns.mean() == pytest.approx(worst.return_mean)


def test_an_axis_of_written_out_conditions_is_searched_against_half_the_nominal_score():
    grid = {"grid": [{"name": str(f), "axis": "a", "shifts": [scale("a", f)]} for f in (0.2, 0.8)]}
    found = mjxshift.search(Slope, idle, grid, 2, noise=0)
    assert found.breaking_points["a"].severity == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": grid_of()}, "nothing to search"),
        ({"retain": 50}, "between 0 and 1"),
        ({"retain": 0.5, "threshold": 3}, "not both"),
        ({"threshold": np.nan}, "finite"),
    ],
)
def test_a_search_that_means_nothing_is_refused(arguments, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.search(Slope, idle, **{"grid": grid_of(a=[scale("a", RANGE)])} | arguments)
