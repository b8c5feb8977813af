"""What to write so that an actuator gives a multiple of its force, in every state.

This multiplies the force of an actuator in every state, and with it its `forcerange` and the
`actuatorfrcrange` of its joint or tendon. A servo keeps its target. The parameter can only be
multiplied, and a factor of 0 is a dead motor.

It leaves gravity compensation and an actuator's own `damping` and `armature` alone. It warns of an
`ff` input, which it cannot scale, and of a robot that a mocap body leads, as in Meta-World. It
refuses an actuator that a plugin or a callback computes.
"""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from shifts.errors import ShiftError
from shifts.model.entities import shown_names
from shifts.model.fields import get_field
from shifts.model.mobility import driven_joints
from shifts.model.slots import SHARED, Slot, owners_of
from shifts.pytree import Constant

_GAIN, _BIAS, _TRN = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtTrn
_GAINS, _BIASES, _DYNAMICS = "actuator_gainprm", "actuator_biasprm", "actuator_dynprm"

# The power of the factor that each column takes. A DC motor's current follows 1 / resistance. Its
# controller's gains, cogging, friction and thermal constants change so that the voltage, the
# bristles and the temperature stay as they were.
_DC_MOTOR = {
    _GAINS: {0: -1, 4: 1, 5: 1, 6: 1},
    _BIASES: {0: 1, 3: 1, 4: 1},
    _DYNAMICS: {1: 1, 2: -1, 3: 1, 5: 1, 6: 1},
}
# A DC motor's parameters decide which states it has, so even a dead one must keep them above 0.
_LEAST_SHARE = 1e-9


def strength_slots(
    model: mujoco.MjModel,
    actuators: Sequence[int],
    limits: dict[str, np.ndarray],
    with_zeros: bool = False,
) -> tuple[Slot, ...]:
    """`limits` is what `shared_limits` returns. One follows if all its actuators are selected.

    `with_zeros` takes in terms that are 0 in the model, to which another shift may give a value.
    """
    fields = (_GAINS, _BIASES, _DYNAMICS, "actuator_forcerange")
    powers = {field: np.zeros(get_field(model, field).shape, int) for field in fields}
    for actuator in actuators:
        for field, columns in _force_terms(model, actuator):
            powers[field][actuator, list(columns)] = list(columns.values())
    owners = owners_of(model.nactuator, actuators)
    slots = [_own_slot(model, field, powers[field], owners, with_zeros) for field in fields]
    for field, bounded in limits.items():
        selected = bounded[list(actuators)]
        follows = selected.any(0) & (selected.sum(0) == bounded.sum(0))
        shared = Constant(np.where(selected.sum(0) > 1, SHARED, selected.argmax(0)))
        mask = Constant(np.outer(follows, [True, True]))
        slots.append(Slot(field, mask, Constant(get_field(model, field)), shared))
    return tuple(slot for slot in slots if slot.mask.array.any()) or (slots[0],)


def shared_limits(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Returns which actuators each joint's and tendon's force limit bounds: (actuators, rows)."""
    on_joints = np.zeros((model.nactuator, model.njnt), bool)
    if model.jnt_actfrclimited.any():
        on_joints = driven_joints(model)
    pulls = model.actuator_trntype == int(_TRN.mjTRN_TENDON)
    on_tendons = pulls[:, None] & (model.actuator_trnid[:, :1] == np.arange(model.ntendon))
    return {
        "jnt_actfrcrange": on_joints & model.jnt_actfrclimited.astype(bool),
        "tendon_actfrcrange": on_tendons & model.tendon_actfrclimited.astype(bool),
    }


def is_own_code(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether a plugin or a callback computes the actuator's force."""
    return bool(
        model.actuator_plugin[actuator] >= 0
        or model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_USER)
        or model.actuator_biastype[actuator] == int(_BIAS.mjBIAS_USER)
    )


def _force_terms(model: mujoco.MjModel, actuator: int) -> Iterator[tuple[str, dict[int, int]]]:
    if is_own_code(model, actuator):
        raise ShiftError(
            f"A plugin or a callback computes the force of "
            f"{shown_names(model, 'actuator')[actuator]}, so no field of the model holds its "
            "strength. Leave it out of 'index'."
        )
    if model.actuator_forcelimited[actuator]:
        yield "actuator_forcerange", {0: 1, 1: 1}
    if model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_DCMOTOR):
        yield from _DC_MOTOR.items()
        return
    is_muscle = {
        _GAINS: model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_MUSCLE),
        _BIASES: model.actuator_biastype[actuator] == int(_BIAS.mjBIAS_MUSCLE),
    }
    for field in is_muscle:
        # A muscle with a negative `force` takes its peak force from `scale`.
        peak = 3 if get_field(model, field)[actuator, 2] < 0 else 2
        yield field, {peak: 1} if is_muscle[field] else {0: 1, 1: 1, 2: 1}


def _own_slot(
    model: mujoco.MjModel, field: str, powers: np.ndarray, owners: Constant, with_zeros: bool
) -> Slot:
    nominal = get_field(model, field)
    mask = (powers != 0) & (nominal != 0)
    is_dc_motor = (model.actuator_gaintype == int(_GAIN.mjGAIN_DCMOTOR))[:, None]
    of_dc_motor = mask & is_dc_motor
    if with_zeros and mask.any():
        mask |= (powers != 0) & ~is_dc_motor
    if not of_dc_motor.any():
        return Slot(field, Constant(mask), Constant(nominal), owners)
    ends = np.sort([nominal * _LEAST_SHARE, nominal / _LEAST_SHARE], axis=0)
    limits = np.where(of_dc_motor, ends, np.reshape([-np.inf, np.inf], (2, 1, 1)))
    powers = np.where(mask, powers, 1)
    return Slot(
        field, Constant(mask), Constant(nominal), owners, Constant(powers), Constant(limits)
    )
