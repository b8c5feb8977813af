"""The files of a comparison."""

import json
from pathlib import Path

import numpy as np

from mjxshift.evaluation.compare.paper_tables import paper_tables
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.tables import footnotes, notes, warnings_of
from mjxshift.evaluation.report import REPORT
from mjxshift.evaluation.report.table import latex, markdown
from mjxshift.evaluation.results.files import csv_text, without_nan
from mjxshift.files import write_atomically

FORMAT_VERSION = 1
FILES = ("comparison.json", "table.csv", "table.md", "table.tex", REPORT)
MORE_TABLES = ("table-quartiles.tex", "table-splits.tex", "table-axes.tex")


def write_comparison(comparison: Comparison, folder: Path, command: str) -> None:
    from mjxshift.evaluation.compare.report import write_comparison_report

    tables, records = paper_tables(comparison), comparison.table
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
        "statistic": comparison.statistic,
        "table": records,
        "groups": {task: runs.grouped for task, runs in comparison.tasks.items()},
        "improvements": comparison.improvements,
        "overall_improvements": comparison.overall_improvements,
        "matrices": matrices,
        "notes": notes(comparison),
        "warnings": warnings_of(comparison),
    }
    text = json.dumps(without_nan(content), indent=1, ensure_ascii=False)
    write_atomically(folder / "comparison.json", text)
    rows = [list(record.values()) for record in records]
    write_atomically(folder / "table.csv", csv_text([list(records[0]), *rows]))
    remarks = footnotes(comparison)
    write_atomically(folder / "table.md", markdown(list(tables.values()), remarks))
    others = [name for name in MORE_TABLES if name.removesuffix(".tex") in tables]
    pointer = f"table.tex is the main table; see also {', '.join(others)}."
    for name in ("table.tex", *MORE_TABLES):
        if table := tables.get(name.removesuffix(".tex")):
            write_atomically(folder / name, latex(table, [pointer, *remarks]))
        else:
            (folder / name).unlink(missing_ok=True)  # It would be of an earlier comparison.
    write_comparison_report(comparison, list(tables.values()), folder, command)
