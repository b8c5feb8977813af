"""The folder of a training run: its configuration, progress, checkpoint and policy."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.files import PathLike, check_writable, refuse_to_overwrite, write_atomically
from mjxshift.learning.checkpoints import read_checkpoint, write_checkpoint
from mjxshift.learning.progress import Row
from mjxshift.policies.files import RUN_POLICY, save_policy
from mjxshift.policies.policy import Policy

CONFIG_VERSION = 1
CONFIG, PROGRESS, CURVE = "config.json", "progress.csv", "learning_curve.png"
CHECKPOINT = "checkpoint.safetensors"


class RunFolder:
    """Making one checks that the folder is free, or holds this very run, cut short."""

    def __init__(self, path: PathLike, config: Mapping[str, Any], overwrite: bool) -> None:
        self.path, self.config, self.overwrite = Path(path), config, overwrite
        self._checkpoint = self.path / CHECKPOINT
        check_writable(path)
        if overwrite:
            return
        refuse_to_overwrite(self.path / RUN_POLICY, self._checkpoint.exists())
        differing = self._differences()
        if differing and self._checkpoint.exists():
            raise UsageError(
                f"{path} holds an unfinished run that differs in: {', '.join(differing)}. To go on "
                f"with it, repeat what its {CONFIG} says; else choose another place, or ask to "
                "overwrite it."
            )
        for name in (CONFIG, PROGRESS, CURVE):
            refuse_to_overwrite(self.path / name, not differing)

    def restore(self, shapes: Any) -> tuple[list[np.ndarray], list[Row]] | None:
        """Returns the state's leaves and the progress so far; None if the run has not begun."""
        if self.overwrite or not self._checkpoint.exists():
            return None
        return read_checkpoint(self._checkpoint, shapes, self.config["algo"])

    def begin(self) -> None:
        """Called once the first update has run, so that a failure to start costs no old run."""
        if self.overwrite:
            for name in (CHECKPOINT, RUN_POLICY, PROGRESS, CURVE):
                (self.path / name).unlink(missing_ok=True)
        write_atomically(self.path / CONFIG, json.dumps(self.config, indent=2) + "\n")

    def save(self, state: Any, rows: Sequence[Row]) -> None:
        write_checkpoint(self._checkpoint, state, rows)
        write_atomically(self.path / PROGRESS, _as_csv(rows))

    def finish(self, policy: Policy, rows: Sequence[Row], origin: str) -> None:
        task = self.config["task"]
        write_atomically(self.path / PROGRESS, _as_csv(rows))
        write_atomically(self.path / CURVE, _curve(rows, f"{task}, {self.config['algo']}"))
        save_policy(policy, self.path / RUN_POLICY, task=task, origin=origin, overwrite=True)
        for leftover in (self._checkpoint, *self.path.glob(f".{CHECKPOINT}.*.partial")):
            leftover.unlink(missing_ok=True)

    def _differences(self) -> list[str]:
        try:
            stored = dict(json.loads((self.path / CONFIG).read_bytes()))
        except (OSError, TypeError, ValueError):
            return [f"its {CONFIG}, which cannot be read"]
        ours = _flattened(self.config)
        return [name for name, value in ours.items() if _flattened(stored).get(name) != value]


def _flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = config.get("hyperparameters")
    flat = {name: value for name, value in config.items() if name != "hyperparameters"}
    return flat | (settings if isinstance(settings, dict) else {})


def _as_csv(rows: Sequence[Row]) -> str:
    def cell(value: float) -> str:
        return str(value) if isinstance(value, int) else "" if math.isnan(value) else f"{value:.7g}"

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(rows[0]), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()


def _curve(rows: Sequence[Row], title: str) -> bytes:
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
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="Environment steps", ylabel="Mean return, with exploration")
    axes.set_xlim(0, rows[-1]["steps"])
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return picture.getvalue()
