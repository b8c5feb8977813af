"""The robot of the hopper tasks."""

import dataclasses
from typing import ClassVar

import mujoco

from mjxshift.tasks.fancy.jumper import Jumper


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hopper(Jumper):
    """Gymnasium's hopper, with the foot's frame moved to the middle of its capsule."""

    max_episode_steps: int = 250

    robot: ClassVar = "hopper.xml"

    def edit(self, spec: mujoco.MjSpec) -> None:
        foot, middle = spec.body("foot"), spec.geom("foot_geom").pos.copy()
        foot.pos += middle
        for part in (*foot.joints, *foot.geoms):
            part.pos -= middle
