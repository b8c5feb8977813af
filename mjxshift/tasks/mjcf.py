"""Compiles MJCF files."""

import os

import mujoco

from mjxshift.errors import UsageError
from mjxshift.physics.quiet import quiet_mujoco


def load_mjcf(path: str | os.PathLike[str]) -> mujoco.MjModel:
    """Returns the compiled model. MuJoCo's notes on deprecated attributes are not shown."""
    try:
        with quiet_mujoco():
            return mujoco.MjModel.from_xml_path(os.fspath(path))
    except ValueError as error:
        raise UsageError(f"Cannot load the model {os.fspath(path)}: {error}") from error
