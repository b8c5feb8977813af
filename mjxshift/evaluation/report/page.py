"""Turns sections of tables and pictures into the page and the figure files."""

import base64
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from mjxshift.evaluation.report import FIGURES, REPORT
from mjxshift.evaluation.report.figures import Chart
from mjxshift.files import write_atomically
from mjxshift.terminal import printable


@dataclasses.dataclass(frozen=True)
class Section:
    """It is left out if it has nothing but its title and its note.

    The first `text_columns` of the table hold text, and the others numbers.
    """

    title: str
    note: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    text_columns: int = 1
    pictures: Sequence[Chart] = ()
    items: Sequence[str] = ()
    code: str = ""


def write_page(folder: Path, title: str, lead: Sequence[str], sections: Sequence[Section]) -> None:
    shown = [s for s in sections if s.rows or s.pictures or s.items or s.code]
    files = {}
    for number, picture in enumerate((p for s in shown for p in s.pictures), 1):
        stem = re.sub(r"[^A-Za-z0-9]+", "-", picture.title).strip("-").lower()[:50]
        files[f"{number:02}-{stem}.pdf"] = picture.pdf
        files[f"{number:02}-{stem}.svg"] = picture.svg
    for stale in _listed_figures(folder):
        (folder / FIGURES / stale).unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(folder / FIGURES / name, content)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        finalize=printable,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.get_template("report.html.jinja")
    page = template.render(title=title, lead=lead, sections=shown, files=files)
    write_atomically(folder / REPORT, page)


def _listed_figures(folder: Path) -> list[str]:
    """Returns the figure files of the report that is being replaced; a user's own files stay."""
    page = (folder / REPORT).read_bytes() if (folder / REPORT).is_file() else b""
    listed = re.findall(rb'<meta name="figure" content="([a-z0-9-]+\.(?:pdf|svg))">', page)
    return [name.decode() for name in listed]
