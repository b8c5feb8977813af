"""The figures of a comparison's report."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from mjxshift.evaluation.compare import learning_curves
from mjxshift.evaluation.compare.paper_tables import caption
from mjxshift.evaluation.compare.ranges import range_of, trained_range
from mjxshift.evaluation.compare.spreads import Summary, spread_words, summarise
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.compare.task_runs import NOMINAL
from mjxshift.evaluation.compare.trainings import TrainingRecord
from mjxshift.evaluation.report import contents, figures, lines
from mjxshift.evaluation.report.figures import Chart
from mjxshift.evaluation.report.page import Section
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.results.counting import Basis
from mjxshift.evaluation.results.text import unit_words


def measured(comparison: Comparison, task: str, method: str, name: str) -> tuple[Summary, Basis]:
    """Returns the chosen statistic in one condition."""
    runs = comparison.tasks[task]
    basis = runs.basis(method, [name])
    if not basis.is_sound:
        return Summary(), basis
    sample = runs.sample(method, {name: 1.0}, comparison.over)
    return summarise(comparison.statistic, [sample]), basis


def along_axes(comparison: Comparison) -> list[Section]:
    def measure(task: str, method: str, name: str) -> tuple[float, Sequence[float] | None, Basis]:
        summary, basis = measured(comparison, task, method, name)
        return summary.value, summary.bounds, basis

    curves, maps = [], []
    for task, runs in comparison.tasks.items():
        measures = {method: functools.partial(measure, task, method) for method in runs.runs}
        ran, unit = list(runs.conditions.values()), comparison.unit(task)
        trained = functools.partial(training_ranges, comparison, task)
        curves += contents.curves(task, ran, measures, unit, trained)
        maps += contents.heat_maps(task, ran, measures, unit)
    note = f"{caption(comparison)} A dotted line is a nominal level; a gap has no figure."
    return [
        Section("Along each axis", note, pictures=curves),
        Section(contents.SWEEPS, pictures=maps),
    ]


def training_ranges(
    comparison: Comparison, task: str, members: Sequence[ConditionResult]
) -> dict[str, tuple[float, float]]:
    """Returns the ranges that methods trained on, if the severities are one parameter's numbers."""
    edits = [
        range_of(m.condition.shifts[0]) if len(m.condition.shifts) == 1 else None for m in members
    ]
    pairs = zip(edits, members, strict=True)
    if not all(edit and edit.low == edit.high == m.severity for edit, m in pairs):
        return {}
    methods: dict[tuple[float, float], list[str]] = {}
    for method, runs in comparison.tasks[task].runs.items():
        records = [comparison.trainings.get(run) for run in runs]
        shifts = [m.condition.shifts[0] for m in members]
        first, *rest = [record and trained_range(record, s) for record in records for s in shifts]
        if first and all(other == first for other in rest):
            methods.setdefault((first.low, first.high), []).append(method)
    widest_first = sorted(methods, key=lambda ends: ends[0] - ends[1])
    return {f"training range of {', '.join(methods[ends])}": ends for ends in widest_first}


def over_training(comparison: Comparison) -> list[Section]:
    spread = spread_words(comparison.statistic, "runs")
    spread = f"Lines and bands: {spread}, at the steps that all of a method's runs reached."
    own = "with exploration, and each method under its own training shifts"
    own += "; an offline method's are those of its trials" * any(_offline(comparison))
    sections = []
    for title, note, draw in (
        ("Learning curves", f"Returns in training: {own}.", _learning),
        ("Held-out evaluations", "The evaluations that the runs made as they trained.", _held_out),
    ):
        drawn = [part for task in comparison.tasks for part in draw(comparison, task)]
        charts = [part for part in drawn if isinstance(part, Chart)]
        charts.sort(key=lambda chart: chart.name.endswith("shifts"))
        remarks = list(dict.fromkeys(part for part in drawn if isinstance(part, str)))
        sections.append(Section(title, f"{note} {spread}", pictures=charts, items=remarks))
    return sections


def _learning(comparison: Comparison, task: str) -> Iterator[Chart | str]:
    def line_of(record: TrainingRecord) -> learning_curves.Line | None:
        return learning_curves.training_line(record.progress)

    return _over_steps(comparison, task, "learning curves", "return in training", line_of)


def _held_out(comparison: Comparison, task: str) -> Iterator[Chart | str]:
    runs = (run for results in comparison.tasks[task].runs.values() for run in results)
    records = list(filter(None, map(comparison.trainings.get, runs)))
    unit = "score" if learning_curves.have_scores(records) else "return"

    def line_of(nominal: bool, record: TrainingRecord) -> learning_curves.Line | None:
        column = "score" if unit == "score" else "mean_return"
        return learning_curves.held_out_line(record.evaluations, nominal, column)

    nominal, shifted = functools.partial(line_of, True), functools.partial(line_of, False)
    yield from _over_steps(comparison, task, "held-out nominal", unit_words(unit), nominal)
    if learning_curves.have_one_grid(records):
        label = f"mean {unit_words(unit)}"
        yield from _over_steps(comparison, task, "held-out shifts", label, shifted)
    else:
        yield f"{task}: the runs held out different shifts, so those have no curve."


def _over_steps(
    comparison: Comparison,
    task: str,
    name: str,
    unit: str,
    line_of: Callable[[TrainingRecord], learning_curves.Line | None],
) -> Iterator[Chart | str]:
    """Yields the figure, if any run has a line, and a remark if some run has none."""
    bands, lacking = learning_curves.bands_of(comparison, task, line_of)
    if any(bands.values()):
        steps = " or ".join("gradient" if one else "environment" for one in _offline(comparison))
        title = f"{task}: {name}"
        yield lines.learning_curves(title, bands, f"{steps} steps", unit).filed(task, name)
        if lacking:
            yield f"{task}: in the curves, {', '.join(lacking)}."


def _offline(comparison: Comparison) -> list[bool]:
    """Which of the two kinds of run there are."""
    return sorted({record.is_offline for record in comparison.trainings.values() if record})


def distributions(comparison: Comparison, orders: Mapping[str, Sequence[str]]) -> Section:
    """Shows each task's two weakest conditions, and nominal."""
    charts = []
    for task, runs in comparison.tasks.items():
        for name in dict.fromkeys([*orders[task][:2], *runs.rows.get(NOMINAL, ())]):
            bases = {method: runs.basis(method, [name]) for method in comparison.runs}
            returns = {
                method: np.stack([run[name].returns for run in results], 1)[
                    ~runs.diverged(method, name).T
                ]
                for method, results in runs.runs.items()
                if bases[method].is_sound
            }
            if returns:
                marks = [bases[method].words for method in returns]
                chart = figures.distributions(f"{task}: {name}", returns, marks)
                charts.append(chart.filed(task, "returns", name))
    return Section("Return distributions", "A dot is a sound episode of any run.", pictures=charts)
