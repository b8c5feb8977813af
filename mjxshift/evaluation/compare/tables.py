"""A comparison as tables, for the terminal, the report and a paper."""

import re
from collections.abc import Sequence

from mjxshift.evaluation.compare.statistics import Comparison, Estimate
from mjxshift.evaluation.results.text import number, with_interval

Table = tuple[list[str], list[list[str]]]

INTERVALS = (
    "Each ± is half of a 95% interval: over a method's training runs or, with one run, over its "
    "episodes."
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
    "\n": " ",
}


def estimate_cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    bounds = estimate.interval
    spread = f" ± {number((bounds[1] - bounds[0]) / 2, like=estimate.mean)}" if bounds else ""
    return number(estimate.mean) + spread


def axis_table(comparison: Comparison) -> Table:
    rows = []
    for task, axes in comparison.axes.items():
        for axis, estimates in axes.items():
            cells = [estimate_cell(estimates.get(method)) for method in comparison.runs]
            rows.append([f"{task} ({comparison.unit(task)})", axis, *cells])
    return ["task", "axis", *comparison.runs], rows


def improvement_table(comparison: Comparison) -> Table:
    rows = []
    for found in comparison.improvements:
        bounds = found.get("intervals", {}).get("probability")
        chance = f"{found['probability']:.0%}"
        if bounds:
            chance += f" ({bounds[0]:.0%} to {bounds[1]:.0%})"
        names = [found[key] for key in ("task", "method", "baseline", "over")]
        rows.append([*names, with_interval(found, "difference"), chance])
    return ["task", "method", "baseline", "over", "difference", "probability of improvement"], rows


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"([\\|<>*_`\[\]&])", r"\\\1", " ".join(c.split())) for c in cells)
        return f"| {' | '.join(escaped)} |\n"

    columns, rows = table
    rule = "|---|---|" + "--:|" * (len(columns) - 2) + "\n"
    return line(columns) + rule + "".join(map(line, rows))


def latex(table: Table) -> str:
    """For a document that uses `booktabs`."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    columns, rows = table
    lines = [rf"\begin{{tabular}}{{ll{'r' * (len(columns) - 2)}}}", r"\toprule", line(columns)]
    for previous, row in zip([[""], *rows], rows, strict=False):
        lines += [line(["", *row[1:]])] if previous[0] == row[0] else [r"\midrule", line(row)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
