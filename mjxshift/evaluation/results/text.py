"""Numbers as the terminal and the report show them."""

import math
from collections.abc import Sequence

from mjxshift.evaluation.results.metrics import FLAGS, Metrics
from mjxshift.evaluation.results.result import Result, some_names

CONDITION_COLUMNS = (
    "return",
    "95% interval",
    "std",
    "score",
    "retained",
    "success",
    "cost",
    "length",
    "flags",
)


def number(value: float, like: float = 0.0) -> str:
    """Four significant digits of the larger of the two, or all those before the point."""
    size = max(abs(value), abs(like))
    if not 1e-4 <= size < 1e9:
        return f"{value:.4g}"
    return f"{value:.{max(0, 3 - math.floor(math.log10(size)))}f}"


def span(bounds: Sequence[float]) -> str:
    return f"{number(bounds[0], bounds[1])} to {number(bounds[1], bounds[0])}"


def with_interval(metrics: Metrics, name: str) -> str:
    bounds = metrics.get("intervals", {}).get(name)
    return number(metrics[name]) + (f" ({span(bounds)})" if bounds else "")


def condition_cells(metrics: Metrics) -> dict[str, str]:
    """Returns a condition's row, by those of `CONDITION_COLUMNS` that it has."""
    if "skipped" in metrics:
        return {"flags": "skipped"}
    mean = metrics["return_mean"]
    cells = {"return": number(mean), "std": number(metrics["return_std"], mean)}
    if "intervals" in metrics and "return_mean" in metrics["intervals"]:
        cells["95% interval"] = span(metrics["intervals"]["return_mean"])
    for column, name, form in (
        ("score", "score", ".1f"),
        ("retained", "retention", ".0%"),
        ("success", "success_rate", ".0%"),
        ("cost", "cost_mean", ".3g"),
        ("length", "episode_length_mean", ".0f"),
    ):
        if name in metrics:
            cells[column] = format(metrics[name], form)
    flags = [f"{metrics[n]} {n}" for n in FLAGS if metrics[n]]
    return cells | ({"flags": ", ".join(flags)} if flags else {})


def condition_table(result: Result, names: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Returns the column titles, and a row for each of `names`."""
    cells = {name: condition_cells(result.metrics[name]) for name in names}
    columns = [c for c in CONDITION_COLUMNS if any(c in row for row in cells.values())]
    rows = [[name, *(row.get(column, "") for column in columns)] for name, row in cells.items()]
    return ["condition", *columns], rows


def summary_sentences(result: Result) -> list[str]:
    summary, sentences = result.summary, []
    unit, field = ("score", "score") if result.is_scored else ("return", "return_mean")
    if result.nominal is not None:
        nominal = result.metrics[result.nominal.condition.name]
        sentences.append(f"Nominal {unit}: {with_interval(nominal, field)}.")
    if f"shifted_{unit}" in summary:
        shifted = with_interval(summary, f"shifted_{unit}")
        sentences.append(f"Shifted {unit}, averaged over the axes: {shifted}.")
    if len(result.ran) > 1:
        worst = summary["worst_condition"]
        sentences.append(f"Weakest: {worst}, {unit} {with_interval(result.metrics[worst], field)}.")
    if summary.get("diverged"):
        sentences.append(
            f"Diverged episodes: {summary['diverged']:,}. Each counts with its return until then."
        )
    skipped: dict[str, list[str]] = {}
    for name, one in result.items():
        if one.skipped:
            skipped.setdefault(one.skipped, []).append(name)
    return sentences + [f"Skipped {some_names(names)}: {why}." for why, names in skipped.items()]
