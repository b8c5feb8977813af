"""Runs the code of a page of the manual.

A page's `python` blocks run from top to bottom in one namespace, in an empty folder. A block whose
fence says `py`, or in a released manual `python skip`, does not. One whose fence says
`title="name"` is first saved as that file.
`run_commands` runs a page's `sh` blocks instead, and leaves out those whose fence says `bash`.
"""

import contextlib
import re
import shlex
import sys
import types
from pathlib import Path

import pytest

import shifts
from mjxshift.cli import main
from mjxshift.tasks.registry import entries
from shifts.registry import MODES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = ("torch", "stable_baselines3", "Box2D", "dm_control", "metaworld", "gymnasium_robotics")


def examples_of(page):
    """The language, the fence's options and the code of each block that runs or is saved."""
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [block for block in blocks if block[0] == "python" or "title=" in block[1]]


def run_examples(page, folder, monkeypatch):
    text, module = page.read_text("utf-8"), types.ModuleType("manual")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, "manual", module)
    with _registries_restored():
        for block in BLOCK.finditer(text):
            language, options, code = block.groups()
            _save_if_titled(options, code)
            if language != "python" or "skip" in options:
                continue
            # The blank lines make a traceback point into the page.
            lines = "\n" * text.count("\n", 0, block.start(3))
            try:
                exec(compile(lines + code, str(page), "exec"), vars(module))
            except Exception as error:
                if "needs the extra" in str(error) or getattr(error, "name", "") in OPTIONAL:
                    pytest.skip(str(error))
                raise


def run_commands(page, folder, monkeypatch, **further):
    """Runs the page's `mjxshift` commands. `further` holds more arguments, by command."""
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    for language, options, code in BLOCK.findall(page.read_text("utf-8")):
        _save_if_titled(options, code)
        for line in code.splitlines() if language == "sh" else []:
            _, command, *arguments = shlex.split(line)
            with pytest.raises(SystemExit, match=r"^0$"):
                main([command, *arguments, *further.get(command, [])])


def _save_if_titled(options, code):
    if title := re.search(r'title="([^"]+)"', options):
        Path(title[1]).write_text(code, "utf-8")


@contextlib.contextmanager
def _registries_restored():
    tables = [entries(), shifts.Context().parameters, MODES, *MODES.values()]
    before = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, content in zip(tables, before, strict=True):
            table.clear()
            table.update(content)
