"""A run's progress and evaluations as TensorBoard's events."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

from mjxshift.errors import UsageError
from mjxshift.job import together
from mjxshift.learning.run_folder import EVALUATED, EVENT_FILES, EVENT_SUFFIX, EVENTS, RunFolder
from mjxshift.learning.watching import LiveRun, Watcher

# The note of when each row was made.
_TIMES = "times"
# A flush waits for the disk.
_FLUSH_SECONDS = 1.0


class TensorBoard(Watcher):
    """A resumed run writes its events afresh, so none is doubled and none outlives a lost step.

    For that reason a run that began with events goes on with them, `wanted` or not.
    """

    def __init__(self, wanted: bool) -> None:
        self._wanted, self.facts = wanted, {"tensorboard": wanted}
        self.files = [EVENT_FILES] if wanted else []
        self._writer: Any = None
        self._rows = self._evaluations = 0
        self._flushed = -math.inf

    def see(self, run: LiveRun) -> None:
        if not (self._wanted or _TIMES in run.notes):
            return
        times = run.notes.setdefault(_TIMES, {})
        for row in run.rows[self._rows :]:
            times.setdefault(str(row["steps"]), time.time())
        with together():
            if run.folder is not None:
                try:
                    self._write(run, run.folder, times)
                except OSError as error:
                    place = run.folder.path / EVENTS
                    raise UsageError(f"Cannot write to {place}: {error.strerror}.") from error
        self._rows, self._evaluations = len(run.rows), len(run.notes.get(EVALUATED, ()))

    end = see

    def close(self) -> None:
        if self._writer is not None:
            # The run's own error, or its policy, matters more than the last events.
            with contextlib.suppress(OSError):
                self._writer.close()

    def _write(self, run: LiveRun, folder: RunFolder, times: Mapping[str, float]) -> None:
        # `SummaryWriter` would write from a thread, and merge tags that differ in punctuation.
        from tensorboardX.event_file_writer import EventsWriter
        from tensorboardX.proto.event_pb2 import Event

        if self._writer is None:
            folder.remove(EVENT_FILES)
            (folder.path / EVENTS).mkdir(exist_ok=True)
            # It would take a relative path that begins with `s3:` or `gs:` for a bucket.
            prefix = (folder.path / EVENTS / "events").absolute()
            self._writer = EventsWriter(str(prefix), EVENT_SUFFIX)
        for steps, scalars in self._news(run):
            event = Event(wall_time=times[str(steps)], step=steps)
            for tag, value in scalars.items():
                if not math.isnan(value):
                    event.summary.value.add(tag=tag, simple_value=value)
            self._writer.write_event(event)
        if time.monotonic() > self._flushed + _FLUSH_SECONDS:
            self._writer.flush()
            self._flushed = time.monotonic()

    def _news(self, run: LiveRun) -> Iterator[tuple[Any, dict[str, float]]]:
        """Yields the steps and the scalars, by tag, of each row that has not been written."""
        for row in run.rows[self._rows :]:
            yield row["steps"], {f"train/{name}": row[name] for name in row if name != "steps"}
        for row in run.notes.get(EVALUATED, [])[self._evaluations :]:
            names = (name for name in row if name not in ("steps", "condition", "nominal"))
            yield row["steps"], {f"eval_{name}/{row['condition']}": row[name] for name in names}
