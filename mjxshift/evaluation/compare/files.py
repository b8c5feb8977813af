"""The files of a comparison."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.tables import INTERVALS, axis_table, latex, markdown
from mjxshift.evaluation.report import REPORT
from mjxshift.evaluation.results.files import csv_text
from mjxshift.files import write_atomically

FORMAT_VERSION = 1
FILES = ("comparison.json", "table.csv", "table.md", "table.tex", REPORT)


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
    rows = [list(record.values()) for record in records]
    write_atomically(folder / "table.csv", csv_text([list(records[0]), *rows]))
    write_atomically(folder / "table.md", f"{markdown(table)}\n{INTERVALS}\n")
    write_atomically(folder / "table.tex", f"% {INTERVALS.replace('±', 'spread')}\n{latex(table)}")
    write_comparison_report(comparison, folder, command)


def _records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for task, axes in comparison.axes.items():
        for axis, cells in axes.items():
            for method, estimate in cells.items():
                low, high = estimate.interval or (None, None)
                yield {
                    "task": task,
                    "axis": axis,
                    "method": method,
                    "unit": comparison.unit(task),
                    "mean": estimate.mean,
                    "std": None if math.isnan(estimate.std) else estimate.std,
                    "low": low,
                    "high": high,
                    "over": "runs" if estimate.over_runs else "episodes",
                    "n": len(estimate.samples),
                }
