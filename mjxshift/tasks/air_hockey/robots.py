"""The two robots: their models, limits and gains."""

import dataclasses
import functools
from pathlib import Path

import mujoco
import numpy as np

from mjxshift.tasks.air_hockey.chain import Chain
from mjxshift.tasks.fancy.models import model_path
from mjxshift.tasks.mjcf import load_mjcf


@dataclasses.dataclass(frozen=True, eq=False)
class Robot:
    """In the scene's `qpos` the arm comes first, then the mallet's joints if any, then the puck.

    Attributes:
        scene_file, arm_file: the models of the robot at the table, and of the arm alone.
        name: what the names of its parts begin with.
        tip: the body whose origin is the end effector.
        home: the angles that an episode starts from.
        stiffness, damping: the gains of the controller, in N m/rad and N m s/rad.
        top_speeds, top_accelerations: in rad/s and rad/s².
        tip_height: that of the end effector above the base when the mallet is on the table.
        has_universal_joint: whether the mallet hangs on two joints of its own.
    """

    scene_file: str
    arm_file: str
    name: str
    tip: str
    home: np.ndarray
    stiffness: np.ndarray
    damping: np.ndarray
    top_speeds: np.ndarray
    top_accelerations: np.ndarray
    tip_height: float
    has_universal_joint: bool

    @property
    def joints(self) -> int:
        return len(self.home)

    @property
    def scene_path(self) -> Path:
        return model_path(f"air_hockey/data/{self.scene_file}")

    @property
    def arm_path(self) -> Path:
        return model_path(f"air_hockey/data/{self.arm_file}")

    @functools.cached_property
    def nominal(self) -> mujoco.MjModel:
        """The scene's model, which is shared and so must stay as it is."""
        return load_mjcf(self.scene_path)

    @functools.cached_property
    def chain(self) -> Chain:
        """It ends at the tip, so the controller knows nothing of a mallet that hangs from there."""
        return Chain.of(self.nominal, f"{self.name}/base", f"{self.name}/{self.tip}")

    @property
    def angle_limits(self) -> np.ndarray:
        """Like the other limits, (2, joints): the lowest values and the highest."""
        return self.nominal.jnt_range[: self.joints].T.copy()

    @property
    def torque_limits(self) -> np.ndarray:
        return self.nominal.actuator_ctrlrange[: self.joints].T.copy()

    @property
    def speed_limits(self) -> np.ndarray:
        return np.outer([-1, 1], self.top_speeds)

    @property
    def acceleration_limits(self) -> np.ndarray:
        return np.outer([-1, 1], self.top_accelerations)


PLANAR = Robot(
    scene_file="planar/single.xml",
    arm_file="planar/planar_robot_1.xml",
    name="planar_robot_1",
    tip="body_ee",
    home=np.array([-1.15570723, 1.30024401, 1.44280414]),
    stiffness=np.array([960.0, 480, 240]),
    damping=np.array([60.0, 20, 4]),
    top_speeds=np.radians([90, 90, 120]),
    top_accelerations=4 * np.radians([90, 90, 120]),
    tip_height=0.1,
    has_universal_joint=False,
)

_IIWA_SPEEDS = np.radians([85, 85, 100, 75, 130, 135, 135])
IIWA = Robot(
    scene_file="iiwas/single.xml",
    arm_file="iiwas/iiwa_only.xml",
    name="iiwa_1",
    tip="striker_joint_link",
    # Where Fancy Gym's inverse kinematics ends, for a tip 0.65 m ahead on a rod that leans by 30°.
    home=np.array([0, -0.19606734516267, 0, -1.84363898087664, 0, 0.97042223794862, 0]),
    stiffness=np.array([1500.0, 1500, 1200, 1200, 1000, 1000, 500]),
    damping=np.array([60, 80, 60, 30, 10, 1, 0.5]),
    top_speeds=_IIWA_SPEEDS,
    top_accelerations=10 * _IIWA_SPEEDS,
    tip_height=0.1645,
    has_universal_joint=True,
)
