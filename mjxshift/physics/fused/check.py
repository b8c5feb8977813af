"""Compares a newly compiled kernel with C MuJoCo before any result depends on it."""

import copy

import mujoco
import numpy as np

from mjxshift.physics.fused.programs import Programs
from mjxshift.physics.mujoco_engine import write_model_field
from shifts.fields import get_field

_STATES = 24
_STEPS_BETWEEN_STATES = 20
# A broken kernel is wrong by order one; rounding stays far below this.
_TOLERANCE = 2e-3


def disagreement(programs: Programs) -> str | None:
    """Returns what the kernels get wrong, if anything, on a model with every input changed."""
    random = np.random.default_rng(0)
    model = copy.copy(programs.mj_model)
    for field, mask in programs.varying.model.items():
        nominal = np.array(get_field(model, field))
        if nominal.dtype.kind == "f" and not field.endswith(("quat", "axis")):
            factors = np.where(mask, random.uniform(0.95, 1.05, mask.shape), 1)
            write_model_field(model, field, nominal * factors.reshape(nominal.shape))
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    mujoco.mj_resetData(model, data)
    parameters = {
        field: np.reshape(get_field(model, field), mask.shape)
        for field, mask in programs.varying.model.items()
    }

    if programs.constants:
        for field, values in programs.refresh.run(np.ones(1), parameters).items():
            if not _relative_error(values[0], getattr(model, field)) < _TOLERANCE:
                return f"its {field} differs from C MuJoCo's"

    states, changes = [], []
    for _ in range(_STATES):
        data.ctrl = random.uniform(-1, 1, model.nu)
        mujoco.mj_step(model, data, _STEPS_BETWEEN_STATES)
        masks = programs.varying.data
        states.append(
            {name: np.reshape(getattr(data, name), masks[name].shape).copy() for name in masks}
        )
        mujoco.mj_step(model, data)
        changes.append(data.qvel - states[-1]["qvel"])
    buffers = {name: np.stack([state[name] for state in states]) for name in states[0]}
    stepped = programs.step.run(np.ones(_STATES), parameters | buffers)
    errors = list(map(_relative_error, stepped["qvel"] - buffers["qvel"], changes))
    # A state on the very edge of a contact may rightly fall on either side of it.
    if not np.quantile(errors, 0.9) < _TOLERANCE:
        return f"its velocities differ from C MuJoCo's by up to {np.max(errors):.1e} of a step's change"
    return None


def _relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return np.abs(found - expected).max() / (np.abs(expected).max() + 1e-2)
