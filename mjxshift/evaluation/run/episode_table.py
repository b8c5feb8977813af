"""The rows of a run's episodes, as they come in."""

from collections.abc import Iterator, Mapping

import numpy as np


class EpisodeTable:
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
        present = [key for key in self._columns if self._has[key][condition]]
        return {key[0]: self._columns[key][rows] for key in present}
