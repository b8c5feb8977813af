"""The `actuator` target: what happens to `ctrl` and to the motors, below the task."""

from shifts.modes.actuator.commands import Backlash, CommandBias, Lag
from shifts.modes.actuator.delay import CommandDelay
from shifts.modes.actuator.failures import Weak
from shifts.modes.actuator.torque_speed import TorqueSpeed

__all__ = ["Backlash", "CommandBias", "CommandDelay", "Lag", "TorqueSpeed", "Weak"]
