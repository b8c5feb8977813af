"""What the report of a comparison shows."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mjxshift.evaluation.compare import pictures
from mjxshift.evaluation.compare.paper_tables import caption
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.tables import (
    IMPROVEMENTS,
    improvement_table,
    notes,
    summary_cell,
    warnings_of,
)
from mjxshift.evaluation.report import contents
from mjxshift.evaluation.report.page import Section, write_page
from mjxshift.evaluation.report.table import PaperTable
from mjxshift.evaluation.results.counting import basis_of
from mjxshift.evaluation.results.result import Result, policy_words

_NAMED_IN_THE_TITLE = 3
_MAX_OPEN_ROWS = 20


def write_comparison_report(
    comparison: Comparison, tables: Sequence[PaperTable], folder: Path, command: str
) -> None:
    """`tables` has the main one first, and that of the axes last."""
    tasks = {task: _ranked(comparison, task) for task in comparison.tasks}
    runs = [
        (m, run) for m, by_task in comparison.runs.items() for rs in by_task.values() for run in rs
    ]
    main, *others, axes = (Section(table.title, table.caption, table=table) for table in tables)
    sections = [
        dataclasses.replace(main, items=notes(comparison)),
        *others,
        *pictures.along_axes(comparison),
        *pictures.over_training(comparison),
        axes,
        _weakest(comparison, tasks),
        Section(
            "Is one better?",
            "The probability is that one run of the method beats one of the baseline in a "
            "condition or, with one run on each side, that one episode beats its pair. "
            f"{IMPROVEMENTS}",
            *improvement_table(comparison),
            text_columns=5,
        ),
        pictures.distributions(comparison, tasks),
        contents.warning_section(warnings_of(comparison)),
        Section(
            "Runs, and their diverged episodes",
            columns=["method", "task", "policy", "digest", "engine", "diverged"],
            rows=[_run_row(method, result) for method, result in runs],
            text_columns=5,
        ),
        Section(
            "Reproducing this comparison",
            rows=[
                fact
                for result in comparison.references.values()
                for fact in contents.run_facts(result.run)
                if not fact[0].startswith(("Policy", "Engine"))
            ],
            text_columns=2,
            code=command,
        ),
    ]
    sections[:-1] = [
        dataclasses.replace(one, is_folded=len(one.rows) > _MAX_OPEN_ROWS) for one in sections[:-1]
    ]
    methods, places = (
        ", ".join(names) if len(names) <= _NAMED_IN_THE_TITLE else f"{len(names)} {kind}"
        for names, kind in ((list(comparison.runs), "methods"), (list(tasks), "tasks"))
    )
    write_page(folder, f"{methods} on {places}", [], sections)


def _run_row(method: str, result: Result) -> list[str]:
    run, diverged = result.run, basis_of(result.counted.values()).diverged
    named = policy_words(run.policy, run.observation)
    policy = ", with ".join(filter(None, [named, ", ".join(run.policy_transforms)]))
    return [method, run.task, policy, run.policy_digest, run.engine, str(diverged)]


def _ranked(comparison: Comparison, task: str) -> list[str]:
    """Returns the conditions by the method that does worst in each, among those with a figure."""
    runs = comparison.tasks[task]
    sound = [m for m in runs.runs if any(runs.basis(m, [n]).is_sound for n in runs.conditions)]

    def rank(name: str) -> tuple[float, bool]:
        ran = [method for method in sound if runs.basis(method, [name]).episodes]
        means = np.array([comparison.condition(method, task, name).mean for method in ran])
        lowest = np.nan_to_num(means, nan=-np.inf).min(initial=np.inf)
        return lowest, runs.conditions[name].condition.is_nominal

    return sorted(runs.conditions, key=rank)


def _weakest(comparison: Comparison, orders: dict[str, list[str]]) -> Section:
    def cell(method: str, task: str, name: str) -> str:
        summary, basis = pictures.measured(comparison, task, method, name)
        return summary_cell(summary, comparison.statistic, basis.words)

    rows = [
        [task, name, *(cell(method, task, name) for method in comparison.runs)]
        for task, order in orders.items()
        for name in order[: contents.WEAKEST]
    ]
    columns = ["task", "condition", *comparison.runs]
    return Section("Weakest conditions", caption(comparison), columns, rows, text_columns=2)
