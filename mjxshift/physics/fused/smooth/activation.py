"""`act`: the state between an actuator's command and its force. `RATES` lists its dynamics."""

import math
from collections.abc import Callable

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import TINY, Array
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    clip,
    is_zero,
    maximum,
    minimum,
    nearest_integer,
    select,
)
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth import muscles
from mjxshift.physics.fused.smooth.transmissions import full_turn

_KIND = mujoco.mjtDyn
STATELESS = int(_KIND.mjDYN_NONE)
# After this many time constants nothing is left, even in float64.
_SETTLED = 40.0
_HALVINGS, _TERMS = 8, 10


def _filter(parameters: Array, command: Scalar, act: Scalar) -> Scalar:
    return (command - act) / maximum(mujoco.mjMINVAL, parameters[0])


RATES: dict[int, Callable[[Array, Scalar, Scalar], Scalar]] = {
    int(_KIND.mjDYN_INTEGRATOR): lambda parameters, command, act: command,
    int(_KIND.mjDYN_FILTER): _filter,
    int(_KIND.mjDYN_FILTEREXACT): _filter,
    int(_KIND.mjDYN_MUSCLE): muscles.activation_rate,
}


def is_disabled(mj: mujoco.MjModel, actuator: int) -> bool:
    group = int(mj.actuator_group[actuator])
    return group >= 0 and bool(mj.opt.disableactuator >> group & 1)


def activation_rate(model: Model, actuator: int, command: Scalar, act: Scalar) -> Scalar:
    """Returns the actuator's `act_dot`."""
    kind = model.mj.actuator_dyntype[actuator]
    if kind != int(_KIND.mjDYN_INTEGRATOR):
        command = nearest_setpoint(model, actuator, command, act)
    return RATES[kind](model["actuator_dynprm"][actuator], command, act)


def next_activation(model: Model, actuator: int, act: Scalar, rate: Scalar) -> Scalar:
    """Returns the actuator's activation a timestep later."""
    mj, span = model.mj, model["opt.timestep"]
    if mj.actuator_dyntype[actuator] == int(_KIND.mjDYN_FILTEREXACT):
        lag = maximum(mujoco.mjMINVAL, model["actuator_dynprm"][actuator, 0])
        span = lag * _decayed(span / lag)
    act = act + rate * span
    if mj.actuator_actlimited[actuator]:
        return clip(act, *model["actuator_actrange"][actuator])
    return act


def next_activations(model: Model, act: Array, act_dot: Array, lengths: Array) -> Array:
    """Returns `act` after a step. `lengths` is `actuator_length`; the others are shaped (na,)."""
    mj, after = model.mj, act.copy()
    for actuator in np.flatnonzero(mj.actuator_actnum * model.enabled("ACTUATION")).tolist():
        slot = mj.actuator_actadr[actuator]
        rate = 0.0 if is_disabled(mj, actuator) else act_dot[slot]
        moved = next_activation(model, actuator, act[slot], rate)
        after[slot] = nearest_setpoint(model, actuator, moved, lengths[actuator])
    return after


def nearest_setpoint(model: Model, actuator: int, setpoint: Scalar, near: Scalar) -> Scalar:
    """A position servo that can turn for ever takes the short way to its setpoint."""
    period = _period(model, actuator)
    if is_zero(period):
        return setpoint
    return setpoint - nearest_integer((setpoint - near) / maximum(TINY, period)) * period


def keeps_an_angle(model: Model) -> Mask:
    """Whether any activation is such a servo's setpoint."""
    stateful = np.flatnonzero(model.mj.actuator_actnum * model.enabled("ACTUATION")).tolist()
    return sum((_period(model, actuator) for actuator in stateful), 0.0) > 0.0


def _period(model: Model, actuator: int) -> Scalar:
    """Returns the difference between setpoints that mean the same; 0 if no two do."""
    mj = model.mj
    if (
        mj.actuator_gaintype[actuator] != int(mujoco.mjtGain.mjGAIN_FIXED)
        or mj.actuator_biastype[actuator] != int(mujoco.mjtBias.mjBIAS_AFFINE)
        or mj.actuator_dyntype[actuator] == int(_KIND.mjDYN_MUSCLE)
    ):
        return 0.0
    mismatch = model["actuator_gainprm"][actuator, 0] + model["actuator_biasprm"][actuator, 1]
    return select(abs(mismatch) > 0.0, 0.0, full_turn(model, actuator))


def _decayed(time: Scalar) -> Scalar:
    """Returns `1 - exp(-time)` for a time that is not negative, from a series at a small part."""
    part, share = minimum(_SETTLED, time) * 0.5**_HALVINGS, 0.0
    for term in range(_TERMS, 0, -1):
        share = (1 / math.factorial(term) - share) * part
    for _ in range(_HALVINGS):
        share = share * (2.0 - share)
    return share
