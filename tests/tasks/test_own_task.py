"""The commands of docs/your-own-task.md, and the slips that a task's author can make."""

import dataclasses
import json
import re
import sys
from pathlib import Path

import pytest

import mjxshift
from mjxshift.cli import main
from mjxshift.tasks.registry import EXTRAS, entries
from tests.manual import ROOT, run_commands


@pytest.mark.slow
def test_the_guides_commands_train_and_evaluate_on_the_fused_engine(tmp_path, monkeypatch, capsys):
    (tmp_path / "grid.yaml").write_text("grid: [{name: nominal}]")
    shorter = {"train": ["--steps", "1.5e5"], "evaluate": ["--grid", "grid.yaml"]}
    run_commands(ROOT / "docs/your-own-task.md", tmp_path, monkeypatch, **shorter)
    del sys.modules["crawler"]

    shown = capsys.readouterr()
    assert "servo_gain" in shown.out and "Warning" not in shown.err
    result = mjxshift.load_result("results")
    assert result.engine == "fused"
    # The return is 40 times the metres walked; a crawler that stands still earns about 0.
    assert result["nominal"].returns.mean() > 20
    assert len(json.loads(Path("run/config.json").read_text())["shifts"]) == 2


class WithoutDecorator(mjxshift.Task):
    frame_skip: int = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithoutAnnotation(mjxshift.Task):
    frame_skip = 5


@pytest.mark.parametrize("task", [WithoutDecorator, WithoutAnnotation])
def test_a_default_that_dataclasses_would_ignore_is_refused(task):
    with pytest.raises(mjxshift.UsageError, match=r"frame_skip.* has no effect"):
        mjxshift.load(task)


@pytest.mark.parametrize("edit", [None, lambda spec: None])
def test_a_model_takes_its_includes_and_meshes_from_assets(tmp_path, edit):
    corners = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    robot = """<mujoco><asset><mesh name="hull" file="meshes/Hull.obj"/></asset>
        <worldbody><body><geom type="mesh" mesh="hull"/></body></worldbody></mujoco>"""
    files = {"robot.xml": robot, "Hull.obj": corners, "scene.xml": "<mujoco/>"}
    (folder := tmp_path / "robot" / "parts").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    (scene := tmp_path / "scene.xml").write_text('<mujoco><include file="robot.xml"/></mujoco>')
    contents = {"robot.xml": robot.encode(), "Hull.obj": corners.encode()}
    for assets in (contents, folder.parent):
        assert mjxshift.load_mjcf(scene, edit, assets).body_mass[1] == pytest.approx(1000 / 6)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "robot.xml").write_text(robot.replace("<geom", '<geom mass="9"'))
    scene.write_text('<mujoco><include file="sub/robot.xml"/></mujoco>')
    assert mjxshift.load_mjcf(scene, edit, folder.parent).body_mass[1] == 9
    (folder.parent / "hull.obj").write_text("another")
    with pytest.raises(mjxshift.UsageError, match="several files named"):
        mjxshift.load_mjcf(scene, edit, folder.parent)


def test_a_missing_or_faulty_model_file_is_named(tmp_path):
    with pytest.raises(mjxshift.UsageError, match=r"no file .*robot\.xml"):
        mjxshift.load_mjcf(tmp_path / "robot.xml")
    (tmp_path / "robot.xml").write_text("<mujoco><worldbody><gem/></worldbody></mujoco>")
    with pytest.raises(mjxshift.UsageError, match=r"(?s)robot\.xml.*gem"):
        mjxshift.load_mjcf(tmp_path / "robot.xml")


@pytest.mark.parametrize(
    "task_id",
    [
        "dmc:cheetah-run",
        "dmc:dog-run",
        "dmc:manipulation-reach_site_features",
        "dm_control/walker-walk-v0",
        "PointMaze_Open-v3",
    ],
)
def test_a_missing_extra_is_an_error_with_the_install_command(task_id, monkeypatch, capsys):
    extra = entries()[task_id].extra
    monkeypatch.setitem(sys.modules, EXTRAS[extra], None)
    command = f'pip install ".[{extra}]"'
    for build in (mjxshift.load, mjxshift.make):
        with pytest.raises(mjxshift.UsageError, match=re.escape(command)):
            build(task_id)
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", task_id])
    assert command in capsys.readouterr().err
