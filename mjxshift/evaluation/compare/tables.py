"""A comparison as tables, for the terminal, the report and a paper."""

import itertools
import re
from collections.abc import Sequence

from mjxshift.evaluation.compare.intervals import Estimate
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.evaluation.results.counting import Basis, basis_of
from mjxshift.evaluation.results.result import some_names
from mjxshift.evaluation.results.text import (
    ABSENT,
    flag_sentences,
    marked,
    no_effect_sentences,
    number,
    skip_sentences,
    with_interval,
)
from mjxshift.terminal import printable

Table = tuple[list[str], list[list[str]]]

INTERVALS = (
    "Each ± is half of a 95% interval: over a method's training runs, on the seeds played, or, "
    "with one run, over its episodes."
)
IMPROVEMENTS = (
    "Intervals are 95%. One over episodes is about two policies, and not about the methods that "
    "trained them."
)
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def estimate_cell(estimate: Estimate | None, basis: Basis) -> str:
    if estimate is None or not basis.is_sound:
        return marked(ABSENT, basis.words)
    bounds = estimate.interval
    spread = f" ± {number((bounds[1] - bounds[0]) / 2, like=estimate.mean)}" if bounds else ""
    return marked(number(estimate.mean) + spread, basis.words)


def axis_table(comparison: Comparison) -> Table:
    rows = []
    for task, axes in comparison.bases.items():
        for axis, bases in axes.items():
            estimates = comparison.axes[task][axis]
            cells = [estimate_cell(estimates.get(method), basis) for method, basis in bases.items()]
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
    sentences = list(comparison.repeats)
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
    return sentences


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


def markdown(table: Table, below: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", _one_line(text))

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |\n"

    columns, rows = table
    rule = "|---|---|" + "--:|" * (len(columns) - 2) + "\n"
    paragraphs = (f"\n{escaped(text)}\n" for text in below)
    return line(columns) + rule + "".join([*map(line, rows), *paragraphs])


def latex(table: Table, comments: Sequence[str]) -> str:
    """For a document that uses `booktabs`."""

    def line(cells: Sequence[str]) -> str:
        escaped = (_one_line(cell).translate(str.maketrans(_LATEX)) for cell in cells)
        return " & ".join(escaped) + r" \\"

    columns, rows = table
    lines = [f"% {_one_line(text).replace('±', 'spread')}" for text in comments]
    lines += [rf"\begin{{tabular}}{{ll{'r' * (len(columns) - 2)}}}", r"\toprule", line(columns)]
    for previous, row in zip([[""], *rows], rows, strict=False):
        lines += [line(["", *row[1:]])] if previous[0] == row[0] else [r"\midrule", line(row)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
