"""What Gymnasium's MuJoCo tasks share."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import mujoco

from mjxshift.core.task import Task
from mjxshift.tasks.mjcf import load_mjcf

_ASSETS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


@dataclasses.dataclass(frozen=True, kw_only=True)
class GymnasiumTask(Task):
    """`xml_file` is one of Gymnasium's own, or a path that begins with `.`, `/` or `~`."""

    xml_file: str
    default_camera_config: Mapping[str, Any] | None = dataclasses.field(default=None, hash=False)

    def make_model(self) -> mujoco.MjModel:
        is_path = self.xml_file.startswith((".", "~"))
        return load_mjcf(Path(self.xml_file).expanduser() if is_path else _ASSETS / self.xml_file)
