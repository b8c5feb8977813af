"""A comparison's tables of plain text, and its notes."""

import itertools

from mjxshift.evaluation.compare.paper_tables import cell_of
from mjxshift.evaluation.compare.scores import Score, digits_for
from mjxshift.evaluation.compare.spreads import Summary
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.results.counting import Basis, basis_of
from mjxshift.evaluation.results.result import some_names
from mjxshift.evaluation.results.text import (
    ABSENT,
    flag_sentences,
    marked,
    no_effect_sentences,
    skip_sentences,
    with_interval,
)

Table = tuple[list[str], list[list[str]]]

IMPROVEMENTS = (
    "Intervals are 95%. One over episodes is about two policies, and not about the methods that "
    "trained them."
)


def summary_cell(summary: Summary, statistic: str, mark: str) -> str:
    """With four significant digits."""
    cell = cell_of(Score(*summary, digits_for(summary)), statistic)
    return marked(cell.plain, mark)


def axis_table(comparison: Comparison) -> Table:
    rows = []
    for task, axes in comparison.scores.items():
        for axis in comparison.axes[task]:
            cells = [
                summary_cell(Summary(score.value, score.bounds), comparison.statistic, score.mark)
                for score in axes[axis].values()
            ]
            rows.append([f"{task} ({comparison.unit(task)})", axis, *cells])
    return ["task", "axis", *comparison.runs], rows


def improvement_table(comparison: Comparison) -> Table:
    rows = []
    for found in comparison.improvements + comparison.overall_improvements:
        bounds = found.get("intervals", {}).get("probability")
        chance = f"{found['probability']:.0%}" if "probability" in found else ABSENT
        if bounds:
            chance += f" ({bounds[0]:.0%} to {bounds[1]:.0%})"
        names = [found[key] for key in ("task", "axis", "method", "baseline", "over")]
        rows.append([*names, with_interval(found, "difference"), marked(chance, found["note"])])
    columns = ["task", "axis", "method", "baseline", "over", "difference"]
    return [*columns, "probability of improvement"], rows


def notes(comparison: Comparison) -> list[str]:
    """Says what the marks in the tables mean."""
    sentences = [*comparison.remarks, *comparison.repeats]
    for task, runs in comparison.tasks.items():
        where = f"{task}: " if len(comparison.tasks) > 1 else ""
        conditions = {m: [c for r in runs.runs[m] for c in r.counted.values()] for m in runs.runs}
        bases = {method: basis_of(its) for method, its in conditions.items()}
        whole = Basis.of(bases.values())
        sentences += [where + text for text in flag_sentences(whole, runs.lowest, "comparison")]
        for method, its in conditions.items():
            own = no_effect_sentences(its) + skip_sentences(its)
            if whole.is_sound and not bases[method].is_sound:
                own.insert(0, "Every episode diverged, so it ranks last.")
            sentences += [f"{where}{method}: {text}" for text in own]
        sentences += [where + text for text in runs.groups.notes]
    return sentences + [text for one in comparison.trainings.values() for text in one.faults]


def warnings_of(comparison: Comparison) -> dict[str, list[str]]:
    """Returns each warning of any run, with the conditions that it is about."""
    found: dict[str, dict[str, None]] = {}
    for task, runs in comparison.tasks.items():
        where = f" on {task}" if len(comparison.tasks) > 1 else ""
        for run in itertools.chain(*runs.runs.values()):
            for text, names in run.warnings.items():
                found.setdefault(text, {}).update(dict.fromkeys(name + where for name in names))
    return {text: list(names) for text, names in found.items()}


def footnotes(comparison: Comparison) -> list[str]:
    warnings = warnings_of(comparison).items()
    return notes(comparison) + [f"Warning: {some_names(names)}: {text}" for text, names in warnings]
