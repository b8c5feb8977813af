"""Compiles MJCF files."""

import contextlib
import os
from collections.abc import Iterator

import mujoco

from mjxshift.errors import UsageError


def load_mjcf(path: str | os.PathLike[str]) -> mujoco.MjModel:
    """Returns the compiled model. MuJoCo's notes on deprecated attributes are not shown."""
    try:
        with quiet_mujoco():
            return mujoco.MjModel.from_xml_path(os.fspath(path))
    except ValueError as error:
        raise UsageError(f"Cannot load the model {os.fspath(path)}: {error}") from error


@contextlib.contextmanager
def quiet_mujoco() -> Iterator[None]:
    """MuJoCo prints each warning and appends it to a log file in the current folder."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
