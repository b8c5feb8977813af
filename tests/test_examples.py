"""The tutorial and the scripts in examples/ run as a user runs them, and show what they claim."""

import csv
import json
import re
import subprocess
import sys

import pytest

import mjxshift
from tests.manual import ROOT, run_commands

EXAMPLES = ROOT / "examples"
ROW = re.compile(r"^(\S.*?)((?: +-?[\d.]+%?)+)$", re.MULTILINE)


@pytest.fixture
def printed(request, tmp_path):
    """Runs the script that the test is named after, and returns its rows of numbers by label."""
    script = EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"
    before = set(EXAMPLES.iterdir())
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
    assert set(EXAMPLES.iterdir()) == before and not any(tmp_path.iterdir())
    return {
        label: [float(number.rstrip("%")) for number in numbers.split()]
        for label, numbers in ROW.findall(done.stdout)
    }


def test_every_script_has_a_test():
    assert [
        path.name for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()
    ] == []


def test_the_examples_readme_lists_every_file():
    readme = (EXAMPLES / "README.md").read_text("utf-8")
    files = [path.name for path in EXAMPLES.glob("[!.]*.*") if path.name != "README.md"]
    assert [name for name in files if f"`{name}`" not in readme] == []


@pytest.mark.slow
def test_own_network(printed):
    nominal, noisy, late = printed["trained"]
    assert nominal == noisy == 1000 and late < 200
    assert max(printed["untrained"]) < 100
    assert printed["from its file"] == pytest.approx(printed["trained"], abs=5)


@pytest.mark.slow
def test_own_robot(printed):
    assert printed["nominal"] == [0] and printed["delay_ms_40"] == [100]
    assert printed["push_2.0"][0] > 40
    assert "delay_ms_10" not in printed and "push_0.5" not in printed


def test_own_shift(printed):
    fresh, stale = (printed[f"slow[observation.every={steps}]"][0] for steps in (1, 16))
    assert [fresh] == printed["nominal"]
    assert stale < -600 and fresh > -250


@pytest.mark.slow
def test_own_learner(printed):
    # Only the goal pays, and it pays 100.
    assert min(printed["Curious"]) > 70 and max(printed["PPO"]) <= 0


@pytest.mark.slow
def test_primitive_under_shifts(printed):
    # A row holds the return and the collisions with exact motors, and then with inexact ones.
    brittle, sturdy = printed["exact motors"], printed["inexact motors"]
    assert brittle[0] > -0.1 and sturdy[0] > -0.3
    assert brittle[3] > 25 and sturdy[3] < 15


@pytest.mark.slow
def test_the_tutorial_finds_a_weakness_and_trains_it_away(tmp_path, monkeypatch, capsys):
    run_commands(ROOT / "docs/tutorial.md", tmp_path, monkeypatch, search=["--out", "found"])
    assert "Warning" not in capsys.readouterr().err

    bundled = mjxshift.load_result("results").metrics
    assert bundled["damping_1.15"]["retention"] > 0.9
    assert max(bundled[f"gear_{factor}"]["retention"] for factor in (0.85, 1.15)) < 0.3
    found = json.loads((tmp_path / "found/search.json").read_text("utf-8"))
    down, up = (point["severity"] for point in found["breaking_points"].values())
    assert (down, up) == pytest.approx((0.95, 1.02), abs=0.015)

    with (tmp_path / "comparison/table.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    plain, varied = (
        {row["axis"]: float(row["mean"]) for row in rows if row["method"] == method}
        for method in ("plain", "varied")
    )
    assert varied["train split"] == pytest.approx(varied["gear"])
    assert varied["train split"] > plain["train split"] + 15
    assert varied["test split"] > plain["test split"]
    assert varied["nominal"] > 0.8 * plain["nominal"]
    assert max(plain["action_delay"], varied["action_delay"]) < 0.7 * varied["nominal"]
