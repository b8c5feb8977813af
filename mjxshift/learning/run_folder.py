"""The folder of a training run holds these files.

- `policy.safetensors` is the policy. It is written last.
- `progress.csv` has up to 1,000 rows. Its columns are the `steps` so far, the `episodes` that
  ended, their `mean_return` and `mean_length`, how many `diverged`, and the learner's own figures.
- `learning_curve.png` shows the mean return over the steps.
- `config.json` has the task and its digests, the shifts, the seed and every hyperparameter. It also
  names the `device` and the `physics_device` on which the run ended. For an offline run it has the
  data's size, mean return and digest.
- `checkpoint.safetensors` holds the whole state while the run is unfinished. It is saved every 5
  seconds, or less often if it is large.
- `evaluations.csv`, `checkpoints/` and `tensorboard/` are there if you have asked for them.
  `overwrite` removes those of the older run.

On the same machine and version, a run that is interrupted and resumed ends with the same files,
byte for byte, apart from TensorBoard's clock times. A hosted task is the exception. No checkpoint
can hold its episodes, so the resumed run begins new ones.

A run may go on with another device, or another number of devices, and keeps the engine and the
defaults that it began with. An offline run goes on with the same data from any folder, and with no
other data. A second run on a folder that is in use is refused. In a job of several processes, the
first reads and writes the folder. If one process dies, the others fail and no policy is written.
"""

import contextlib
import csv
import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.envs.identity import CODE_PARTS, WORDS, differing_parts
from mjxshift.errors import UsageError
from mjxshift.files import PathLike, refuse_to_overwrite, write_atomically
from mjxshift.learning.checkpoints import read_checkpoint, write_checkpoint
from mjxshift.learning.progress import Row
from mjxshift.policies.files import RUN_POLICY, save_policy
from mjxshift.policies.policy import Policy
from mjxshift.resuming import Differences

CONFIG_VERSION = 1
CONFIG, PROGRESS, CURVE = "config.json", "progress.csv", "learning_curve.png"
CHECKPOINT = "checkpoint.safetensors"
EVALUATIONS, KEPT, EVENTS = "evaluations.csv", "checkpoints", "tensorboard"
KEPT_STATE = "state.safetensors"
KEPT_FILES = (f"{KEPT}/[0-9]*/{RUN_POLICY}", f"{KEPT}/[0-9]*/{KEPT_STATE}")
# The suffix tells our events from those that a user's callback writes beside them.
EVENT_SUFFIX = ".mjxshift"
EVENT_FILES = f"{EVENTS}/events.out.tfevents.*{EVENT_SUFFIX}"
EVALUATED = "evaluations"
"""The note that holds the rows of `evaluations.csv`."""
WARM_START, STOPPED_AT, DATASET = "warm_start", "stopped_at", "dataset"
DEVICE, PHYSICS_DEVICE, SCALED = "device", "physics_device", "scaled_defaults"
_DIGESTS = "task_digests"
# A run may move to another device. What that has made of its defaults is among the hyperparameters.
_NO_PART_OF_THE_RUN = (DEVICE, PHYSICS_DEVICE, SCALED)


class RunFolder:
    """Making one checks that the folder is free, or holds this very run, cut short.

    Attributes:
        notes: what the run's watchers keep with the checkpoint.
    """

    def __init__(
        self,
        path: PathLike,
        config: Mapping[str, Any],
        overwrite: bool,
        resume: bool = False,
        watched: Sequence[str] = (),
    ) -> None:
        """`watched` are patterns of the files that the run's watchers will write."""
        self.path, self.config, self._watched = Path(path), config, watched
        self.notes: dict[str, Any] = {}
        for folder in {self.path / name.partition("/")[0] for name in watched if "/" in name}:
            if os.path.lexists(folder) and not folder.is_dir():
                raise UsageError(f"The run needs {folder} as a folder. Move that file away.")
        self._checkpoint = self.path / CHECKPOINT
        differences, unfinished = differences_from(self.path, config), self._checkpoint.exists()
        self.overwrite = overwrite and not (resume and unfinished and differences.allow(resume))
        if self.overwrite:
            return
        refuse_to_overwrite(self.path / RUN_POLICY, unfinished)
        if unfinished and not differences.allow(resume):
            remedy = f"To go on with it, repeat what its {CONFIG} says; else"
            raise differences.refusal(path, "that differs in:", remedy)
        is_ours = unfinished or not (differences.certain or differences.in_code)
        for name in (CONFIG, PROGRESS, CURVE):
            refuse_to_overwrite(self.path / name, is_ours)
        for found in self._matching(watched):
            refuse_to_overwrite(found, is_ours)

    def restore(self, shapes: Any) -> tuple[list[np.ndarray], list[Row]] | None:
        """Returns the state's leaves and the progress so far; None if the run has not begun."""
        if self.overwrite or not self._checkpoint.exists():
            return None
        leaves, rows, self.notes = read_checkpoint(self._checkpoint, shapes, self.config["algo"])
        # These are of steps that were lost, and the run may now keep others.
        lost = [one.name for one in kept_folders(self.path) if int(one.name) > rows[-1]["steps"]]
        self.remove(*(f"{KEPT}/{one}/{name}" for one in lost for name in (RUN_POLICY, KEPT_STATE)))
        if self.notes.get(EVALUATED) == []:
            self.remove(EVALUATIONS)
        return leaves, rows

    def begin(self) -> None:
        """Called once the first update has run, so that a failure to start costs no old run."""
        if self.overwrite:
            for name in (CHECKPOINT, RUN_POLICY, PROGRESS, CURVE):
                (self.path / name).unlink(missing_ok=True)
        was_a_run = (self.path / CONFIG).exists()
        self.remove(*((EVALUATIONS, EVENT_FILES, *KEPT_FILES) if was_a_run else self._watched))
        self._write_config(self.config)

    def remove(self, *patterns: str) -> None:
        """Deletes the files that match, and the folders that this leaves empty."""
        for found in self._matching(patterns):
            found.unlink()
            with contextlib.suppress(OSError):
                for folder in found.relative_to(self.path).parents[:-1]:
                    (self.path / folder).rmdir()

    def save(self, state: Any, rows: Sequence[Row]) -> None:
        write_checkpoint(self._checkpoint, state, rows, self.notes)
        write_atomically(self.path / PROGRESS, _as_csv(rows))

    def finish(
        self, policy: Policy, rows: Sequence[Row], origin: str, config: Mapping[str, Any]
    ) -> None:
        """`config` also says where a run was stopped early."""
        task = self.config["task"]
        self._write_config(config)
        write_atomically(self.path / PROGRESS, _as_csv(rows))
        write_atomically(self.path / CURVE, _curve(rows, config))
        save_policy(policy, self.path / RUN_POLICY, task=task, origin=origin, overwrite=True)
        for leftover in (self._checkpoint, *self.path.glob(f".{CHECKPOINT}.*.partial")):
            leftover.unlink(missing_ok=True)

    def _matching(self, patterns: Sequence[str]) -> list[Path]:
        return [one for pattern in patterns for one in self.path.glob(pattern) if not one.is_dir()]

    def _write_config(self, config: Mapping[str, Any]) -> None:
        write_atomically(self.path / CONFIG, json.dumps(config, indent=2) + "\n")


