"""A run's progress, as rows of a table and on the terminal."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.learning.learner import Progress
from mjxshift.progress_bar import progress_bar
from mjxshift.terminal import say

Row = dict[str, float]

_LINE_SECONDS = 10.0
_RECENT_EPISODES = 100
_OWN_COLUMNS = ("steps", "episodes", "mean_return", "mean_length", "diverged")


def row_of(updates: Sequence[Progress], steps: int) -> Row:
    """Sums up some updates, after the last of which the run has taken `steps` steps."""
    for name, value in updates[0].metrics.items():
        if name in _OWN_COLUMNS or np.size(value) != 1:
            raise UsageError(
                f"A learner's metric must be one number, under another name than "
                f"{', '.join(_OWN_COLUMNS)}. {name!r} has the shape {np.shape(value)}."
            )
    total = jax.tree.map(lambda *parts: np.sum(parts, dtype=float), *jax.device_get(updates))
    episodes = int(total.episodes)
    return {
        "steps": steps,
        "episodes": episodes,
        "mean_return": float(total.total_return) / episodes if episodes else math.nan,
        "mean_length": float(total.total_length) / episodes if episodes else math.nan,
        "diverged": int(total.diverged),
        **{name: float(value) / len(updates) for name, value in total.metrics.items()},
    }


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def recent_return(rows: Sequence[Row], is_offline: bool = False) -> float:
    """The mean return of the last rows that hold 100 episodes; NaN before any has ended.

    An offline run has so few trials that those would reach back to a much earlier policy.
    """
    episodes = total = 0.0
    for row in rows[-1:] if is_offline else reversed(rows):
        if row["episodes"] and episodes < _RECENT_EPISODES:
            episodes += row["episodes"]
            total += row["episodes"] * row["mean_return"]
    return total / episodes if episodes else math.nan


@contextlib.contextmanager
def display(
    title: str, done: int, steps: int, is_offline: bool = False
) -> Iterator[Callable[[Sequence[Row]], None]]:
    """Yields a function that shows the rows so far: a bar on a terminal, else a line at times."""
    due = 0.0
    if done:
        say(f"{title}: going on from step {done:,}", error=True)
    with progress_bar("{task.fields[standing]}") as bar:
        line = bar.add_task(title, total=steps, completed=done, standing="compiling")

        def show(rows: Sequence[Row]) -> None:
            nonlocal due
            score = recent_return(rows, is_offline)
            standing = f"{rows[-1]['steps']:,} of {steps:,} steps"
            standing += "" if math.isnan(score) else f", return {score:,.5g}"
            bar.update(line, completed=rows[-1]["steps"], standing=standing)
            if bar.disable and time.monotonic() > due:
                say(f"{title}: {standing}", error=True)
                due = time.monotonic() + _LINE_SECONDS

        yield show
