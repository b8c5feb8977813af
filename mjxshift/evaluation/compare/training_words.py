"""The steps and the training shifts that stand beside a method's scores."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mjxshift.evaluation.compare.ranges import Range, Shift, range_of
from mjxshift.evaluation.compare.trainings import TrainingRecord

UNKNOWN, NONE = "unknown", "none"
DASH, TIMES = "\N{EN DASH}", "\N{MULTIPLICATION SIGN}"


class Budget(NamedTuple):
    """What a method was given. Where its tasks differ, `runs` and `steps` have a part for each.

    Attributes:
        shifts, details: the training shifts, short enough for a column, and in full.
        most_steps: None unless all runs' steps are known.
    """

    runs: str
    steps: str
    shifts: str
    details: str
    fewest_runs: int
    most_steps: int | None


def budget_of(tasks: Sequence[Sequence[TrainingRecord | None]]) -> Budget:
    """From the record of each run of each task."""
    records = [record for runs in tasks for record in runs]
    known = [record.steps for record in records if record]
    short, details = (list(dict.fromkeys(w)) for w in zip(*map(_shifts, records), strict=True))
    return Budget(
        _by_task(str(len(runs)) for runs in tasks),
        _by_task(map(_steps, tasks)),
        short[0] if len(short) == 1 else "varied",
        "; or ".join(details),
        min(map(len, tasks)),
        max(known) if len(known) == len(records) else None,
    )


def _by_task(texts: Iterable[str]) -> str:
    parts = list(texts)
    return parts[0] if len(set(parts)) == 1 else "/".join(parts)


def _steps(runs: Sequence[TrainingRecord | None]) -> str:
    known = [run for run in runs if run]
    if len(known) < len(runs):
        return UNKNOWN
    ends = min(run.steps for run in known), max(run.steps for run in known)
    count = DASH.join(dict.fromkeys(map(count_words, ends))) + "+" * any(r.is_warm for r in known)
    return count + " gradient" * any(run.is_offline for run in known)


def count_words(count: float) -> str:
    """2,007,040 is 2M, and 1,250,000 is 1.25M: whole updates take a run just past its steps."""
    rounded = float(f"{count:.2g}")
    count = rounded if abs(count - rounded) <= count / 100 else float(f"{count:.3g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:g}{suffix}"
    return f"{count:g}"


def _shifts(record: TrainingRecord | None) -> tuple[str, str]:
    """Returns the short and the full form."""
    if record is None:
        return UNKNOWN, UNKNOWN
    subjects: dict[tuple[str, str], list[str]] = {}
    others = []
    for shift in record.shifts:
        if found := range_of(shift):
            part = "" if found.index is None else f" ({_value(found.index)})"
            subjects.setdefault((_bounds(found), shift["mode"]), []).append(found.param + part)
        else:
            others.append(shift)
    details = [
        f"{', '.join(names)} {bounds}" + ("" if mode == "scale" else f", {mode}")
        for (bounds, mode), names in subjects.items()
    ]
    details += map(_shift_words, others)
    short = [bounds for bounds, _ in subjects] + [f"{s['target']} {s['mode']}" for s in others]
    short = short if len(set(short)) < 2 else [f"{len(record.shifts)} shifts"]
    if record.attacked:
        short, details = [*short, "adversary"], [*details, "the method's own adversary"]
    full = "; ".join(details) or NONE
    if record.caveat:
        return ("see note", f"{full}, with {record.caveat}")
    return ", ".join(dict.fromkeys(short)) or NONE, full


def _bounds(found: Range) -> str:
    sign = {"scale": TIMES, "add": "add "}.get(found.operation, "set ")
    ends = dict.fromkeys(f"{end:.4g}" for end in (found.low, found.high))
    return sign + (DASH if found.low >= 0 else " to ").join(ends)


def _shift_words(shift: Shift) -> str:
    given = [f"{name} {_value(value)}" for name, value in shift["params"].items()]
    given += ["on a schedule"] * bool(shift["schedule"])
    return f"{shift['target']} {shift['mode']}" + (f" ({', '.join(given)})" if given else "")


def _value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_value, value[:4])) + " ..." * (len(value) > 4)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