def differences_from(folder: Path, config: Mapping[str, Any]) -> Differences:
    """Says how the run in a folder, finished or not, differs from the one with `config`."""
    try:
        stored = dict(json.loads((folder / CONFIG).read_bytes()))
        # The first release took no digests, and its runs go on without.
        theirs = dict(stored.get(_DIGESTS, {}))
    except (OSError, TypeError, ValueError):
        return Differences([f"its {CONFIG}, which cannot be read"])
    ours, flat = config[_DIGESTS], _flattened(stored)
    certain = [name for name, value in _flattened(config).items() if flat.get(name) != value]
    if theirs and "task_settings" in certain:
        # It is a `repr`, in which a set has no fixed order. The digests say the same.
        certain.remove("task_settings")
    parts = differing_parts(theirs, ours)
    certain = certain or [WORDS[part] for part in parts if part not in CODE_PARTS]
    in_code = [WORDS[part] for part in parts if part in CODE_PARTS]
    return Differences(certain, in_code, [ours["hidden"]] if "hidden" in ours else [])


def kept_folders(path: Path) -> list[Path]:
    """Returns the kept checkpoints of the run in a folder, in the order of their steps."""
    found = (one.parent for one in path.glob(KEPT_FILES[0]))
    return sorted((one for one in found if one.name.isdecimal()), key=lambda one: int(one.name))


def choices_of(config: Mapping[str, Any]) -> tuple[str, dict[str, int]]:
    """Returns what was chosen for a run's device: its engine and its scaled defaults."""
    scaled = dict(config.get(SCALED, {}))
    return str(config["engine"]), {name: int(value) for name, value in scaled.items()}


def stored_choices(path: PathLike) -> tuple[str, dict[str, int]] | None:
    """Returns those of the run in a folder, if there is one."""
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError):
        return choices_of(dict(json.loads(Path(path, CONFIG).read_bytes())))
    return None


def shared_facts(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what is equal on every machine of a job that runs one training."""
    facts = {k: v for k, v in _flattened(config).items() if k not in ("task_args", "task_settings")}
    digests = config[_DIGESTS]
    facts |= {"model": digests.get("model"), "task_args": digests["settings"]}
    return facts | {"task code": digests.get("program")}


def _flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = config.get("hyperparameters")
    left_out = ("hyperparameters", _DIGESTS, *_NO_PART_OF_THE_RUN)
    flat = {name: value for name, value in config.items() if name not in left_out}
    flat.setdefault(WARM_START, None)
    return flat | (settings if isinstance(settings, dict) else {})


def _as_csv(rows: Sequence[Row]) -> str:
    def cell(value: float) -> str:
        return str(value) if isinstance(value, int) else "" if math.isnan(value) else f"{value:.7g}"

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()


def _curve(rows: Sequence[Row], config: Mapping[str, Any]) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    steps, episodes, returns = (
        np.array([row[name] for row in rows]) for name in ("steps", "episodes", "mean_return")
    )
    seen = episodes > 0
    steps, episodes, returns = steps[seen], episodes[seen], returns[seen]
    window = np.abs(steps[:, None] - steps) <= rows[-1]["steps"] / 50
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(steps, returns, ".", color="C0", alpha=0.3, markersize=4)
    axes.plot(steps, window @ (episodes * returns) / (window @ episodes), color="C0")
    axes.set_title(f"{config['task']}, {config['algo']}", parse_math=False)
    axes.set(xlabel="Environment steps", ylabel="Mean return, with exploration")
    if DATASET in config:
        axes.set(xlabel="Gradient steps", ylabel="Mean return of the trials")
        if (level := config[DATASET].get("mean_return")) is not None:
            axes.axhline(level, color="gray", linestyle="--", label="The data's mean return")
            axes.legend()
    axes.set_xlim(0, rows[-1]["steps"])
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
