"""The comparison of those of a benchmark's runs that are done."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mjxshift.evaluation.compare.compare import compare
from mjxshift.evaluation.compare.files import FILES, MORE_TABLES
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.experiments.record import RunRecord
from mjxshift.job import is_first


def comparable(
    records: Sequence[RunRecord], tasks: Sequence[str]
) -> tuple[dict[str, list[Path]], list[str]]:
    """Returns the folders by method, and what is missing. Methods need the same tasks."""
    done: dict[str, list[RunRecord]] = {}
    lacking: dict[tuple[str, str, bool], list[str]] = {}
    for run in records:
        if run.is_done:
            done.setdefault(run.method, []).append(run)
        else:
            lacking.setdefault((run.method, run.task, bool(run.error)), []).append(str(run.seed))
    missing = [
        f"Missing: {method} on {task}, seed{'s' * (len(seeds) > 1)} {', '.join(seeds)} "
        f"({'failed' if failed else 'not run'})."
        for (method, task, failed), seeds in lacking.items()
    ]
    covered = {method: frozenset(run.task for run in runs) for method, runs in done.items()}

    def folders(tasks: frozenset[str]) -> dict[str, list[Path]]:
        able = (method for method in done if tasks and tasks <= covered[method])
        return {m: [run.folder for run in done[m] if run.task in tasks] for m in able}

    choices = [*covered.values(), frozenset(tasks).intersection(*covered.values())]
    shared = max(choices, key=lambda tasks: sum(map(len, folders(tasks).values())))
    methods = folders(shared)
    left = [method for method in done if method not in methods]
    left += [
        task for task in tasks if task not in shared and any(task in c for c in covered.values())
    ]
    if left:
        missing.append(
            f"Left out, since methods are compared on the same tasks: {', '.join(left)}."
        )
    return methods, missing


def compared(
    methods: Mapping[str, Sequence[Path]], folder: Path, **options: Any
) -> Comparison | None:
    if methods:
        return compare(methods, out=folder, overwrite=True, **options)
    # An earlier table would pass for that of these runs.
    for name in FILES + MORE_TABLES if is_first() else ():
        (folder / name).unlink(missing_ok=True)
    return None
