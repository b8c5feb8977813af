"""A table as a paper sets it, and its text in Markdown and LaTeX."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mjxshift.terminal import printable

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{EN DASH}": "--",
}
# A table that is wider than the line shrinks to it, in a document that has loaded `graphicx`.
_FITTED = (
    r"\ifnum\ifdim\wd0>\linewidth\ifdefined\resizebox1\else0\fi\else0\fi=1 "
    r"\resizebox{\linewidth}{!}{\copy0}\else\usebox0\fi"
)


class Cell(NamedTuple):
    """`mark` says what a figure rests on."""

    text: str = ""
    spread: str = ""
    mark: str = ""
    is_best: bool = False

    @property
    def plain(self) -> str:
        return f"{self.text} {self.spread}".rstrip()

    @property
    def has_bounds(self) -> bool:
        """Two bounds are too wide to stand beside the figure, so they go below it."""
        return self.spread.startswith("(")


class Panel(NamedTuple):
    """Rows under one heading. `groups` has, for each column, the title above it, or is empty."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    heading: str = ""
    groups: Sequence[str] = ()

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(group, len(list(its))) for group, its in itertools.groupby(self.groups)]


@dataclasses.dataclass(frozen=True)
class PaperTable:
    """Its panels are equally wide. The first `text_columns` hold text, and the others numbers."""

    title: str
    caption: str
    panels: Sequence[Panel]
    text_columns: int = 1
    notes: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.panels[0].columns)

    @functools.cached_property
    def _spread_widths(self) -> list[int]:
        rows = (row for panel in self.panels for row in panel.rows)
        return [max(len(cell.spread) for cell in column) for column in zip(*rows, strict=True)]

    def padding(self, cell: Cell, column: int) -> int:
        """How many digits' width after a ± lines its figure up with the others in the column."""
        is_beside = cell.spread and not cell.has_bounds
        return self._spread_widths[column] - len(cell.spread) if is_beside else 0

    def headed(self) -> Iterator[tuple[Panel, bool]]:
        """Yields each panel, and whether it needs column titles of its own."""
        titles = None
        for panel in self.panels:
            yield panel, titles != (titles := (panel.groups, panel.columns))


def markdown(tables: Sequence[PaperTable], below: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", _one_line(text))

    def cell(one: Cell) -> str:
        figure = f"**{escaped(one.text)}**" if one.is_best else escaped(one.text)
        rest = (escaped(text) for text in (one.spread, one.mark and f"[{one.mark}]") if text)
        return " ".join([figure, *rest])

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    blocks = []
    for table in tables:
        blocks += [f"## {escaped(table.title)}", escaped(table.caption)]
        rule = "|" + "---|" * table.text_columns + "--:|" * (table.width - table.text_columns)
        for panel in table.panels:
            titles = itertools.zip_longest(panel.groups, panel.columns, fillvalue="")
            lines = [line([escaped(" ".join(title)) for title in titles]), rule]
            lines += [line([cell(one) for one in row]) for row in panel.rows]
            blocks += [f"### {escaped(panel.heading)}"] * bool(panel.heading) + ["\n".join(lines)]
        blocks += map(escaped, table.notes)
    return "\n\n".join([*blocks, *map(escaped, below)]) + "\n"


def latex(table: PaperTable, comments: Sequence[str]) -> str:
    """For `\\input` inside a float, in a document that uses `booktabs`."""
    marks = (cell.mark for panel in table.panels for row in panel.rows for cell in row)
    signs = {mark: _sign(n) for n, mark in enumerate(filter(None, dict.fromkeys(marks)))}

    def small(text: str, padding: int = 0) -> str:
        room = rf"\phantom{{{'0' * padding}}}" * (padding > 0)
        return rf"{{\tiny {_tex(text.replace('± ', '±')).replace('-', '$-$')}{room}}}"

    def cell(one: Cell, column: int) -> str:
        text = re.sub(r"^-(?=[\d.]+$)", r"$-$", _tex(one.text))
        text = rf"\textbf{{{text}}}" if one.is_best else text
        if one.spread and not one.has_bounds:
            text += rf"\,{small(one.spread, table.padding(one, column))}"
        return text + (rf"\rlap{{{signs[one.mark]}}}" if one.mark else "")

    def row_lines(row: Sequence[Cell]) -> list[str]:
        figures = " & ".join(cell(one, column) for column, one in enumerate(row))
        below = [small(one.spread) if one.has_bounds else "" for one in row]
        return (
            [rf"{figures} \\[-3pt]", " & ".join(below) + r" \\"]
            if any(below)
            else [rf"{figures} \\"]
        )

    usage = "Needs booktabs. With graphicx, it shrinks to the width of the line."
    lines = [f"% {_one_line(text)}" for text in (usage, *comments)]
    lines += [r"\begin{minipage}{\linewidth}\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
    kinds = "l" * table.text_columns + "r" * (table.width - table.text_columns)
    lines += [rf"\sbox0{{\begin{{tabular}}{{@{{}}{kinds}}}", r"\toprule"]
    for position, (panel, is_headed) in enumerate(table.headed()):
        if is_headed:
            lines += [r"\midrule"] * (position > 0) + _tex_groups(panel)
            lines += [" & ".join(map(_tex, panel.columns)) + r" \\"]
        lines += [r"\midrule"]
        if panel.heading:
            heading = rf"\textit{{{_tex(panel.heading)}}}"
            lines += [rf"\multicolumn{{{table.width}}}{{@{{}}l}}{{{heading}}} \\"]
        lines += [line for row in panel.rows for line in row_lines(row)]
    lines += [r"\bottomrule", r"\end{tabular}}%", _FITTED, r"\par\smallskip\raggedright\scriptsize"]
    lines += map(_tex, [table.caption, *table.notes])
    lines += [rf"{sign}\,{_tex(mark)}." for mark, sign in signs.items()]
    return "\n".join([*lines, r"\end{minipage}", ""])


def _tex_groups(panel: Panel) -> list[str]:
    cells, rules, done = [], [], 0
    for group, span in panel.spans:
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_tex(group)}}}")
        rules += [rf"\cmidrule(l){{{done + 1}-{done + span}}}"] * bool(group)
        done += span
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []


def _sign(position: int) -> str:
    """Letters, since a raised number would read as a power."""
    return rf"\textsuperscript{{{chr(ord('a') + position % 26) * (1 + position // 26)}}}"


def _tex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
