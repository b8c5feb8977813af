"""Shows how far many runs are: bars on a terminal, and else a line at times."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from mjxshift.learning.run_folder import PROGRESS
from mjxshift.progress_bar import progress_bar
from mjxshift.terminal import say

_LINE_SECONDS = 60.0
_MAX_BARS = 16


class _Run(Protocol):
    steps: int
    cost: float
    trained: bool
    error: str
    cpu_seconds: float

    @property
    def folder(self) -> Path: ...

    @property
    def label(self) -> str: ...


class Standing(contextlib.AbstractContextManager["Standing"]):
    """A run's steps are read from its folder, which tells of those on other machines too."""

    def __init__(self, runs: Sequence[_Run], is_shown: bool) -> None:
        self._runs, self._is_shown = runs, is_shown and bool(runs)
        self._bar = progress_bar("{task.fields[standing]}")
        self._whole = self._bar.add_task("All runs", total=1, standing=f"0 of {len(runs)} runs")
        self._lines: dict[int, Any] = {}
        self._steps: dict[int, int] = {}
        self._ended: set[int] = set()
        self._due = time.monotonic() + _LINE_SECONDS

    def __enter__(self) -> "Standing":
        if self._is_shown:
            self._bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if self._is_shown and not self._bar.disable:
            self._bar.stop()

    def show(self, position: int, has_ended: bool) -> None:
        if not self._is_shown:
            return
        run = self._runs[position]
        if has_ended:
            self._end(position)
        else:
            self._steps[position] = steps = run.steps if run.trained else _steps_in(run.folder)
            if position not in self._lines and len(self._lines) < _MAX_BARS:
                self._lines[position] = self._bar.add_task(run.label, total=run.steps, standing="")
            if position in self._lines:
                self._bar.update(
                    self._lines[position], completed=steps, standing=self._of(position)
                )
        count = f"{len(self._ended)} of {len(self._runs)} runs"
        self._bar.update(self._whole, completed=self._share(), standing=count)
        if self._bar.disable and self._steps and time.monotonic() > self._due:
            self._due = time.monotonic() + _LINE_SECONDS
            say(*(f"{self._runs[n].label}: {self._of(n)}" for n in self._steps), error=True)

    def _end(self, position: int) -> None:
        run = self._runs[position]
        self._ended.add(position)
        self._steps.pop(position, None)
        if position in self._lines:
            self._bar.remove_task(self._lines.pop(position))
        ending = f"failed: {run.error}" if run.error else f"done in {run.cpu_seconds:,.0f} CPU-s"
        line = f"[{len(self._ended)}/{len(self._runs)}] {run.label}: {ending}"
        say(*line.split("\n"), error=True)

    def _of(self, position: int) -> str:
        steps, total = self._steps[position], self._runs[position].steps
        if steps >= total:
            return "finishing"
        return f"{steps:,} of {total:,} steps" if steps else "compiling"

    def _share(self) -> float:
        runs = self._runs
        done = sum(runs[n].cost * min(steps / runs[n].steps, 1) for n, steps in self._steps.items())
        return (done + sum(runs[n].cost for n in self._ended)) / sum(run.cost for run in runs)


def _steps_in(folder: Path) -> int:
    try:
        return int((folder / PROGRESS).read_bytes().splitlines()[-1].partition(b",")[0])
    except (OSError, ValueError, IndexError):
        return 0
