"""The manual's code runs, and its links lead somewhere.

A page's `python` blocks run from top to bottom in one namespace, in an empty folder. A block whose
fence says `python skip` does not. One whose fence says `title="name"` is first saved as that file.
"""

import re
import sys
import types
from pathlib import Path

import pytest

from mjxshift.tasks.registry import entries
from shifts.parameters import PARAMETERS
from shifts.registry import MODES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def registries_restored():
    tables = [entries(), PARAMETERS, MODES, *MODES.values()]
    before = [dict(table) for table in tables]
    yield
    for table, content in zip(tables, before, strict=True):
        table.clear()
        table.update(content)


@pytest.mark.usefixtures("registries_restored")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    text, module = page.read_text("utf-8"), types.ModuleType("manual")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", module)
    for block in BLOCK.finditer(text):
        language, options, code = block.groups()
        if title := re.search(r'title="([^"]+)"', options):
            Path(title[1]).write_text(code, "utf-8")
        if language == "python" and "skip" not in options:
            # The blank lines make a traceback point into the page.
            lines = "\n" * text.count("\n", 0, block.start(3))
            try:
                exec(compile(lines + code, str(page), "exec"), vars(module))
            except Exception as error:
                if "needs the extra" in str(error) or getattr(error, "name", "") in OPTIONAL:
                    pytest.skip(str(error))
                raise


OPTIONAL = ("torch", "stable_baselines3", "Box2D", "dm_control", "metaworld", "gymnasium_robotics")


def test_links_lead_to_files():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\(([^)#:]+)[#)]", BLOCK.sub("", page.read_text("utf-8")))
        if not (page.parent / target).exists()
    ]
    assert not broken


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
