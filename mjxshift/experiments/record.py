"""A benchmark's folder holds its runs, their comparison, and a record of both.

- `runs/TASK/METHOD/SEED/` is an ordinary training run's folder, with its evaluation, and with an
  `error.txt` if the run failed. A name that is not safe on every file system gets a digest, as in
  `wide-sac-DIGEST`.
- `report.html`, `table.tex` and the other files of a comparison are written anew by each command.
- `benchmark.json` has each run's folder, whether it is done, its error, and its CPU seconds over
  all commands.

A run's folder that you made with `mjxshift train` and the same settings is only evaluated. After a
move to another device, the runs are kept, and each goes on with the engine and the defaults that it
began with. After an upgrade of mjxshift, the runs whose settings are still the same are kept.
Delete a run's folder to have it made again.
"""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from mjxshift.errors import UsageError
from mjxshift.experiments.runner import PlannedRun
from mjxshift.experiments.series import Series
from mjxshift.files import write_atomically
from mjxshift.job import is_first

RECORD = "benchmark.json"
FORMAT, FORMAT_VERSION = "mjxshift benchmark", 1


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """One run of a benchmark.

    Attributes:
        is_done: whether it is trained and evaluated.
        error: why it has failed in the last call, if it has.
        cpu_seconds: of its compiling, training and evaluation, over all calls. What was done
            outside the benchmark is not known.
    """

    task: str
    method: str
    seed: int
    folder: Path
    is_done: bool = False
    error: str = ""
    cpu_seconds: float = 0.0


def write_record(
    folder: Path,
    series: Mapping[tuple[str, str], Series],
    runs: Mapping[tuple[str, str], Sequence[PlannedRun]],
) -> list[RunRecord]:
    """Both mappings are by method and task. `runs` has those that were looked at."""
    records = []
    for (method, task), one in series.items():
        planned = {run.seed: run for run in runs.get((method, task), ())}
        for seed in one.seeds:
            run = planned.get(seed)
            state = (run.is_done, run.error, round(run.cpu_seconds, 2)) if run else (False, "", 0.0)
            records.append(RunRecord(task, method, seed, one.folder / str(seed), *state))
    if is_first():
        # A run that has left the file may come back to it.
        spent = read_cpu_seconds(folder)
        spent |= {run.folder: run.cpu_seconds for run in records if run.cpu_seconds}
        content = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "runs": [vars(run) | {"folder": _within(run.folder, folder)} for run in records],
            "cpu_seconds": sum(run.cpu_seconds for run in records),
            "cpu_seconds_by_folder": {_within(path, folder): s for path, s in spent.items()},
        }
        write_atomically(folder / RECORD, json.dumps(content, indent=1) + "\n")
    return records


def read_cpu_seconds(folder: Path) -> dict[Path, float]:
    path = folder / RECORD
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        if (stored["format"], stored["version"]) == (FORMAT, FORMAT_VERSION):
            return {folder / name: float(s) for name, s in stored["cpu_seconds_by_folder"].items()}
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        pass
    raise UsageError(
        f"{path} is not the record that this version writes there. Move it away, which loses no "
        "run, or choose another folder."
    )


def _within(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()
