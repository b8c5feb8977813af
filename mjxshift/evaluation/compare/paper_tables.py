"""The tables of a comparison that are laid out for a paper."""

import math
from collections.abc import Sequence

from mjxshift.evaluation.compare.scores import Score
from mjxshift.evaluation.compare.splits import TEST, TRAIN
from mjxshift.evaluation.compare.spreads import spread_words
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.task_runs import NOMINAL, SHARED, SHIFTED
from mjxshift.evaluation.report.table import Cell, Panel, PaperTable
from mjxshift.evaluation.results.text import ABSENT, unit_words

_FIGURES_IN_A_LINE = 8
_FEW_RUNS = 10
_TITLES = {TRAIN: "Train", TEST: "Test"}


def paper_tables(comparison: Comparison) -> dict[str, PaperTable]:
    """Returns them by the stem of their file, the main one first."""
    tasks = comparison.tasks.values()
    tables = {"table": stacked(comparison, "Scores")}
    if len(tasks) > 1:
        tables["table"] = _side_by_side(comparison, "Scores", [NOMINAL, SHIFTED, SHARED])
        if any(runs.groups.quartiles for runs in tasks):
            tables["table-quartiles"] = stacked(comparison, "Scores by quartile")
    if any(row in runs.rows for runs in tasks for row in runs.groups.splits):
        title, note = "Train and test splits", _split_note(comparison)
        tables["table-splits"] = _side_by_side(comparison, title, [TRAIN, TEST], [note])
    return tables | {"table-axes": _by_axis(comparison)}


def caption(comparison: Comparison) -> str:
    """Names the unit and the one kind of spread that all cells have."""
    units = {comparison.unit(task) for task in comparison.tasks}
    unit = " or ".join(unit_words(unit) for unit in sorted(units, reverse=True)).capitalize()
    text = f"{unit}: {spread_words(comparison.statistic, comparison.over)}."
    counts = [len(runs) for by_task in comparison.runs.values() for runs in by_task.values()]
    if comparison.over == "runs" and min(counts) == 1:
        text += " A method with one run has no spread."
    if comparison.statistic == "iqm":
        text += " The IQM pools the conditions."
        if comparison.over == "runs" and min(counts) < _FEW_RUNS:
            text += f" With fewer than {_FEW_RUNS} runs, such an interval is too narrow."
    return text


def cell_of(score: Score, statistic: str) -> Cell:
    def text(value: float) -> str:
        # Adding zero takes the sign from a figure that rounds to nothing.
        form = ".4g" if abs(value) >= 1e9 else f".{score.digits}f"
        return format(round(value, score.digits) + 0.0, form)

    if math.isnan(score.value):
        return Cell(ABSENT, mark=score.mark)
    spread = ""
    if score.bounds:
        low, high = score.bounds
        spread = (
            f"({text(low)}, {text(high)})" if statistic == "iqm" else f"± {text((high - low) / 2)}"
        )
    return Cell(text(score.value), spread, score.mark, score.is_best)


def stacked(comparison: Comparison, title: str, wanted: Sequence[str] = ()) -> PaperTable:
    """A panel for each task. Its columns are by default nominal, the quartiles and all shifts."""
    quartiles = {row: None for runs in comparison.tasks.values() for row in runs.groups.quartiles}
    rows = _present(comparison, wanted or [NOMINAL, *quartiles, SHIFTED, SHARED])
    facts = _facts(comparison)
    panels = [
        Panel(
            [*facts, *map(_title, rows)],
            [
                _fact_cells(comparison, method, task) + _cells(comparison, method, task, rows)
                for method in comparison.runs
            ],
            _task_title(comparison, task),
        )
        for task, its in comparison.scores.items()
        if any(row in its for row in rows)
    ]
    return _table(comparison, title, panels)


