"""Grid files as people write them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import mjxshift
from mjxshift import UsageError
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.grids.read import read_grid
from mjxshift.grids.schema import grid_schema
from mjxshift.policies.fitting import as_policy
from tests.toys import Slope, grid_of, idle, scale, shift

CLEAN = """\
episodes: 3
grid:
- name: nominal
- name: faint
  axis: a
  severity: 0.001
  shifts:
  - target: dynamics
    mode: scale
    params: {param: a, factor: 0.001}
"""
AS_JSON = {
    "episodes": 3,
    "grid": [
        {"name": "nominal", "shifts": []},
        {"name": "faint", "axis": "a", "severity": 1e-3, "shifts": [scale("a", 1e-3)]},
    ],
}
ANCHORED = """\
common: &scaled {target: dynamics, mode: scale}
episodes: 3
grid:
- {name: nominal, shifts: }
- {name: faint, axis: a, severity: &f .001, shifts: [{<<: *scaled, params: {param: a, factor: *f}}]}
"""


def saved(folder, content):
    path = folder / "grid.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# Größe\n---\n" + CLEAN.replace("\n", "  # why\n\n"),
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", "'0.001'").replace("3", '"3"'),
        ANCHORED,
        json.dumps(AS_JSON, indent="\t"),
    ],
    ids=range(9),
)
def test_every_way_to_save_a_grid_gives_the_clean_result(content, tmp_path):
    result = mjxshift.evaluate(Slope, idle, saved(tmp_path, content), noise=0)
    np.testing.assert_allclose(result["faint"].returns, [0.1] * 3, rtol=1e-6)
    assert (result["faint"].severity, result["nominal"].returns[0]) == (0.001, 100)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("- name: x", "line 1: a grid is a mapping"),
        (CLEAN.replace("faint", "nominal"), "line 4.*already taken, at .*line 3"),
        (CLEAN + "episodes: 4\n", "line 11.*duplicate key"),
        (CLEAN.replace("episodes", "epsiodes"), "line 1.*'episodes'"),
        (CLEAN.replace("  shifts", "  shift"), "'shifts'"),
        (CLEAN.replace("  axis", "\taxis"), "line 5.*tab"),
        (CLEAN.replace(": ", ":\xa0", 1), "no-break space"),
        (CLEAN.replace("3", "2.5"), "line 1.*episodes"),
        (CLEAN.replace("factor: 0.001", "factor: 0,5"), r"line 4 \(faint\).*decimal comma"),
        (CLEAN.replace("factor: 0.001", "factor: .nan"), r"line 4 \(faint\)"),
        (CLEAN.replace("- name: nominal", "- axis: x"), "line 3.*needs a 'name'"),
        (CLEAN.replace("faint", "größe").encode("latin-1"), "UTF-8"),
        ("grid: !!python/object/apply:os.getcwd []", "line 1"),
        (BOMB + CLEAN, "aliases expanded"),
        (CLEAN.replace("3", "1000000000"), "limit"),
        (CLEAN.replace("0.001}", "{range: [1, 2], steps: 1000000000000}}"), "limit is 100,000"),
    ],
    ids=range(17),
)
def test_a_fault_is_named_with_its_place(content, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        mjxshift.evaluate(Slope, idle, saved(tmp_path, content))


def test_sweeps_are_lists_ranges_products_and_samples():
    logarithmic = {"range": [1, 100], "steps": 3, "log": True}
    grid = grid_of(both=[scale("a", [0.5, 2]), scale("b", logarithmic)])
    box = [scale("a", {"sample": [2, 3]}), shift("latency", "fixed", steps={"sample": [0, 2]})]
    grid["grid"].append({"name": "box", "shifts": box, "samples": 200})
    conditions = read_grid(grid).conditions
    assert [c.name for c in conditions[1:4]] == [f"both[a=0.5,b={b}]" for b in (1, 10, 100)]
    factors, delays = np.array([list(c.point.values()) for c in conditions[7:]]).T
    assert len(factors) == 200 and 2 < factors.min() < 2.05 and 2.95 < factors.max() < 3
    assert set(delays) == {0, 1, 2}
    assert read_grid(grid).conditions == conditions


def test_a_list_that_is_one_value_of_its_parameter_is_no_sweep():
    vector = shift("dynamics", "set", param="wind", value=[1, 0, 0])
    listed = scale("body_mass", 2, index=[1, 2])
    assert len(read_grid(grid_of(x=[vector, listed])).conditions) == 2


def test_the_published_schema_is_current_and_tells_good_grids_from_bad():
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((Path(__file__).parents[2] / "docs/grid.schema.json").read_bytes())
    assert schema == grid_schema(), "run: python -m mjxshift.grids.schema"
    valid = jsonschema.Draft7Validator(schema).is_valid
    assert valid(AS_JSON) and valid(grid_of(x=[scale("a", {"range": [1, 2], "steps": 3})]))
    assert not valid(grid_of(x=[shift("dynamics", "scale", param="a", factr=2)]))
    assert not valid(grid_of(x=[shift("dynamics", "delay")]))


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 3) | st.floats() | st.sampled_from(["a", "1", ""]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["values", "range", "sample", "steps", "log", 1]), inner)
    ),
    max_leaves=5,
)
PLACES = [
    *((key,) for key in ("episodes", "seed", "name", "grid")),
    *(("grid", 1, key) for key in ("name", "shifts", "axis", "severity", "samples", "env_kwargs")),
    *(("grid", 1, "shifts", 0, key) for key in ("target", "mode", "params", "schedule", "seed")),
    *(("grid", 1, "shifts", 0, "params", key) for key in ("param", "factor", "factor", "index")),
]


@pytest.mark.slow
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(PLACES), JUNK)
def test_any_value_anywhere_is_planned_or_refused_clearly(place, value):
    grid = part = json.loads(json.dumps(AS_JSON))
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    try:
        run = Run(VARIANTS, read_grid(grid), POLICY)
    except UsageError as error:
        assert len(str(error)) > 20
    else:
        assert run.size > 0


VARIANTS, POLICY = TaskVariants(Slope, {}, "auto"), as_policy(idle)
