"""`benchmark`: trains methods by tasks by seeds, evaluates every run, and compares them."""

import dataclasses
import functools
import os
import re
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mjxshift.devices import on_device
from mjxshift.errors import UsageError, unknown_name
from mjxshift.evaluation.compare.files import FILES, MORE_TABLES
from mjxshift.evaluation.compare.spreads import check_statistic
from mjxshift.evaluation.compare.statistics import Comparison
from mjxshift.experiments.benchmark_file import BenchmarkFile
from mjxshift.experiments.benchmark_table import comparable, compared
from mjxshift.experiments.grid_check import check_grid
from mjxshift.experiments.pool import Pool, checked_jobs
from mjxshift.experiments.record import RECORD, RunRecord, read_cpu_seconds, write_record
from mjxshift.experiments.runner import PlannedRun, Runner, conflicts_of, holding, planned_runs
from mjxshift.experiments.series import Series
from mjxshift.files import PathLike
from mjxshift.fingerprints import digest_of
from mjxshift.job import check_agreement, from_every_process, is_first, together
from mjxshift.terminal import printable, say

RUNS = "runs"
_PLAIN_NAME = re.compile(r"\w([\w.+-]{0,78}[\w+-])?", re.ASCII)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class BenchmarkResult:
    """`benchmark` returns its runs and their comparison.

    Attributes:
        comparison: The comparison of the runs that are done, or None if none is.
        runs: Every run of the file, done or not. Each has a `task`, `method`, `seed`, `folder`,
            `is_done`, `error` and `cpu_seconds`.
        failed: The runs that have an error.
        missing: Sentences on what the comparison lacks.
        cpu_seconds: What this call has taken, in all workers.
    """

    comparison: Comparison | None = dataclasses.field(repr=False)
    runs: list[RunRecord] = dataclasses.field(repr=False)
    missing: list[str]
    cpu_seconds: float
    folder: Path

    @property
    def failed(self) -> list[RunRecord]:
        return [run for run in self.runs if run.error]


def benchmark(
    file: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    only: str | Iterable[str] = (),
    jobs: int | None = None,
    device: str = "auto",
    statistic: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    command: str = "",
) -> BenchmarkResult:
    """Trains every method on every task with every seed, evaluates each run, and compares them.

    Before anything is trained, each method is built on each task, the grid is planned for each
    task, and `out` is compared with the file. One `UsageError` then lists all the faults. Runs that
    `out` already holds are kept, and unfinished ones go on from their checkpoints.

    A run that fails later, even by crashing its worker, stops no other. It draws a warning, is
    among the result's `failed`, and is tried again by the next call. A run also fails if a file
    that defines it is edited between the check and its start. Methods are compared on the same
    tasks, so if one has no run at all on a task, that method or that task is left out, whichever
    loses fewer runs.

    Args:
        file: A benchmark file, or a mapping with its content. In a mapping, a task, an `algo` or
            a `callback` may be an object that your script defines.
        out: The folder for the runs and their comparison.
        only: The methods to train. The tables also have the others, as far as they are done.
        jobs: The number of runs side by side on this machine. The default is one for each core,
            or one for runs on an accelerator.
        device: `cpu`, `gpu` or `tpu` for all trainings and evaluations. `auto` chooses for each.
        statistic: What the tables show, as in `compare`. It overrides the file's.
        overwrite: Whether to redo the runs and results that the file has changed. All others are
            kept.
        resume: States that the runs in `out` had the same code, where mjxshift cannot show that.
        progress: Whether to show each run's steps on standard error.
        command: A command line to note in the report.
    """
    began, folder = time.process_time(), Path(out)
    with together():
        plan, jobs = BenchmarkFile(file), checked_jobs(jobs)
        chosen, placed = _chosen(only, plan), on_device(device)
        check_statistic(statistic := statistic or plan.statistic)
    facts = {"tasks": list(plan.tasks), "methods": list(plan.methods), "seeds": plan.seeds}
    grid = plan.grid and plan.grid.as_mapping()
    check_agreement(facts | {"--only": chosen, "--overwrite": overwrite, "grid": grid})
    size = len(plan.tasks) * len(chosen) * len(plan.seeds)
    with placed, holding(folder / RUNS):
        with Pool(jobs, size, [os.path.abspath(plan.folder)]) as pool:
            runner = Runner(pool, resume, progress)
            series = _series(plan, folder / RUNS, pool.side_by_side)
            if progress and is_first():
                say(f"Checking {size:,} run{'s' * (size > 1)}.", error=True)
            runs = _checked(plan, series, chosen, runner, folder, overwrite)
            wanted = [run for key in runs if key[0] in chosen for run in runs[key]]
            if progress and is_first():
                say(_outlook(wanted), error=True)
            record = functools.partial(write_record, folder, series, runs)
            runner.complete(wanted, record)
        records = record()
        methods, missing = comparable(records, list(plan.tasks))
        comparison = compared(
            methods, folder, statistic=statistic, remarks=missing, command=command
        )
    spent = sum(map(float, from_every_process(str(time.process_time() - began).encode())))
    result = BenchmarkResult(comparison, records, missing, runner.cpu_seconds + spent, folder)
    if result.failed and not progress and is_first():
        errors = (f"{run.folder}: {run.error}" for run in result.failed)
        warnings.warn(printable(f"Runs have failed. {' '.join(errors)}"), stacklevel=2)
    return result


