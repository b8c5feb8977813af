"""Compiles MJCF files."""

import os
import warnings
from collections.abc import Callable

import mujoco

from mjxshift.errors import UsageError
from mjxshift.physics.quiet import quiet_mujoco


def load_mjcf(
    path: str | os.PathLike[str], edit: Callable[[mujoco.MjSpec], object] | None = None
) -> mujoco.MjModel:
    """Returns the compiled model, after `edit` has changed its `MjSpec`.

    MuJoCo's notes on deprecated attributes are not shown.
    """
    file = os.path.expanduser(path)
    if not os.path.isfile(file):
        raise UsageError(f"Cannot load the model: there is no file {os.path.abspath(file)}.")
    try:
        with quiet_mujoco(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is deprecated", UserWarning)
            if edit is None:
                return mujoco.MjModel.from_xml_path(file)
            spec = mujoco.MjSpec.from_file(file)
            edit(spec)
            return spec.compile()
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"Cannot load the model {file}: {error}") from error
