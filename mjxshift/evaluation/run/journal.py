"""The finished episodes of a run, on disk, so that it can go on after a crash."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.errors import UsageError
from mjxshift.evaluation.run.episode_table import EpisodeTable

JOURNAL = "journal.jsonl"
JOURNAL_VERSION = 1


class Journal:
    """A line of JSON that says which run this is, then one for each handful of finished episodes.

    Each line reaches the system at once, and the disk within seconds. One that a crash has cut
    short is dropped. `overwrite` drops them all, unless this very run was begun with it: that is
    the same command again.
    """

    def __init__(
        self, path: Path, run: Mapping[str, Any], table: EpisodeTable, overwrite: bool
    ) -> None:
        self.path, header = path, {"version": JOURNAL_VERSION, **run}
        kept = self._replay(header, table, overwrite) if path.exists() else 0
        self._file = path.open("ab", buffering=0)
        self._file.truncate(kept)
        self._synced = time.monotonic()
        if not kept:
            self._write(header | {"overwrite": overwrite})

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

    def _replay(self, header: Mapping[str, Any], table: EpisodeTable, overwrite: bool) -> int:
        """Fills the table, and returns the length of the journal's sound part."""
        length = 0
        with self.path.open("rb") as file:
            for line in file:
                try:
                    entry = json.loads(line)
                except ValueError:
                    break
                if not line.endswith(b"\n"):
                    break
                if length:
                    columns = {n: np.array(v, dtype) for n, (dtype, v) in entry["columns"].items()}
                    table.add(np.array(entry["rows"]), columns)
                elif overwrite and entry != {**header, "overwrite": True}:
                    break
                elif differing := [key for key in header if entry.get(key) != header[key]]:
                    raise UsageError(
                        f"{self.path.parent} holds an unfinished run with another "
                        f"{' and '.join(differing)}. Repeat its command to finish it, choose "
                        "another folder, or overwrite it (--overwrite)."
                    )
                length += len(line)
        return length
