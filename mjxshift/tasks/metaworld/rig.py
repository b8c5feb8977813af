"""A Meta-World model, with the state in which its arm arrives at the start of an episode."""

import dataclasses
import functools
import importlib.util
from pathlib import Path
from typing import Any

import mujoco

from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.workarounds import SAWYER_WELD, set_welds

DOWNWARDS = ((1.0, 0.0, 1.0, 0.0),)
PADS = ("leftpad", "rightpad")
SETTLING_STEPS = 250
# How a contact sensor reduces its contacts.
_STRONGEST, _NET = 2, 3

Point = tuple[float, float, float]
Box = tuple[Point, Point]


@dataclasses.dataclass(frozen=True)
class Rig:
    """What a task's episodes share.

    Attributes:
        hand_start: where the hand is sent before an episode begins.
        fixture: the body that the task moves about the table, and the place at which it stands
            while the hand gets there.
        touched: a geom whose contact force with each pad goes into `sensordata`.
        reads_strongest: whether that is the strongest contact's force, and not the net one, which
            is quicker. It is part of the model, by whose digest stored runs know their task.
        in_the_way: whether the arm or the loose object can hit the fixture meanwhile. Each reset
            then simulates the arrival, and `rest` serves only for the fixture's geometry.
        flush: two bodies whose faces meet exactly, at any angle of the joint between them. They
            never collide in the original, but rounding to float32 would make a brake of them.
    """

    xml_file: str
    hand_start: Point = (0.0, 0.6, 0.2)
    fixture: tuple[str, Point] | None = None
    touched: str | None = None
    reads_strongest: bool = False
    in_the_way: bool = False
    flush: tuple[str, str] | None = None

    @property
    def summons(self) -> dict[str, Any]:
        """The fields of the data that send the open hand to its start."""
        return {"mocap_pos": [self.hand_start], "mocap_quat": DOWNWARDS, "ctrl": (-1.0, 1.0)}

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """Shared by all environments of the task: do not edit it."""
        # Importing the package would take a second and register its ids with Gymnasium.
        package = importlib.util.find_spec("metaworld")
        assert package is not None and package.origin is not None
        path = Path(package.origin).parent / "assets" / "sawyer_xyz" / self.xml_file
        with quiet_mujoco():
            spec = mujoco.MjSpec.from_file(str(path))
            for pad in PADS if self.touched else ():
                _add_force_sensor(spec, f"{pad}_geom", self.touched, self.reads_strongest)
            if self.flush is not None:
                spec.add_exclude(bodyname1=self.flush[0], bodyname2=self.flush[1])
            mj_model = spec.compile()
        set_welds(mj_model, SAWYER_WELD)
        if self.fixture is not None:
            mj_model.body(self.fixture[0]).pos = self.fixture[1]
        return mj_model

    @functools.cached_property
    def rest(self) -> mujoco.MjData:
        """The data once the hand has arrived, with derived fields one physics step stale."""
        data = mujoco.MjData(self.model)
        for name, value in self.summons.items():
            setattr(data, name, value)
        mujoco.mj_step(self.model, data, SETTLING_STEPS)
        return data

    def posed(self, *last: float) -> mujoco.MjData:
        """Returns the positions of all parts, with the last entries of `qpos` at these values."""
        data = mujoco.MjData(self.model)
        data.qpos[-len(last) :] = last
        mujoco.mj_kinematics(self.model, data)
        return data


def _add_force_sensor(spec: mujoco.MjSpec, first: str, second: str | None, strongest: bool) -> None:
    force, slots = 1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 1
    spec.add_sensor(
        name=f"{first}_force",
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_GEOM,
        objname=first,
        reftype=mujoco.mjtObj.mjOBJ_GEOM,
        refname=second,
        intprm=[force, _STRONGEST if strongest else _NET, slots],
    )
