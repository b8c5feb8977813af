"""Compiles MJCF files."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import mujoco

from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.physics.quiet import quiet_mujoco


def load_mjcf(
    path: str | os.PathLike[str],
    edit: Callable[[mujoco.MjSpec], object] | None = None,
    assets: Mapping[str, bytes] | PathLike | None = None,
) -> mujoco.MjModel:
    """Returns the compiled model of an MJCF file, without MuJoCo's notes on deprecations.

    Args:
        path: the file.
        edit: a function that changes the model's `MjSpec` before it is compiled.
        assets: the meshes, textures and included files that do not lie where the model says. Give
            their contents by name, or a folder that has them at any depth, such as a robot's in
            Menagerie. An asset takes precedence over any file of the same bare name that an
            included file or a `meshdir` leads to.
    """
    file = os.path.expanduser(path)
    if not os.path.isfile(file):
        raise UsageError(f"Cannot load the model: there is no file {os.path.abspath(file)}.")
    contents = dict(assets or {}) if isinstance(assets, Mapping | None) else _files(assets, file)
    try:
        with quiet_mujoco(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is deprecated", UserWarning)
            if edit is None:
                return mujoco.MjModel.from_xml_path(file, contents or None)
            spec = mujoco.MjSpec.from_file(file, contents or None, contents or None)
            edit(spec)
            return spec.compile()
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"Cannot load the model {file}: {error}") from error


def _files(folder: PathLike, model: str) -> dict[str, bytes]:
    """MuJoCo looks an asset up by its bare name, and before it looks beside the model."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise UsageError(f"Cannot load the model: there is no folder {root.absolute()} of assets.")
    named = re.findall(r"""file\s*=\s*["']([^"']+)""", Path(model).read_text("utf-8", "replace"))
    beside = [*Path(model).parent.iterdir(), *(Path(model).parent / file for file in named)]
    own = {path.name.lower() for path in beside if path.is_file()}
    contents: dict[str, bytes] = {}
    for path in root.rglob("*"):
        if path.is_file() and (name := path.name.lower()) not in own:
            content = path.read_bytes()
            if contents.setdefault(name, content) != content:
                raise UsageError(
                    f"{root} has several files named {path.name}, which MuJoCo cannot tell apart. "
                    "Give a folder with one of them, or the assets as their contents by name."
                )
    return contents
