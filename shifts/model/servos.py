"""Where a model holds the gains of its servos and the limits of its actuators.

`torque_limit` is every limit on an actuator's force: its `forcerange`, the `actuatorfrcrange` of
its joint or tendon, and a plain motor's `ctrlrange`. A value is a torque after the gear, and a
lopsided range keeps its shape. A shift cannot switch on a limit that the model lacks, so setting
one on such an actuator is refused. Give it a wide `forcerange` in the model.

`servo_kp` is the stiffness of a position servo, which keeps its target. `servo_kd` is the damping
of a servo, or the gain of a velocity servo. For a servo without damping of its own, as on
Playground's Go1 and G1, it is the joint's `dof_damping`.
"""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from shifts.model.actuator_strength import is_own_code
from shifts.model.fields import get_field
from shifts.model.flags import is_disabled
from shifts.model.slots import Term

_GAIN, _BIAS, _TRN = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtTrn
_GAINS, _BIASES = "actuator_gainprm", "actuator_biasprm"
_ON_JOINTS = [int(_TRN.mjTRN_JOINT), int(_TRN.mjTRN_JOINTINPARENT)]
_SCALAR_JOINTS = [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)]
_GAINS_OF_TARGET = [int(_GAIN.mjGAIN_FIXED), int(_GAIN.mjGAIN_AFFINE), int(_GAIN.mjGAIN_SO3)]
_DC_KP, _DC_KD = 4, 6


def gains(model: mujoco.MjModel, actuator: int) -> tuple[float, float]:
    """Returns an actuator's own kp and kd. Both are 0 if it is no servo."""
    if model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_DCMOTOR):
        kp, kd = model.actuator_gainprm[actuator, [_DC_KP, _DC_KD]]
        return kp, kd
    is_linear = model.actuator_biastype[actuator] in (
        int(_BIAS.mjBIAS_AFFINE),
        int(_BIAS.mjBIAS_SO3),
    )
    if not is_linear or is_own_code(model, actuator):
        return 0.0, 0.0
    kp, kd = -model.actuator_biasprm[actuator, 1:3]
    return kp, kd


def kp_terms(model: mujoco.MjModel, actuator: int) -> Iterator[Term]:
    if not (kp := gains(model, actuator)[0]):
        return
    if model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_DCMOTOR):
        yield Term(_GAINS, (actuator, _DC_KP), 1.0)
        return
    yield Term(_BIASES, (actuator, 1), -1.0)
    yield from _target_terms(model, actuator, kp)


def kd_terms(model: mujoco.MjModel, actuator: int) -> Iterator[Term]:
    """A servo without a kd of its own, as most legged robots have, is damped by its joint."""
    (kp, kd), dof = gains(model, actuator), _dof(model, actuator)
    if not (kp or kd):
        return
    if not kd and dof is not None:
        if any(
            gains(model, other)[1] for other in range(model.nactuator) if _dof(model, other) == dof
        ):
            return
        if model.dof_damping[dof]:
            yield Term("dof_damping", (dof,), _gear(model, actuator) ** 2)
            return
    if model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_DCMOTOR):
        yield Term(_GAINS, (actuator, _DC_KD), 1.0)
        return
    yield Term(_BIASES, (actuator, 2), -1.0)
    if not kp:
        yield from _target_terms(model, actuator, kd)


def limit_terms(
    model: mujoco.MjModel, actuator: int, selected: Sequence[int], shared: dict[str, np.ndarray]
) -> Iterator[Term]:
    """Each range keeps its shape, and its wider end is the limit, after the gear.

    `shared` is what `shared_limits` returns. One counts if all its actuators are `selected`.
    """
    gear = _gear(model, actuator)
    ranges = [("actuator_forcerange", actuator, gear)] * int(model.actuator_forcelimited[actuator])
    for field, bounded in shared.items():
        rows = np.flatnonzero(bounded[actuator] & ~np.delete(bounded, selected, 0).any(0)).tolist()
        ranges += [(field, row, 1.0 if field == "jnt_actfrcrange" else gear) for row in rows]
    if is_limited_by_command(model, actuator):
        force = gear * abs(model.actuator_gainprm[actuator, 0])
        ranges.append(("actuator_ctrlrange", model.actuator_ctrladr[actuator], force))
    for field, row, scale in ranges:
        ends = get_field(model, field)[row]
        limit = np.abs(ends).max() * scale
        for side in np.flatnonzero(ends).tolist() if 0 < limit < np.inf else ():
            yield Term(field, (row, side), ends[side] / limit)


def is_limited_by_command(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether it is a plain motor, whose `ctrlrange` is a range of forces."""
    return bool(
        model.actuator_gaintype[actuator] == int(_GAIN.mjGAIN_FIXED)
        and model.actuator_biastype[actuator] == int(_BIAS.mjBIAS_NONE)
        and model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_NONE)
        and model.actuator_plugin[actuator] < 0
        and model.actuator_ctrllimited[model.actuator_ctrladr[actuator]]
        and not is_disabled(model, "CLAMPCTRL")
    )


def _target_terms(model: mujoco.MjModel, actuator: int, gain: float) -> Iterator[Term]:
    """What must follow a gain for the servo to keep its target. A PID's first gain is its ki."""
    if model.actuator_gaintype[actuator] in _GAINS_OF_TARGET:
        for field in (_GAINS, _BIASES):
            if value := get_field(model, field)[actuator, 0]:
                yield Term(field, (actuator, 0), value / gain)


def _dof(model: mujoco.MjModel, actuator: int) -> int | None:
    """Returns that of the hinge or slide that the actuator drives directly, if it does."""
    joint = model.actuator_trnid[actuator, 0]
    if model.actuator_trntype[actuator] in _ON_JOINTS and model.jnt_type[joint] in _SCALAR_JOINTS:
        return int(model.jnt_dofadr[joint])
    return None


def _gear(model: mujoco.MjModel, actuator: int) -> float:
    gear = model.actuator_gear[model.actuator_outadr[actuator]]
    is_scalar = _dof(model, actuator) is not None
    return float(abs(gear[0]) if is_scalar else np.linalg.norm(gear)) or 1.0
