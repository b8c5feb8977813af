"""The force of each actuator, a gain times its input plus a bias, and the limits on it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array, array, zeros
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, clip, select
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth import muscles
from mjxshift.physics.fused.smooth.activation import (
    activation_rate,
    is_disabled,
    nearest_setpoint,
    next_activation,
)
from mjxshift.physics.fused.smooth.lines import Drag, Line
from mjxshift.physics.fused.smooth.transmissions import ON_JOINTS, ON_TENDONS, actuators_on

Law = Callable[[Model, int, Scalar, Scalar], tuple[Scalar, Scalar]]
"""From an actuator's length and velocity to a value, and its derivative by the velocity."""


class Actuation(NamedTuple):
    """`actuator_length` and `actuator_force` (`efforts`) are (nu,); `force` is `qfrc_actuator`."""

    lines: list[Line]
    lengths: Array
    efforts: Array
    force: Array
    drags: list[Drag]
    act_dot: Array


def _affine(
    field: str, model: Model, actuator: int, length: Scalar, velocity: Scalar
) -> tuple[Scalar, Scalar]:
    terms = model[field][actuator, :3]
    return terms @ array(1.0, length, velocity), terms[2]


GAINS: dict[int, Law] = {
    int(mujoco.mjtGain.mjGAIN_FIXED): lambda model, n, *_: (model["actuator_gainprm"][n, 0], 0.0),
    int(mujoco.mjtGain.mjGAIN_AFFINE): partial(_affine, "actuator_gainprm"),
    int(mujoco.mjtGain.mjGAIN_MUSCLE): muscles.active_force,
}
BIASES: dict[int, Law] = {
    int(mujoco.mjtBias.mjBIAS_NONE): lambda *_: (0.0, 0.0),
    int(mujoco.mjtBias.mjBIAS_AFFINE): partial(_affine, "actuator_biasprm"),
    int(mujoco.mjtBias.mjBIAS_MUSCLE): muscles.passive_force,
}


def actuation(
    model: Model, lines: list[Line], qvel: Array, ctrl: Array, act: Array, gravcomp: Array
) -> Actuation:
    """`gravcomp` is `qfrc_gravcomp`, which some joints get from their actuators."""
    mj, lengths = model.mj, array(*(line.length for line in lines))
    efforts, slopes, force, act_dot = zeros(mj.nu), zeros(mj.nu), zeros(mj.nv), zeros(mj.na)
    if not model.enabled("ACTUATION"):
        # MuJoCo then leaves `actuator_velocity` at zero.
        still = [Line(length, zeros(mj.nv)) for length in lengths]
        return Actuation(still, lengths, efforts, force, [], act_dot)
    for actuator, line in enumerate(lines):
        signal, slot = ctrl[actuator], mj.actuator_actadr[actuator]
        if mj.actuator_ctrllimited[actuator] and model.enabled("CLAMPCTRL"):
            signal = clip(signal, *model["actuator_ctrlrange"][actuator])
        if slot >= 0:
            act_dot[slot], signal = activation_rate(model, actuator, signal, act[slot]), act[slot]
            if mj.actuator_actearly[actuator]:
                signal = next_activation(model, actuator, signal, act_dot[slot])
        if not is_disabled(mj, actuator):
            efforts[actuator], slopes[actuator] = _effort(model, actuator, line, qvel, signal)

    limited = {
        tendon: actuators_on(mj, ON_TENDONS, tendon)
        for tendon in np.flatnonzero(mj.tendon_actfrclimited).tolist()
    }
    for tendon, pulling in limited.items():
        total = sum(efforts[pulling], 0.0)
        allowed, free = _limited(total, model["tendon_actfrcrange"][tendon])
        efforts[pulling] *= select(free, 1.0, allowed / select(abs(total) > TINY, total, 1.0))
    # A saturated force no longer depends on the velocity.
    for actuator in np.flatnonzero(mj.actuator_forcelimited).tolist():
        limits = model["actuator_forcerange"][actuator]
        efforts[actuator], free = _limited(efforts[actuator], limits)
        slopes[actuator] = select(free, slopes[actuator], 0.0)
    for tendon, pulling in limited.items():
        # The sum is judged anew, as the actuators' own limits may have taken it off the tendon's.
        limits, margin = model["tendon_actfrcrange"][tendon], max(1e-10, 100 * model.graph.epsilon)
        _, free = _limited(sum(efforts[pulling], 0.0), limits + abs(limits) * [margin, -margin])
        slopes[pulling] = select(free, slopes[pulling], zeros(len(pulling)))
    for line, effort in zip(lines, efforts, strict=True):
        force += line.jacobian * effort
    force += np.where(mj.jnt_actgravcomp[mj.dof_jntid], gravcomp, 0.0)
    for joint in np.flatnonzero(mj.jnt_actfrclimited).tolist():
        dof, direct = mj.jnt_dofadr[joint], actuators_on(mj, ON_JOINTS, joint)
        force[dof], free = _limited(force[dof], model["jnt_actfrcrange"][joint])
        slopes[direct] = select(free, slopes[direct], zeros(len(direct)))
    drags = [Drag(line.jacobian, -slope) for line, slope in zip(lines, slopes, strict=True)]
    return Actuation(lines, lengths, efforts, force, drags, act_dot)


def _effort(
    model: Model, actuator: int, line: Line, qvel: Array, signal: Scalar
) -> tuple[Scalar, Scalar]:
    """Returns an actuator's force, and its derivative by the actuator's velocity."""
    mj, state = model.mj, (model, actuator, line.length, line.jacobian @ qvel)
    gain, gain_slope = GAINS[mj.actuator_gaintype[actuator]](*state)
    bias, bias_slope = BIASES[mj.actuator_biastype[actuator]](*state)
    signal = nearest_setpoint(model, actuator, signal, line.length)
    return gain * signal + bias, gain_slope * signal + bias_slope


def _limited(force: Scalar, limits: Array) -> tuple[Scalar, Mask]:
    """Returns the clipped force, and the lanes in which it is not saturated."""
    return clip(force, *limits), (force > limits[0]) & (force < limits[1])
