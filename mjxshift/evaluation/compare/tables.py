"""A comparison as tables for a paper, as JSON, and as a report."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mjxshift.evaluation.compare.statistics import Comparison, Estimate
from mjxshift.evaluation.report import REPORT
from mjxshift.evaluation.results.files import csv_text
from mjxshift.evaluation.results.text import number, with_interval
from mjxshift.files import write_atomically

FORMAT_VERSION = 1
FILES = ("comparison.json", "table.csv", "table.md", "table.tex", REPORT)

Table = tuple[list[str], list[list[str]]]

INTERVALS = (
    "Each ± is half of a 95% interval: over a method's training runs or, with one run, over its "
    "episodes."
)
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
    "\n": " ",
}


def estimate_cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    bounds = estimate.interval
    spread = f" ± {number((bounds[1] - bounds[0]) / 2, like=estimate.mean)}" if bounds else ""
    return number(estimate.mean) + spread


def axis_table(comparison: Comparison) -> Table:
    rows = [
        [
            f"{task} ({comparison.unit(task)})",
            axis,
            *(estimate_cell(cells.get(m)) for m in comparison.runs),
        ]
        for task, axes in comparison.axes.items()
        for axis, cells in axes.items()
    ]
    return ["task", "axis", *comparison.runs], rows


def improvement_table(comparison: Comparison) -> Table:
    rows = []
    for found in comparison.improvements:
        bounds = found.get("intervals", {}).get("probability")
        chance = f"{found['probability']:.0%}" + (
            f" ({bounds[0]:.0%} to {bounds[1]:.0%})" if bounds else ""
        )
        names = [found[key] for key in ("task", "method", "baseline", "over")]
        rows.append([*names, with_interval(found, "difference"), chance])
    return ["task", "method", "baseline", "over", "difference", "probability of improvement"], rows


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", " ".join(c.split())) for c in cells)
        return f"| {' | '.join(escaped)} |\n"

    columns, rows = table
    rule = "|---|---|" + "--:|" * (len(columns) - 2) + "\n"
    return line(columns) + rule + "".join(map(line, rows))


def latex(table: Table) -> str:
    """For a document that uses `booktabs`."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    columns, rows = table
    lines = [rf"\begin{{tabular}}{{ll{'r' * (len(columns) - 2)}}}", r"\toprule", line(columns)]
    for previous, row in zip([[""], *rows], rows, strict=False):
        lines += [line(["", *row[1:]])] if previous[0] == row[0] else [r"\midrule", line(row)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for task, axes in comparison.axes.items():
        for axis, cells in axes.items():
            for method, estimate in cells.items():
                low, high = estimate.interval or (None, None)
                names = {
                    "task": task,
                    "axis": axis,
                    "method": method,
                    "unit": comparison.unit(task),
                }
                std = None if math.isnan(estimate.std) else estimate.std
                over = {
                    "over": "runs" if estimate.over_runs else "episodes",
                    "n": len(estimate.samples),
                }
                yield names | {"mean": estimate.mean, "std": std, "low": low, "high": high} | over


def write_comparison(comparison: Comparison, folder: Path, command: str) -> None:
    from mjxshift.evaluation.compare.report import write_comparison_report

    table, records = axis_table(comparison), list(_records(comparison))
    matrices = {
        task: {
            "conditions": [one.condition.name for one in reference.ran],
            "methods": {m: comparison.matrix(m, task).tolist() for m in comparison.runs},
        }
        for task, reference in comparison.references.items()
    }
    content = {"format": "mjxshift comparison", "version": FORMAT_VERSION, "command": command}
    content |= {"table": records, "improvements": comparison.improvements, "matrices": matrices}
    write_atomically(folder / "comparison.json", json.dumps(content, indent=1, ensure_ascii=False))
    write_atomically(
        folder / "table.csv", csv_text([list(records[0]), *(list(r.values()) for r in records)])
    )
    write_atomically(folder / "table.md", f"{markdown(table)}\n{INTERVALS}\n")
    write_atomically(folder / "table.tex", f"% {INTERVALS.replace('±', 'spread')}\n{latex(table)}")
    write_comparison_report(comparison, folder, command)
