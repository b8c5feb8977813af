"""Turns sections of tables and pictures into the page and the figure files."""

import base64
import dataclasses
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from mjxshift.evaluation.report import FIGURES, REPORT
from mjxshift.evaluation.report.figures import Chart
from mjxshift.evaluation.report.table import PaperTable
from mjxshift.files import write_atomically
from mjxshift.terminal import printable

_LONGEST_NAME = 120


@dataclasses.dataclass(frozen=True)
class Section:
    """It is left out if it has nothing but its title and its note.

    The first `text_columns` of the table hold text, and the others numbers. `table` is one for
    a paper. A section that `is_folded` opens on a click.
    """

    title: str
    note: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    text_columns: int = 1
    pictures: Sequence[Chart] = ()
    items: Sequence[str] = ()
    code: str = ""
    table: PaperTable | None = None
    is_folded: bool = False


def write_page(folder: Path, title: str, lead: Sequence[str], sections: Sequence[Section]) -> None:
    shown = [s for s in sections if s.rows or s.pictures or s.items or s.code or s.table]
    files: dict[str, bytes] = {}
    for picture in (picture for section in shown for picture in section.pictures):
        words = re.sub(r"[^A-Za-z0-9]+", "-", picture.name).strip("-").lower()[:_LONGEST_NAME]
        stems = itertools.chain([words], (f"{words}-{number}" for number in itertools.count(2)))
        stem = next(stem for stem in stems if f"{stem}.pdf" not in files)
        files |= {f"{stem}.pdf": picture.pdf, f"{stem}.svg": picture.svg}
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
