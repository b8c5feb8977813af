"""Keeps MuJoCo from printing its warnings and appending them to a file in the current folder."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import mujoco

# The handler is global, so the first thread to come replaces it and the last to go puts it back.
_lock = threading.Lock()
_users = 0
_replaced: Any = None


@contextlib.contextmanager
def quiet_mujoco() -> Iterator[None]:
    global _users, _replaced
    with _lock:
        if not _users:
            _replaced = mujoco.get_mju_user_warning()
            mujoco.set_mju_user_warning(_ignore)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                mujoco.set_mju_user_warning(_replaced)


def _ignore(message: str) -> None:
    pass
