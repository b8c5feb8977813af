"""The rows of a run's episodes as they come in, and the journal that outlives a crash."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mjxshift.errors import UsageError

JOURNAL = "journal.jsonl"
JOURNAL_VERSION = 1


class Ledger:
    """Row `c * episodes + i` of each column is episode i of condition c.

    A column takes memory only for the conditions that have it: most values drawn are rare.
    """

    def __init__(self, conditions: int, episodes: int) -> None:
        self.episodes = episodes
        self.done = np.zeros(conditions * episodes, bool)
        self._columns: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}
        self._has: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}

    def add(self, rows: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        for name, values in columns.items():
            key = name, values.shape[1:]
            if key not in self._columns:
                # The pages of a zeroed array take no memory until they are written.
                self._columns[key] = np.zeros((len(self.done), *key[1]), values.dtype)
                self._has[key] = np.zeros(len(self.done) // self.episodes, bool)
            self._columns[key][rows] = values
            self._has[key][rows // self.episodes] = True
        self.done[rows] = True

    def parts(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yields each column's name, its finished rows and their values."""
        for key, column in self._columns.items():
            rows = np.flatnonzero(self.done & np.repeat(self._has[key], self.episodes))
            yield key[0], rows, column[rows]

    def columns(self, condition: int) -> dict[str, np.ndarray]:
        rows = slice(condition * self.episodes, (condition + 1) * self.episodes)
        return {
            k[0]: column[rows] for k, column in self._columns.items() if self._has[k][condition]
        }


class Journal:
    """A line of JSON that says which run this is, then one for each handful of finished episodes.

    Each line reaches the system at once, and the disk within seconds. One that a crash has cut
    short is dropped. `overwrite` drops them all, unless this very run was begun with it: that is
    the same command again.
    """

    def __init__(self, path: Path, run: Mapping[str, Any], ledger: Ledger, overwrite: bool) -> None:
        self.path, header = path, {"version": JOURNAL_VERSION, **run}
        kept = self._replay(header, ledger, overwrite) if path.exists() else 0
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

    def _replay(self, header: Mapping[str, Any], ledger: Ledger, overwrite: bool) -> int:
        """Fills the ledger, and returns the length of the journal's sound part."""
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
                    ledger.add(np.array(entry["rows"]), columns)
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
