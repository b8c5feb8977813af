"""A name never steers the terminal."""

import json
import re

import pytest

from mjxshift.cli import main
from mjxshift.progress_bar import progress_bar
from mjxshift.terminal import printable
from tests.toys import grid_of, scale

NAME, SHOWN = "a\x1b]0;b\x07\x9b\rc", r"a\x1b]0;b\x07\x9b\rc"
TOY = ["tests.toys:Slope", "--policy", "tests.toys:idle"]


def test_no_command_prints_a_control_character(tmp_path, capsys):
    grid, result = tmp_path / "grid.json", tmp_path / "result"
    grid.write_text(json.dumps(grid_of(**{NAME: [scale("a", [0.2, 1])]})))
    for status, arguments in (
        (0, ["evaluate", *TOY, "--grid", grid, "--out", result]),
        (0, ["search", *TOY, "--grid", grid, "--out", tmp_path / NAME]),
        (0, ["compare", *[f"{NAME}={result}"] * 2, f"b={result}", "--out", tmp_path / NAME]),
        (2, ["compare", tmp_path / NAME]),
    ):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        printed = "".join(capsys.readouterr())
        assert ended.value.code == status and SHOWN in printed
        assert not re.search(r"[\x00-\t\x0b-\x1f\x7f-\x9f]", printed)
    for name in ("table.md", "table.tex", "report.html"):
        assert "\x1b" not in (tmp_path / NAME / name).read_text("utf-8")


def test_a_progress_bar_spells_its_title_out():
    bar = progress_bar("")
    bar.add_task(NAME)
    assert bar.columns[0].render(bar.tasks[0]).plain == SHOWN


def test_ordinary_names_stay_as_they_are():
    name = "重力 é\u00a0C:\\runs [1]"
    assert printable(name) == name
