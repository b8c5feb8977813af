"""Compares new kernels with C MuJoCo, on each device, before any result rests on them."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

import mujoco
import numpy as np

from mjxshift.physics.fused.codegen.kernel import Kernel, LaunchError
from mjxshift.physics.fused.kernels import NO_ADVANCE, ModelKernels
from mjxshift.physics.mujoco_engine import write_model_field
from mjxshift.physics.quiet import quiet_mujoco
from shifts.model.fields import Masks, get_field

Batch = dict[str, np.ndarray]

_STATES = 24
_STEPS_BETWEEN_STATES = 20
# A broken kernel is wrong by order one; rounding stays far below this.
_TOLERANCE = 2e-3
# A state on the very edge of a contact may rightly fall on either side of it.
_STATES_EXCUSED = 2


def disagreement(kernels: ModelKernels) -> str | None:
    """Returns what the kernels get wrong, if anything, on a model with every input changed."""
    try:
        with quiet_mujoco():
            return next(_faults(kernels), None)
    except LaunchError as error:
        return f"it could not be launched: {error}"


def _faults(kernels: ModelKernels) -> Iterator[str]:
    random, masks = np.random.default_rng(0), kernels.varying
    model = _varied(kernels.mj_model, masks.model, random)
    data, records = mujoco.MjData(model), []
    for _ in range(_STATES):
        data.ctrl = random.uniform(-1, 1, model.nu)
        mujoco.mj_step(model, data, _STEPS_BETWEEN_STATES)
        start = _read(data, masks.data) | _read(model, masks.model)
        at_start = _after(mujoco.mj_forward, model, data, masks.data)
        records.append((start, at_start, _after(mujoco.mj_step, model, data, masks.data)))
    start, at_start, stepped = map(_stacked, zip(*records, strict=True))

    if kernels.constants:
        yield from _differences(kernels.refresh, 1, start, start, kernels.constants)
    yield from _differences(kernels.step, 1, start, stepped, ("qpos", "qvel", *kernels.outputs))
    if kernels.outputs:
        yield from _differences(kernels.forward, NO_ADVANCE, start, at_start, kernels.outputs)


def _varied(nominal: mujoco.MjModel, masks: Masks, random: np.random.Generator) -> mujoco.MjModel:
    model = copy.copy(nominal)
    for field, mask in masks.items():
        values = np.array(get_field(model, field))
        if values.dtype.kind == "f" and not field.endswith(("quat", "axis")):
            factors = np.where(mask, random.uniform(0.95, 1.05, mask.shape), 1)
            write_model_field(model, field, values * factors.reshape(values.shape))
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def _after(advance: Any, model: mujoco.MjModel, data: mujoco.MjData, masks: Masks) -> Batch:
    advance(model, data)
    mujoco.mj_subtreeVel(model, data)
    mujoco.mj_rnePostConstraint(model, data)
    return _read(data, masks)


def _read(owner: Any, masks: Masks) -> Batch:
    return {name: np.array(get_field(owner, name)).reshape(m.shape) for name, m in masks.items()}


def _stacked(records: tuple[Batch, ...]) -> Batch:
    return {name: np.stack([record[name] for record in records]) for name in records[0]}


def _differences(
    kernel: Kernel, steps: int, start: Batch, expected: Batch, fields: Collection[str]
) -> Iterator[str]:
    # Were the derived fields passed in, a kernel that only copied them would pass.
    derived = {field: np.array(np.nan) for field in fields if field not in ("qpos", "qvel")}
    for found in kernel.run(np.full(_STATES, steps), start | derived):
        for field in fields:
            signal = expected[field] - start[field] if field == "qvel" else expected[field]
            errors = np.abs(found[field] - expected[field]).reshape(_STATES, -1).max(1)
            error = np.sort(errors)[-1 - _STATES_EXCUSED] / (np.abs(signal).max() + 1e-2)
            if not error < _TOLERANCE:
                yield f"its {field} differs from C MuJoCo's by a share of {error:.1e}"