def _chosen(only: str | Iterable[str], plan: BenchmarkFile) -> list[str]:
    names = [only] if isinstance(only, str) else list(only)
    for name in names:
        if name not in plan.methods:
            raise UsageError(unknown_name("method", name, plan.methods))
    return [name for name in plan.methods if name in names or not names]


def _series(plan: BenchmarkFile, root: Path, side_by_side: float) -> dict[tuple[str, str], Series]:
    """By method and task."""
    tasks, methods = _folder_names(plan.tasks), _folder_names(plan.methods)
    evaluation = {"grid": plan.grid, "episodes": plan.episodes}
    return {
        (name, task): Series(
            f"{name} on {task}",
            plan.tasks[task],
            method.arguments,
            plan.seeds,
            root / tasks[task] / methods[name],
            evaluation,
            side_by_side=side_by_side,
        )
        for name, by_task in plan.methods.items()
        for task, method in by_task.items()
    }


def _folder_names(names: Iterable[str]) -> dict[str, str]:
    """A name that is not safe on every file system gets a digest, which keeps it apart."""
    folders: dict[str, str] = {}
    for name in names:
        is_taken = name.lower() in map(str.lower, folders.values())
        if _PLAIN_NAME.fullmatch(name) and not _WINDOWS_DEVICE.fullmatch(name) and not is_taken:
            folders[name] = name
        else:
            words = "-".join(re.findall(r"\w+", name, re.ASCII))[:60]
            folders[name] = f"{words}-{digest_of(name)[:8]}".lstrip("-")
    return folders


def _checked(
    plan: BenchmarkFile,
    series: Mapping[tuple[str, str], Series],
    chosen: Sequence[str],
    runner: Runner,
    folder: Path,
    overwrite: bool,
) -> dict[tuple[str, str], list[PlannedRun]]:
    """Returns the runs of the chosen methods, and of the others that have a folder."""
    with together():
        started = {key for key in series if series[key].folder.exists()}
        spent, is_ours = read_cpu_seconds(folder), (folder / RECORD).exists()
        foreign = (
            [] if is_ours else [name for name in FILES + MORE_TABLES if (folder / name).exists()]
        )
    check_agreement({"what they see of the folder, which they must share": sorted(started)})
    methods = {(name, task): plan.methods[name][task] for name, task in series}
    keys = [
        key for key in series if (key[0] in chosen or key in started) and not methods[key].fault
    ]
    grids = [
        (name, functools.partial(check_grid, task, plan.grid, plan.episodes))
        for name, task in plan.tasks.items()
    ]
    replies = runner.ask([*grids, *(runner.question(series[key]) for key in keys)])
    faults = list(plan.faults)
    of_tasks = dict(zip(plan.tasks, replies, strict=False))
    faults += [f"{task}: {reply['error']}" for task, reply in of_tasks.items() if "error" in reply]
    names = [reply["value"] for reply in of_tasks.values() if "value" in reply]
    faults += [f"Two tasks are named {name}." for name in set(names) if names.count(name) > 1]
    answers = dict(zip(keys, replies[len(grids) :], strict=True))
    refusals: dict[tuple[str, str], list[str]] = {}
    for name, task in (key for key in series if key[0] in chosen):
        fault = methods[name, task].fault or answers[name, task].get("error")
        if fault and fault != of_tasks[task].get("error"):
            refusals.setdefault((name, fault), []).append(task)
    for (name, fault), tasks in refusals.items():
        faults.append(f"{methods[name, tasks[0]].place}: {name} on {', '.join(tasks)}: {fault}")
    runs = {k: planned_runs(series[k], a["value"]) for k, a in answers.items() if "value" in a}
    for run in (run for listed in runs.values() for run in listed if run.begun):
        run.cpu_seconds = spent.get(run.folder, 0.0)
    conflicts = conflicts_of([run for key in runs if key[0] in chosen for run in runs[key]])
    conflicts += [f"{folder / name} exists, and is not a benchmark's." for name in foreign[:1]]
    if conflicts and not overwrite:
        faults += [*conflicts, "--overwrite replaces these, and keeps all that is the same."]
    with together():
        if faults:
            raise UsageError("\n".join(["Nothing was started.", *faults]))
    return runs


def _outlook(runs: Sequence[PlannedRun]) -> str:
    done, trained = sum(run.is_done for run in runs), sum(run.trained for run in runs)
    counts = {"to train": len(runs) - trained, "only to evaluate": trained - done, "done": done}
    return f"Runs: {', '.join(f'{n:,} {what}' for what, n in counts.items() if n)}."
