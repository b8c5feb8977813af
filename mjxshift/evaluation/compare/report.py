"""What the report of a comparison shows."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.tables import (
    IMPROVEMENTS,
    INTERVALS,
    axis_table,
    estimate_cell,
    improvement_table,
    notes,
    warnings_of,
)
from mjxshift.evaluation.compare.task_runs import NOMINAL
from mjxshift.evaluation.report import contents, figures
from mjxshift.evaluation.report.page import Section, write_page
from mjxshift.evaluation.results.counting import Basis, basis_of
from mjxshift.evaluation.results.result import Result, policy_words


def write_comparison_report(comparison: Comparison, folder: Path, command: str) -> None:
    tasks = {task: _ranked(comparison, task) for task in comparison.tasks}
    runs = [
        (m, run) for m, by_task in comparison.runs.items() for rs in by_task.values() for run in rs
    ]
    sections = [
        *(_weakest(comparison, task, order) for task, order in tasks.items()),
        Section("Methods by task and axis", INTERVALS, *axis_table(comparison), text_columns=2),
        Section(
            "Is one better?",
            "The probability is that one run of the method beats one of the baseline in a "
            "condition or, with one run on each side, that one episode beats its pair. "
            f"{IMPROVEMENTS}",
            *improvement_table(comparison),
            text_columns=5,
        ),
        *(section for task in tasks for section in _pictures(comparison, task, tasks[task])),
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
    title = f"{', '.join(comparison.runs)} on {', '.join(tasks)}"
    write_page(folder, title, notes(comparison), sections)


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


def _weakest(comparison: Comparison, task: str, order: Sequence[str]) -> Section:
    def cell(method: str, name: str) -> str:
        basis = comparison.tasks[task].basis(method, [name])
        return estimate_cell(comparison.condition(method, task, name), basis)

    rows = [[name, *(cell(m, name) for m in comparison.runs)] for name in order[: contents.WEAKEST]]
    note = f"The mean {comparison.unit(task)}. {INTERVALS}"
    return Section(f"Weakest conditions, {task}", note, ["condition", *comparison.runs], rows)


def _pictures(comparison: Comparison, task: str, order: Sequence[str]) -> Iterator[Section]:
    runs, unit = comparison.tasks[task], comparison.unit(task)

    def measure(method: str, name: str) -> tuple[float, Sequence[float] | None, Basis]:
        estimate = comparison.condition(method, task, name)
        return estimate.mean, estimate.interval, runs.basis(method, [name])

    measures = {method: functools.partial(measure, method) for method in comparison.runs}
    spreads = []
    for name in dict.fromkeys([*order[:2], *runs.rows.get(NOMINAL, ())]):
        bases = {method: runs.basis(method, [name]) for method in comparison.runs}
        returns = {
            method: np.stack([run[name].returns for run in results], 1)[
                ~runs.diverged(method, name).T
            ]
            for method, results in runs.runs.items()
            if bases[method].is_sound
        }
        if returns:
            spreads.append(figures.distributions(name, returns, [bases[m].words for m in returns]))
    conditions = list(runs.conditions.values())
    for section in (
        contents.curve_section(conditions, measures, unit),
        contents.heat_map_section(conditions, measures, unit),
        Section("Return distributions", "A dot is a sound episode of any run.", pictures=spreads),
    ):
        yield dataclasses.replace(section, title=f"{section.title}, {task}")
