"""Whether the fused engine covers a model, found without compiling it."""

import mujoco

from mjxshift.physics.fused.coverage import unsupported
from shifts.model.fields import Writes


def refusals(model: mujoco.MjModel) -> list[str]:
    """The features in the way of a task that reads the model's sensors."""
    return unsupported(model, Writes(), ["sensordata"])
