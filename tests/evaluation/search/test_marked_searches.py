"""Searches through parameters that blow the task up, or do nothing."""

import dataclasses
import json

import jax.numpy as jnp
import pytest

import mjxshift
from mjxshift.cli import main
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Slope, grid_of, idle, scale

TASK = f"{__name__}:Cliff"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cliff(Slope):
    """Past `b` of 2 it earns `beyond`. Nothing reads `spare`."""

    beyond: float = 1e20

    def constants(self):
        return super().constants() | {"spare": 1.0}

    def step(self, scene, action, physics):
        earned = 100 * scene.model["a"] + scene.data["luck"] + action[0] - scene.model["b"]
        return scene, mjxshift.Outcome(jnp.where(scene.model["b"] > 2, self.beyond, earned))


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr("mjxshift.evaluation.search.worst_cases.ROUNDS", 1)


@pytest.mark.slow_except("flagged")
@pytest.mark.parametrize("beyond", [1e20, 5e7, -5e7], ids=["flagged", "high", "low"])
def test_a_blow_up_is_a_marked_breaking_point_and_worst_case(beyond, tmp_path):
    b, a = scale("b", [1, 4]), scale("a", [0.9, 1])
    found = mjxshift.search(Cliff, idle, grid_of(b=[b], box=[a, b]), 4, out=tmp_path, beyond=beyond)
    point, case = found.breaking_points["b"], found.worst_cases["box"]
    assert point.severity == pytest.approx(2, abs=0.01) and "diverged" in point.note
    assert max(point.tried) <= 2 < min(point.diverged)
    assert case.point["b"] > 2 and case.diverged == 4
    stored = json.loads((tmp_path / "search.json").read_bytes())["worst_cases"]["box"]
    assert stored["return_mean"] is None and "all diverged" in stored["note"]


def test_a_parameter_without_effect_is_not_said_to_hold(capsys, tmp_path):
    varied = ["--vary", "spare=1:3", "--vary", "a=1:2", "--episodes", "2"]
    with pytest.raises(SystemExit):
        main(["search", TASK, "--policy", "tests.toys:idle", *varied, "--out", str(tmp_path)])
    out, err = capsys.readouterr()
    assert "1 to 3 n/a no effect" in " ".join(out.split()) and out.count("holds") == 1
    assert "[no effect of spare]" in out and "spare had no effect" in err
    assert len(json.loads((tmp_path / "search.json").read_bytes())["warnings"]) == 2


def test_a_policy_that_always_diverges_is_refused():
    with pytest.raises(mjxshift.UsageError, match="Every nominal episode diverged"):
        mjxshift.search(Cliff, lambda obs: obs[:1] / 0, grid_of(b=[scale("b", [1, 4])]), 2)
