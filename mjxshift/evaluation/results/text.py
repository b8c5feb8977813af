"""Numbers as the terminal and the report show them."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

from mjxshift.evaluation.results.aggregates import are_level, ranked
from mjxshift.evaluation.results.condition_result import nominal_of
from mjxshift.evaluation.results.counting import Basis, CountedCondition, basis_of, lowest_sound
from mjxshift.evaluation.results.metrics import Metrics, can_be_retained
from mjxshift.evaluation.results.result import Result, some_names

ABSENT = "n/a"
CONDITION_COLUMNS = (
    "return",
    "95% interval",
    "std",
    "score",
    "retained",
    "success",
    "terminated",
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


def unit_words(unit: str) -> str:
    return "normalised score" if unit == "score" else unit


def span(bounds: Sequence[float]) -> str:
    return f"{number(bounds[0], bounds[1])} to {number(bounds[1], bounds[0])}"


def with_interval(metrics: Metrics, name: str) -> str:
    if name not in metrics:
        return ABSENT
    bounds = metrics.get("intervals", {}).get(name)
    return number(metrics[name]) + (f" ({span(bounds)})" if bounds else "")


def marked(figure: str, words: str) -> str:
    return f"{figure} [{words}]" if words else figure


def without_empty_flags(
    columns: list[str], rows: list[list[str]]
) -> tuple[list[str], list[list[str]]]:
    """Drops the last column, that of the marks, if no row has any."""
    width = len(columns) if any(row[-1] for row in rows) else -1
    return columns[:width], [row[:width] for row in rows]


def condition_words(result: CountedCondition) -> str:
    """Returns the mark of a single condition."""
    words = dataclasses.replace(result.basis, no_effect=()).words
    return ", ".join(filter(None, [words, "no effect" if result.no_effect else ""]))


def condition_cells(result: CountedCondition, metrics: Metrics) -> dict[str, str]:
    """Returns a condition's row, by those of `CONDITION_COLUMNS` that it has."""
    words = condition_words(result)
    if not result.basis.is_sound:
        return {"return": ABSENT, "flags": words}
    mean = metrics["return_mean"]
    cells = {"return": number(mean), "std": number(metrics["return_std"], mean)}
    if "intervals" in metrics and "return_mean" in metrics["intervals"]:
        cells["95% interval"] = span(metrics["intervals"]["return_mean"])
    for column, name, form in (
        ("score", "score", ".1f"),
        ("retained", "retention", ".0%"),
        ("success", "success_rate", ".0%"),
        ("terminated", "metric/terminated", ".0%"),
        ("cost", "cost_mean", ".3g"),
        ("length", "episode_length_mean", ".0f"),
    ):
        if name in metrics:
            cells[column] = format(metrics[name], form)
    return cells | ({"flags": words} if words else {})


def condition_table(result: Result, names: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Returns the column titles, and a row for each of `names`."""
    cells = {name: condition_cells(result.counted[name], result.metrics[name]) for name in names}
    columns = [c for c in CONDITION_COLUMNS if any(c in row for row in cells.values())]
    rows = [[name, *(row.get(column, "") for column in columns)] for name, row in cells.items()]
    return ["condition", *columns], rows


def summary_sentences(result: Result) -> list[str]:
    conditions, sentences = result.counted.values(), []
    unit, field = ("score", "score") if result.is_scored else ("return", "return_mean")

    def figure(one: CountedCondition) -> str:
        value = with_interval(result.metrics[one.condition.name], field)
        return marked(value, condition_words(one))

    nominal, shifted = nominal_of(conditions), [c for c in conditions if not c.condition.is_nominal]
    if nominal is not None:
        sentences.append(f"Nominal {unit}: {figure(nominal)}.")
    if order := ranked(shifted):
        mean = marked(with_interval(result.summary, f"shifted_{unit}"), basis_of(shifted).words)
        sentences.append(f"Shifted {unit}, averaged over the axes: {mean}.")
    if order and len(result.ran) > 1 and basis_of(conditions).is_sound:

        def level(one: CountedCondition) -> float:
            return result.metrics[one.condition.name].get(field, -math.inf)

        worst = order[0]
        tied = [one.condition.name for one in order[1:] if level(one) == level(worst)]
        if nominal is not None and level(nominal) <= level(worst) and not worst.basis.diverged:
            sentences.append(f"No shifted condition has a lower {unit} than the nominal one.")
        elif are_level(conditions):
            sentences.append(f"All conditions have the same {unit}.")
        else:
            tie = f", tied with {some_names(tied)}" if tied else ""
            sentences.append(f"Weakest: {worst.condition.name}, {unit} {figure(worst)}{tie}.")
    return sentences + notes(result)


def notes(result: Result) -> list[str]:
    """Says what each mark of the result means for its figures."""
    conditions = result.counted.values()
    sentences = flag_sentences(basis_of(conditions), lowest_sound(conditions), "run")
    if runaway := [one.condition.name for one in conditions if one.runaway]:
        sentences.append(
            f"In {some_names(runaway)}, episodes without a flag count as diverged, because their "
            "returns are out of all proportion to the others."
        )
    nominal = nominal_of(conditions)
    if nominal is not None and nominal.basis.is_sound and len(result.ran) > 1:
        if nominal.basis.diverged:
            sentences.append("Differences and retentions rest on diverged nominal episodes too.")
        if nominal.performance.mean() > 0 and not can_be_retained(nominal):
            sentences.append("No retention is given: the nominal figure cannot be told from zero.")
    return sentences + no_effect_sentences(conditions) + skip_sentences(conditions)


def flag_sentences(basis: Basis, lowest: float, whole: str) -> list[str]:
    """`lowest` is the lowest sound return of the `whole`, such as the run."""
    sentences = []
    if basis.diverged and math.isnan(lowest):
        sentences.append("Every episode diverged, so there are no figures.")
    elif basis.diverged:
        sentences.append(
            f"Diverged episodes: {basis.diverged:,} of {basis.episodes:,}. Each counts as the "
            f"lowest sound return of the {whole}, {number(lowest)}; with no sound episode a figure "
            f"is {ABSENT}."
        )
    for count, which in (
        (basis.unphysical, "Unphysical episodes, in which a mass or a size was not positive"),
        (basis.unconverged, "Unconverged episodes, in which the constraint solver gave up"),
    ):
        if count:
            sentences.append(f"{which}: {count:,}. They count as they are, unless they diverged.")
    return sentences


def no_effect_sentences(conditions: Iterable[CountedCondition]) -> list[str]:
    names = basis_of(conditions).no_effect
    text = (
        f"{some_names(names)} had no effect: every episode came out exactly as the nominal one. "
        "The averages include this, but the shift may never have acted."
    )
    return [text] if names else []


def skip_sentences(conditions: Iterable[CountedCondition]) -> list[str]:
    skipped: dict[str, dict[str, None]] = {}
    for one in conditions:
        if one.skipped:
            skipped.setdefault(one.skipped, {})[one.condition.name] = None
    return [f"Skipped {some_names(list(names))}: {why}." for why, names in skipped.items()]
