"""Keeps the compiled programs that were last used, for later runs in this process."""

import functools
from collections.abc import Callable
from typing import Any


def cached_program(key: Any, make: Callable[[], Any]) -> Any:
    """Returns the program under `key`, which `make` gives if there is none yet. None keeps none."""
    slot = [] if key is None else _slot(key)
    if not slot:
        slot.append(make())
    return slot[0]


@functools.lru_cache(maxsize=64)
def _slot(key: Any) -> list[Any]:
    return []
