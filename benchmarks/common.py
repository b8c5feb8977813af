"""What the benchmarks share. Import it before JAX, and call `pin` first."""

import os
import time
import warnings
from collections.abc import Callable

from rich.console import Console
from rich.table import Table

_CAN_PIN = hasattr(os, "sched_setaffinity")
ALL_CORES = sorted(os.sched_getaffinity(0) if _CAN_PIN else range(os.cpu_count() or 1))
# Compiling is timed, here and in the commands that a benchmark starts.
os.environ["MJXSHIFT_NO_CACHE"] = "1"
# The benchmarks' morphology shifts are RobustRLlib's, which move the root too.
warnings.filterwarnings("ignore", ".*moves the root body")


def pin(cores: int = 1) -> None:
    """Keeps this process, and the threads and processes that it starts, on `cores` cores."""
    if _CAN_PIN:
        os.sched_setaffinity(0, ALL_CORES[-cores:])
    elif cores < len(ALL_CORES):
        warnings.warn(
            f"This system cannot pin a process, so it may use {len(ALL_CORES)} cores, not {cores}.",
            stacklevel=2,
        )


def cpu_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """The least CPU time of some runs. On one core it is the wall time of an undisturbed run."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def show(title: str, columns: list[str], rows: list[list[object]]) -> None:
    table = Table(*columns, title=title, title_justify="left")
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=140, markup=False).print(table)
