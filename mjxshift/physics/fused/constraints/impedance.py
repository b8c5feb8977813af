"""MuJoCo's soft-constraint model: from `solref` and `solimp` to a row's weight and target."""

import math
from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array
from mjxshift.physics.fused.codegen.tracer import Scalar, clip, maximum, minimum, select, sqrt
from mjxshift.physics.fused.model import Model

_DIGITS = 40


class Softness(NamedTuple):
    """A row wants the acceleration `-stiffness * violation - damping * velocity`.

    `weight` is its `efc_D`.
    """

    weight: Scalar
    stiffness: Scalar
    damping: Scalar


def softness(
    model: Model, solref: Array, solimp: Array, inverse_weight: Scalar, violation: Scalar
) -> Softness:
    """`violation` is the distance less the margin, the size of an equality's error, or zero."""
    deepest = clip(solimp[1], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    time_constant, ratio = solref
    is_standard = time_constant > 0.0
    if model.enabled("REFSAFE"):
        time_constant = maximum(time_constant, model["opt.timestep"] * 2.0)
    scale = maximum(mujoco.mjMINVAL, _power(deepest * time_constant * ratio, 2))
    stiffness = select(is_standard, 1.0 / scale, -solref[0] / (deepest * deepest))
    period = maximum(mujoco.mjMINVAL, deepest * time_constant)
    damping = select(ratio > 0.0, 2.0 / period, -ratio / deepest)
    impedance = _impedance(solimp, violation)
    weight = impedance / maximum(mujoco.mjMINVAL, (1.0 - impedance) * inverse_weight)
    return Softness(weight, impedance * stiffness, damping)


def _impedance(solimp: Array, violation: Scalar) -> Scalar:
    start, end, middle = (clip(solimp[i], mujoco.mjMINIMP, mujoco.mjMAXIMP) for i in (0, 1, 3))
    width, power = solimp[2], max(1.0, solimp[4])
    depth = minimum(1.0, abs(violation) / maximum(mujoco.mjMINVAL, width))
    rising = _power(depth, power) / _power(middle, power - 1)
    levelling = 1.0 - _power(1.0 - depth, power) / _power(1.0 - middle, power - 1)
    share = select(width > mujoco.mjMINVAL, select(depth > middle, levelling, rising), 0.5)
    return start + share * (end - start)


def _power(base: Scalar, exponent: float) -> Scalar:
    """The binary digits of the exponent's fraction pick among repeated square roots."""
    result, fraction = (
        math.prod([base] * int(exponent), start=1.0),
        round(exponent % 1 * 2**_DIGITS),
    )
    for digit in reversed(range(_DIGITS)):
        base = sqrt(base) if fraction else base
        if fraction >> digit:
            result, fraction = result * base, fraction - 2**digit
    return result
