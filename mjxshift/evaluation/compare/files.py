"""The files of a comparison."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.tables import (
    INTERVALS,
    axis_table,
    footnotes,
    latex,
    markdown,
    notes,
    warnings_of,
)
from mjxshift.evaluation.report import REPORT
from mjxshift.evaluation.results.files import csv_text, without_nan
from mjxshift.files import write_atomically

FORMAT_VERSION = 1
FILES = ("comparison.json", "table.csv", "table.md", "table.tex", REPORT)


def write_comparison(comparison: Comparison, folder: Path, command: str) -> None:
    from mjxshift.evaluation.compare.report import write_comparison_report

    table, records = axis_table(comparison), list(_records(comparison))
    matrices = {
        task: {
            "conditions": runs.shared,
            "methods": {m: comparison.matrix(m, task).tolist() for m in comparison.runs},
            "diverged": {
                m: np.transpose([runs.diverged(m, name).sum(1) for name in runs.shared]).tolist()
                for m in comparison.runs
            },
        }
        for task, runs in comparison.tasks.items()
    }
    content = {
        "format": "mjxshift comparison",
        "version": FORMAT_VERSION,
        "command": command,
        "table": records,
        "improvements": comparison.improvements,
        "overall_improvements": comparison.overall_improvements,
        "matrices": matrices,
        "notes": notes(comparison),
        "warnings": warnings_of(comparison),
    }
    text = json.dumps(without_nan(content), indent=1, ensure_ascii=False)
    write_atomically(folder / "comparison.json", text)
    rows = [list(record.values()) for record in without_nan(records)]
    write_atomically(folder / "table.csv", csv_text([list(records[0]), *rows]))
    remarks = [INTERVALS, *footnotes(comparison)]
    write_atomically(folder / "table.md", markdown(table, remarks))
    write_atomically(folder / "table.tex", latex(table, remarks))
    write_comparison_report(comparison, folder, command)


def _records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for task, axes in comparison.bases.items():
        for axis, cells in axes.items():
            for method, basis in cells.items():
                record = {"task": task, "axis": axis, "method": method}
                figures = dict.fromkeys(("mean", "std", "low", "high", "over", "n"))
                if estimate := comparison.axes[task][axis].get(method):
                    low, high = estimate.interval or (None, None)
                    over = "runs" if estimate.over_runs else "episodes"
                    figures |= {
                        "mean": estimate.mean,
                        "std": estimate.std,
                        "low": low,
                        "high": high,
                    }
                    figures |= {"over": over, "n": len(estimate.samples)}
                marks = {"diverged": basis.diverged, "note": basis.words}
                yield record | {"unit": comparison.unit(task)} | figures | marks