def _side_by_side(
    comparison: Comparison, title: str, wanted: Sequence[str], notes: Sequence[str] = ()
) -> PaperTable:
    """A row for each method, and a group of columns for each task. Many tasks take more panels."""
    rows, facts = _present(comparison, wanted), _facts(comparison)
    tasks = [task for task, its in comparison.scores.items() if any(row in its for row in rows)]
    count = math.ceil(len(tasks) / max(1, _FIGURES_IN_A_LINE // len(rows)))
    width, panels = math.ceil(len(tasks) / count), []
    for first in range(0, len(tasks), width):
        band = tasks[first : first + width]
        blank = [""] * (width - len(band)) * len(rows)
        lines = [
            _fact_cells(comparison, method)
            + [cell for task in band for cell in _cells(comparison, method, task, rows)]
            + [Cell()] * len(blank)
            for method in comparison.runs
        ]
        columns = [*facts, *[_title(row) for row in rows] * len(band), *blank]
        groups = [""] * len(facts) + [_task_title(comparison, t) for t in band for _ in rows]
        panels.append(Panel(columns, lines, groups=groups + blank))
    return _table(comparison, title, panels, notes)


def _by_axis(comparison: Comparison) -> PaperTable:
    panels = []
    for task, scores in comparison.scores.items():
        rows = [
            [Cell(row), *(cell_of(score, comparison.statistic) for score in scores[row].values())]
            for row in comparison.axes[task]
        ]
        counts = [Cell("n"), *(Cell(comparison.budget(m, task).runs) for m in comparison.runs)]
        heading = _task_title(comparison, task)
        panels.append(Panel(["Axis", *comparison.runs], [*rows, counts], heading))
    return PaperTable("Scores by axis", _full_caption(comparison), panels)


def _table(
    comparison: Comparison, title: str, panels: Sequence[Panel], notes: Sequence[str] = ()
) -> PaperTable:
    notes = [*notes, *_training_notes(comparison)]
    return PaperTable(title, _full_caption(comparison), panels, len(_facts(comparison)) - 1, notes)


def _full_caption(comparison: Comparison) -> str:
    bold = " The best is in bold." if len(comparison.runs) > 1 else ""
    return f"{caption(comparison)} n is the number of runs.{bold}"


def _present(comparison: Comparison, rows: Sequence[str]) -> list[str]:
    return [row for row in rows if any(row in its for its in comparison.scores.values())]


def _title(row: str) -> str:
    return _TITLES.get(row, row[0].upper() + row[1:])


def _task_title(comparison: Comparison, task: str) -> str:
    is_mixed = len({comparison.unit(one) for one in comparison.tasks}) > 1
    name = task if task in comparison.tasks else task.capitalize()
    return f"{name} ({comparison.unit(task)})" if is_mixed else name


def _facts(comparison: Comparison) -> list[str]:
    return ["Method", *(["Training shifts", "Steps"] if comparison.trainings else []), "n"]


def _fact_cells(comparison: Comparison, method: str, task: str = "") -> list[Cell]:
    budget = comparison.budget(method, task)
    known = [budget.shifts, budget.steps] if comparison.trainings else []
    return [Cell(text) for text in (method, *known, budget.runs)]


def _cells(comparison: Comparison, method: str, task: str, rows: Sequence[str]) -> list[Cell]:
    scores = comparison.scores[task]
    return [
        cell_of(scores[row][method], comparison.statistic) if row in scores else Cell()
        for row in rows
    ]


def _training_notes(comparison: Comparison) -> list[str]:
    """Spells out what the column of training shifts abbreviates."""
    methods: dict[str, list[str]] = {}
    for method in comparison.runs:
        budgets = {task: comparison.budget(method, task) for task in comparison.tasks}
        is_alike = len({budget.details for budget in budgets.values()}) == 1
        for task, budget in budgets.items():
            if budget.details != budget.shifts or not is_alike:
                names = methods.setdefault(budget.details, [])
                names.append(method if is_alike else f"{method} on {task}")
    notes = [
        f"Training shifts of {', '.join(dict.fromkeys(names))}: {details}."
        for details, names in methods.items()
    ]
    budgets_of_all = [comparison.budget(method) for method in comparison.runs]
    if any("/" in budget.runs + budget.steps for budget in budgets_of_all):
        notes.append("Counts with slashes are those of each task in turn.")
    if any("+" in budget.steps for budget in budgets_of_all):
        notes.append("A plus stands for the steps before a warm start.")
    return notes


def _split_note(comparison: Comparison) -> str:
    def counts(row: str) -> str:
        sizes = [str(len(runs.rows.get(row, ()))) for runs in comparison.tasks.values()]
        return sizes[0] if len(set(sizes)) == 1 else "/".join(sizes)

    return (
        f"All methods are scored on the same conditions: {counts(TRAIN)} in train and "
        f"{counts(TEST)} in test. Unless the grid labels it, a condition is in train if it lies "
        "inside the range that the methods with training shifts share, and in test if outside all."
    )
