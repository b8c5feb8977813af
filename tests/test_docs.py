"""The manual's code runs, and its links lead somewhere."""

import re
import tomllib

import pytest

import mjxshift
import primitives
import shifts
from tests.manual import BLOCK, PAGES, ROOT, run_examples


@pytest.mark.slow_except("README", "shifts")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    if page.stem in ("playground", "robots"):
        request.getfixturevalue("menagerie")
    run_examples(page, tmp_path, monkeypatch)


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


def test_the_site_lists_every_page():
    sections = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = [page for section in sections for pages in section.values() for page in pages]
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").rglob("*.md")]
    assert sorted(listed) == sorted(pages)


@pytest.mark.parametrize("package", [mjxshift, shifts, primitives], ids=lambda one: one.__name__)
def test_the_reference_has_every_exported_function_and_class(package):
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs/api").glob("*.md"))
    shown = re.findall(r"^::: (?:mjxshift|shifts|primitives)\.(\w+)$", text, re.MULTILINE)
    assert [n for n in package.__all__ if callable(getattr(package, n)) and n not in shown] == []
