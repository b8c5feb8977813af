"""What the report of a comparison shows."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.tables import (
    INTERVALS,
    axis_table,
    estimate_cell,
    improvement_table,
)
from mjxshift.evaluation.report import contents, figures
from mjxshift.evaluation.report.page import Section, write_page
from mjxshift.evaluation.results.result import Result


def write_comparison_report(comparison: Comparison, folder: Path, command: str) -> None:
    tasks = list(comparison.references)
    runs = [
        (m, run) for m, by_task in comparison.runs.items() for rs in by_task.values() for run in rs
    ]
    sections = [
        *(_weakest(comparison, task) for task in tasks),
        Section("Methods by task and axis", INTERVALS, *axis_table(comparison), text_columns=2),
        Section(
            "Is one better?",
            "Over all conditions. The probability is that one run of the method beats one of the "
            "baseline in a condition or, with single runs, that one episode beats its pair.",
            *improvement_table(comparison),
            text_columns=4,
        ),
        *(section for task in tasks for section in _pictures(comparison, task)),
        contents.warning_section({t: n for _, run in runs for t, n in run.warnings.items()}),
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
                if fact[0] not in ("Policy", "Engine")
            ],
            text_columns=2,
            code=command,
        ),
    ]
    write_page(folder, f"{', '.join(comparison.runs)} on {', '.join(tasks)}", [], sections)


def _run_row(method: str, result: Result) -> list[str]:
    run, diverged = result.run, sum(int(one.diverged.sum()) for one in result.ran)
    return [method, run.task, run.policy, run.policy_digest, run.engine, str(diverged)]


def _ranked(comparison: Comparison, task: str) -> list[str]:
    """Returns the conditions by the mean of the method that does worst in each."""
    lowest = np.min([comparison.matrix(method, task).mean(0) for method in comparison.runs], 0)
    return [comparison.references[task].ran[i].condition.name for i in np.argsort(lowest)]


def _weakest(comparison: Comparison, task: str) -> Section:
    rows = [
        [name, *(estimate_cell(comparison.condition(m, task, name)) for m in comparison.runs)]
        for name in _ranked(comparison, task)[: contents.WEAKEST]
    ]
    note = f"The mean {comparison.unit(task)}. {INTERVALS}"
    return Section(f"Weakest conditions, {task}", note, ["condition", *comparison.runs], rows)


def _pictures(comparison: Comparison, task: str) -> Iterator[Section]:
    def measure(method: str, name: str) -> tuple[float, Sequence[float] | None]:
        estimate = comparison.condition(method, task, name)
        return estimate.mean, estimate.interval

    reference, unit = comparison.references[task], comparison.unit(task)
    measures = {method: functools.partial(measure, method) for method in comparison.runs}
    nominal = [reference.nominal.condition.name] if reference.nominal else []
    spreads = []
    for name in dict.fromkeys([*_ranked(comparison, task)[:2], *nominal]):
        returns = {
            method: np.stack([run[name].returns for run in runs[task]], 1).ravel()
            for method, runs in comparison.runs.items()
        }
        spreads.append(figures.distributions(name, returns))
    for section in (
        contents.curve_section(reference, measures, unit),
        contents.heat_map_section(reference, measures, unit),
        Section("Return distributions", "A dot is an episode of any run.", pictures=spreads),
    ):
        yield dataclasses.replace(section, title=f"{section.title}, {task}")
