"""Meta-World before 3.1.2 and Gymnasium-Robotics' Fetch need a repair to run on MuJoCo 4.2.

Loading an original repairs its package, if the installed version has the fault. A native task
imports neither package. To run those packages yourself, call `repair_metaworld()` or
`repair_robotics()` from `mjxshift.tasks.workarounds` first. Importing that module changes nothing.
"""

import functools
import importlib.metadata
import types
from typing import Any

import mujoco
import numpy as np
from packaging.version import Version

SAWYER_WELD = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, 5.0)
"""Meta-World's weld of the hand to the mocap body: no offset, no turn, a torque scale of 5."""


def set_welds(mj_model: mujoco.MjModel, values: tuple[float, ...]) -> None:
    """Writes the first entries of every weld, such that `mj_setConst` leaves them alone."""
    welds = mj_model.eq_type == int(mujoco.mjtEq.mjEQ_WELD)
    mj_model.eq_data[welds, : len(values)] = values
    # A twelfth entry other than 0 has `mj_setConst` work out the relative pose anew, which
    # would tear the hand from its target at the first shift of a mass or a position.
    mj_model.eq_data[welds, 11:] = 0.0


@functools.cache
def repair_metaworld() -> None:
    """Before 3.1.2 it writes 11 numbers to a weld, which has had 12 since MuJoCo 3.17."""
    if Version(importlib.metadata.version("metaworld")) >= Version("3.1.2"):
        return
    from metaworld.sawyer_xyz_env import SawyerMocapBase

    SawyerMocapBase.reset_mocap_welds = lambda self: set_welds(self.model, SAWYER_WELD)


class _MujocoWithIntegerJointTypes:
    mjtJoint = types.SimpleNamespace(
        **{name: int(member) for name, member in mujoco.mjtJoint.__members__.items()}
    )

    def __getattr__(self, name: str) -> Any:
        # Kept as an attribute, so that only the first use pays for the detour.
        setattr(self, name, getattr(mujoco, name))
        return getattr(mujoco, name)


@functools.cache
def repair_robotics() -> None:
    """It asserts that a NumPy integer is among joint types, which fails since MuJoCo 3.12."""
    from gymnasium_robotics.utils import mujoco_utils

    spec = mujoco.MjSpec()
    body = spec.worldbody.add_body()
    body.add_joint(name="hinge")
    body.add_geom(size=np.ones(3))
    mj_model = spec.compile()
    try:
        mujoco_utils.get_joint_qpos(mj_model, mujoco.MjData(mj_model), "hinge")
    except AssertionError:
        mujoco_utils.mujoco = _MujocoWithIntegerJointTypes()
