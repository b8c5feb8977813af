"""A comparison writes these files to its folder.

| File | Content |
|---|---|
| `table.tex` | The main table, of nominal and all shifts by task. A single task adds Q1 to Q4. |
| `table-quartiles.tex` | For several tasks, Q1 to Q4, from the conditions' `quartile` labels. |
| `table-splits.tex` | The train and test splits, if there are any. |
| `table-axes.tex` | Each axis, with a column for each method. |
| `table.md` | All of these tables in Markdown. |
| `table.csv` | An unrounded row for each task, method and axis, quartile or split. |
| `report.html`, `figures/` | The tables and figures on one page, and each figure as PDF and SVG. |

`comparison.json` (format version 1) has the rows of `table.csv`, the improvements, the matrices,
the conditions of each quartile and split, the notes and the warnings.

The tables give each method's training shifts, its steps and n, its number of runs. The first two
come from the `config.json` in a run's folder. That is the folder given, or that of the policy file
which a result names, if it still holds the same policy. Otherwise they are `unknown`. The best
figure is in bold, and so are those that read the same. The terminal gives them a star.

A `.tex` file brings the notes that name its statistic. With `graphicx` it shrinks to the line if it
is wider, as the main table of three tasks is in most layouts.

In `table.csv`, `value`, `value_low` and `value_high` are what the tables show, and `best` says what
is bold. `runs`, `steps` and `training_shifts` describe the method, with the fewest runs of a task
and the most steps of a run. `mean`, `std`, `low`, `high`, `over` and `n` give the mean and
Student's interval, whatever the statistic. An absent figure is empty, or `null` in JSON.

The figures have a curve for each method along each axis, with the training ranges shaded. The
learning curves come from the runs' `progress.csv`. Each run's returns are averaged over fiftieths
of its steps, and a method's line and band cover the steps that all its runs reached. Runs with an
`evaluations.csv` also give curves of their held-out evaluations: the nominal one, and the mean of
the shifted conditions if all runs held out the same. The report says which methods lack runs in a
curve.
"""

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
