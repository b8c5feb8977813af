"""What a run's folder says of its training."""

import csv
import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.evaluation.compare.sameness import is_of_policy
from mjxshift.evaluation.results.result import Result
from mjxshift.json_values import meaning, unquoted
from mjxshift.learning.run_folder import (
    CONFIG,
    DATASET,
    EVALUATIONS,
    PROGRESS,
    STOPPED_AT,
    WARM_START,
)
from mjxshift.policies.files import RUN_POLICY

Columns = dict[str, np.ndarray]

# Their shifts are learnt along with the policy, so `shifts` in config.json does not hold them all.
_ADVERSARIES = {
    "rarl": ("dynamics", "action"),
    "atla": ("observation",),
    "atla_sa": ("observation",),
    "atla_iql": ("observation",),
    "rorl": ("observation",),
    "action_robust": ("action",),
}
_HARMLESS_ARGUMENTS = ("transforms", "max_episode_steps")
_NUMBERS = {
    PROGRESS: ("steps", "episodes", "mean_return"),
    EVALUATIONS: ("steps", "episodes", "mean_return", "nominal", "score"),
}


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    """One training run.

    Attributes:
        shifts: as config.json lists them, or for an offline run those of its data set.
        attacked: the targets that the method's own adversary may shift.
        caveat: why `shifts` do not tell the range that it met on the task at hand, if they do not.
        is_warm: whether it began with another run's weights, whose steps are not in `steps`.
        is_gradual: whether its shifts grew from nothing, so that it also met weaker ones.
        progress, evaluations: columns of those files, or none.
        faults: a sentence for each of these files that cannot be read.
        is_offline: whether its steps are gradient steps on a data set.
    """

    steps: int
    shifts: tuple[Mapping[str, Any], ...] = ()
    attacked: tuple[str, ...] = ()
    caveat: str = ""
    is_warm: bool = False
    is_gradual: bool = False
    progress: Columns = dataclasses.field(default_factory=dict)
    evaluations: Columns = dataclasses.field(default_factory=dict)
    faults: tuple[str, ...] = ()
    is_offline: bool = False


def training_of(result: Result, source: str | None) -> TrainingRecord | None:
    """Returns the record of the run that trained the result's policy, if its folder is found.

    `source` is what was given for the result. Failing that, the result names its policy's path.
    """
    for given in (source, result.run.policy.removesuffix(f" in {source}")):
        if isinstance(given, str) and (folder := _run_folder(given, result)):
            return _read(folder, result)
    return None


def _run_folder(given: str, result: Result) -> Path | None:
    """A folder may have been trained again since, or the path may mean another one from here."""
    try:
        folder = Path(given) if Path(given).is_dir() else Path(given).parent
        is_run = Path(given).exists() and (folder / CONFIG).is_file()
        return folder if is_run and is_of_policy(result, folder / RUN_POLICY) else None
    except (OSError, UsageError):
        return None


def _read(folder: Path, result: Result) -> TrainingRecord | None:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        # A callback may have ended the run before its `steps`.
        steps, algo = int(config.get(STOPPED_AT) or config["steps"]), str(config["algo"])
        met = config | config.get(DATASET, {})
        shifts = tuple(
            {"target": one["target"], "mode": one["mode"], "schedule": one.get("schedule")}
            | {"params": dict(unquoted(one.get("params") or {}))}
            for one in met["shifts"]
        )
        caveat = _caveat(met, result)
        is_gradual = algo == "adr" or bool(config.get("hyperparameters", {}).get("ramp"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    tables, faults = {}, []
    for name, numbers in _NUMBERS.items():
        try:
            tables[name] = _columns(folder / name, numbers) if (folder / name).exists() else {}
        except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
            tables[name] = {}
            faults.append(f"{folder / name} cannot be read ({error!r}), and is in no curve.")
    attacked, is_warm = _ADVERSARIES.get(algo, ()), bool(config.get(WARM_START))
    return TrainingRecord(
        steps,
        shifts,
        attacked,
        caveat,
        is_warm,
        is_gradual,
        tables[PROGRESS],
        tables[EVALUATIONS],
        tuple(faults),
        DATASET in config,
    )


def _caveat(config: Mapping[str, Any], result: Result) -> str:
    def arguments(given: Mapping[str, Any]) -> str:
        return meaning({k: v for k, v in given.items() if k not in _HARMLESS_ARGUMENTS})

    if DATASET in config and "shifts" not in config[DATASET]:
        return "a data set that does not say what it was recorded under"
    if config.get("sampler"):
        return "a task sampler"
    if config.get(WARM_START):
        return "a warm start"
    if config["task"] != result.run.task:
        return f"the task {config['task']}"
    if arguments(config.get("task_args", {})) != arguments(result.run.task_args):
        return "other task arguments"
    return ""


def _columns(path: Path, numbers: tuple[str, ...]) -> Columns:
    """An empty cell is NaN."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if any(row.values())]
    columns = {name: np.array([float(row[name] or math.nan) for row in rows]) for name in numbers}
    if "nominal" in numbers:
        columns["condition"] = np.array([row["condition"] for row in rows], str)
    if not np.isfinite(columns["steps"]).all():
        raise ValueError("a row has no steps")
    return columns if rows else {}
