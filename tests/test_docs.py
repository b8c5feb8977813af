"""The manual's code runs, and its links lead somewhere."""

import re

import pytest

from tests.manual import BLOCK, PAGES, run_examples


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
