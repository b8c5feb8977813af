"""Keeps compiled programs for later runs in this process."""

import threading
from collections.abc import Callable, Hashable
from typing import Any


class ProgramCache:
    """Holds the `size` programs that were last used. Threads may share it."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._programs: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Returns the program under `key`, which `make` gives if there is none yet."""
        with self._lock:
            program = self._programs.pop(key, None)
        program = program or make()
        with self._lock:
            self._programs[key] = program
            if len(self._programs) > self._size:
                del self._programs[next(iter(self._programs))]
        return program
