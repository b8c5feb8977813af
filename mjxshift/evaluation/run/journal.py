"""The finished episodes of a run, on disk, so that it can go on after a crash."""

import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.evaluation.run.episode_table import EpisodeTable
from mjxshift.evaluation.run.identity import RunIdentity
from mjxshift.files import check_writable
from mjxshift.resuming import Differences

JOURNAL = "journal.jsonl"
JOURNAL_VERSION = 1
_NAME = re.compile(rf"{re.escape(JOURNAL)}(\.\d+)?")
_REFUSAL = ("with another", "Repeat its command to finish it,")


class Journal:
    """A line of JSON that says which run this is, then one for each handful of finished episodes.

    Each line reaches the system at once, and the disk within seconds. One that a crash has cut
    short is dropped. `overwrite` drops them all, unless this very run was begun with it: that is
    the same command again. Each process of a job has a journal of its own.

    Attributes:
        goes_on: whether the folder holds this very run, cut short.
    """

    def __init__(
        self, folder: Path, run: RunIdentity, table: EpisodeTable, overwrite: bool, resume: bool
    ) -> None:
        """Fills `table` with what has finished, and writes nothing yet."""
        count = jax.process_count()
        ours = [f"{JOURNAL}.{index}" for index in range(count)] if count > 1 else [JOURNAL]
        self.path = folder / ours[jax.process_index()]
        self._run, self._overwrite, self._resume = run, overwrite, resume
        found = (path for path in folder.glob(f"{JOURNAL}*") if _NAME.fullmatch(path.name))
        self._others = [path for path in found if path.name not in ours]
        if self._others and not overwrite:
            raise Differences(["number of processes"]).refusal(folder, *_REFUSAL)
        self._kept = self._replay(table) if self.path.exists() else 0
        self.goes_on = self._kept > 0

    def open(self) -> Self:
        for path in self._others:
            path.unlink(missing_ok=True)
        check_writable(self.path.parent)
        self._file = self.path.open("ab", buffering=0)
        self._file.truncate(self._kept)
        self._synced = time.monotonic()
        if not self._kept:
            self._write(
                {"version": JOURNAL_VERSION, **self._run.header, "overwrite": self._overwrite}
            )
        return self

    def add(self, rows: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        packed = {name: [values.dtype.name, values.tolist()] for name, values in columns.items()}
        self._write({"rows": rows.tolist(), "columns": packed})

    def close(self) -> None:
        self._file.close()

    def _write(self, entry: Mapping[str, Any]) -> None:
        line = memoryview(json.dumps(entry).encode() + b"\n")
        try:
            while line:
                line = line[self._file.write(line) :]
            if time.monotonic() - self._synced > 5:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise UsageError(
                f"Cannot write {self.path}: {error.strerror}. What has finished is kept there; "
                "make room and run the same command again to go on."
            ) from error

    def _replay(self, table: EpisodeTable) -> int:
        """Fills the table, and returns the length of the journal's sound part."""
        length = 0
        with self.path.open("rb") as file:
            for line in file:
                try:
                    entry = dict(json.loads(line))
                    if not line.endswith(b"\n"):
                        break
                    if length and "version" not in entry:
                        _add(entry, table)
                        length += len(line)
                        continue
                except (AttributeError, IndexError, KeyError, TypeError, ValueError):
                    break
                # Two runs that once shared the folder have each left a header. Unless they
                # are the same, no line can be told to be of either.
                if not self._goes_on_from(entry):
                    table.done[:] = False
                    return 0
                length += len(line)
        return length

    def _goes_on_from(self, header: Mapping[str, Any]) -> bool:
        differences = self._run.differences(header)
        if header.get("version") != JOURNAL_VERSION:
            differences = Differences(["format of its journal"])
        is_same = differences.allow(self._resume)
        if self._overwrite:
            return is_same and bool(header.get("overwrite") or self._resume)
        if not is_same:
            raise differences.refusal(self.path.parent, *_REFUSAL)
        return True


def _add(entry: Mapping[str, Any], table: EpisodeTable) -> None:
    rows = np.array(entry["rows"], int)
    columns = {name: np.array(values, dtype) for name, (dtype, values) in entry["columns"].items()}
    is_whole = {len(values) for values in columns.values()} == {len(rows)}
    if not (is_whole and 0 <= rows.min() <= rows.max() < len(table.done)):
        raise ValueError("The line is damaged.")
    table.add(rows, columns)
