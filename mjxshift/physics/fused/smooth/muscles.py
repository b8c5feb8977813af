"""MuJoCo's muscle: how it activates, and its force by length and velocity."""

from typing import NamedTuple

import mujoco

from mjxshift.physics.fused.algebra import Array
from mjxshift.physics.fused.codegen.tracer import Scalar, clip, maximum, select
from mjxshift.physics.fused.model import Model


class _Muscle(NamedTuple):
    """`length` is in units of `optimum`, at which the force is `peak`."""

    length: Scalar
    optimum: Scalar
    peak: Scalar
    shortest: Scalar
    longest: Scalar
    fastest: Scalar
    passive: Scalar
    braking: Scalar


def activation_rate(parameters: Array, command: Scalar, act: Scalar) -> Scalar:
    rising, falling, blend = parameters[:3]
    excess, factor = clip(command, 0.0, 1.0) - act, 0.5 + 1.5 * clip(act, 0.0, 1.0)
    x = clip(excess / _positive(blend) + 0.5, 0.0, 1.0)
    smooth = x * x * x * (10.0 + x * (6.0 * x - 15.0))
    share = select(blend < mujoco.mjMINVAL, select(excess > 0.0, 1.0, 0.0), smooth)
    return excess / _positive(rising * factor * share + falling / factor * (1.0 - share))


def active_force(
    model: Model, actuator: int, length: Scalar, velocity: Scalar
) -> tuple[Scalar, Scalar]:
    """Returns the force at full activation, and its derivative by the velocity."""
    muscle = _muscle(model, actuator, "actuator_gainprm", length)
    # A bell of four parabolas, from 0 at either end of the range to 1 at the optimum.
    half = select(muscle.length > 1.0, muscle.longest - 1.0, 1.0 - muscle.shortest) * 0.5
    away = abs(muscle.length - 1.0) / _positive(half)
    rest = maximum(0.0, 2.0 - away)
    bell = select(away < 1.0, 1.0 - 0.5 * away * away, 0.5 * rest * rest)
    within = (muscle.length > muscle.shortest) & (muscle.length < muscle.longest)
    strength = -muscle.peak * select(within, bell, 0.0)

    unit = 1.0 / _positive(muscle.optimum * muscle.fastest)
    speed, extra = velocity * unit, muscle.braking - 1.0
    ahead, short = maximum(0.0, speed + 1.0), maximum(0.0, extra - speed)
    stretching = muscle.braking - short * short / _positive(extra), 2.0 * short / _positive(extra)
    factor, slope = select(speed > 0.0, stretching, (ahead * ahead, 2.0 * ahead))
    return strength * factor, strength * slope * unit


def passive_force(
    model: Model, actuator: int, length: Scalar, velocity: Scalar
) -> tuple[Scalar, Scalar]:
    """Returns the force of the stretched tissue, and its derivative by the velocity."""
    muscle = _muscle(model, actuator, "actuator_biasprm", length)
    stretch = maximum(0.0, muscle.length - 1.0) / _positive((muscle.longest - 1.0) * 0.5)
    curve = select(stretch < 1.0, 0.5 * stretch * stretch, stretch - 0.5)
    return -muscle.peak * muscle.passive * curve, 0.0


def _muscle(model: Model, actuator: int, field: str, length: Scalar) -> _Muscle:
    low, high, force, scale, *shape = model[field][actuator, :9]
    shortest, longest = model["actuator_lengthrange"][actuator]
    optimum = (longest - shortest) / _positive(high - low)
    peak = select(force < 0.0, scale / _positive(model["actuator_acc0"][actuator]), force)
    return _Muscle(low + (length - shortest) / _positive(optimum), optimum, peak, *shape)


def _positive(divisor: Scalar) -> Scalar:
    return maximum(mujoco.mjMINVAL, divisor)
