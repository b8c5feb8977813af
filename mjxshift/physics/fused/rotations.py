"""Angles, quaternions and rotation matrices. Polynomials stand in for a maths library."""

import math

import numpy as np

from mjxshift.physics.fused.algebra import Array, array, cross, identity, norm, snapped
from mjxshift.physics.fused.codegen.tracer import (
    Scalar,
    Value,
    maximum,
    nearest_integer,
    select,
    sqrt,
)

# Pi in parts, the first so short that its whole multiples are exact in float32.
_PI_PARTS = (3.140625, math.pi - 3.140625)
_TAYLOR_TERMS = {32: 7, 64: 12}
_SMALLEST_ANGLE = 1e-15


def sine_cosine(angle: Scalar) -> tuple[Scalar, Scalar]:
    if not isinstance(angle, Value):
        return math.sin(angle), math.cos(angle)
    half_turns = nearest_integer(angle * (1 / math.pi))
    rest = angle - half_turns * _PI_PARTS[0] - half_turns * _PI_PARTS[1]
    odd = half_turns - nearest_integer(half_turns * 0.5) * 2.0
    sign = 1.0 - odd * odd * 2.0
    square = rest * rest
    sine: Scalar = 0.0
    cosine: Scalar = 0.0
    for term in reversed(range(_TAYLOR_TERMS[angle.node.graph.bits])):
        sine = sine * square + (-1) ** term / math.factorial(2 * term + 1)
        cosine = cosine * square + (-1) ** term / math.factorial(2 * term)
    return sine * (rest * sign), cosine * sign


def _acute_angle(sine: Scalar, cosine: Scalar) -> Scalar:
    """Returns the angle of a point on the unit circle, neither of whose coordinates is negative."""
    tangent = sine / (1.0 + cosine)
    if not isinstance(tangent, Value):
        return 2 * math.atan(tangent)
    # Halving the angle twice more leaves a tangent below 0.2, where the series is short.
    for _ in range(2):
        tangent = tangent / (1.0 + sqrt(1.0 + tangent * tangent))
    series: Scalar = 0.0
    for term in reversed(range(_TAYLOR_TERMS[tangent.node.graph.bits])):
        series = series * (tangent * tangent) + (-1) ** term / (2 * term + 1)
    return series * tangent * 8.0


def unsigned_angle(sine: Scalar, cosine: Scalar) -> Scalar:
    """Returns the size, from 0 to pi, of the angle of a point on the unit circle."""
    acute = _acute_angle(abs(sine), abs(cosine))
    return select(cosine < 0.0, math.pi - acute, acute)


def axis_rotation(axis: Array, angle: Scalar) -> Array:
    sine, cosine = sine_cosine(angle)
    along = np.outer(axis, axis)
    x, y, z = axis
    across = array([0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0])
    return along + (identity() - along) * cosine + across * sine


def quaternion_rotation(quaternion: Array) -> Array:
    w, x, y, z = quaternion
    half = array(
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    )
    return snapped(half * 2.0)


def rotation_quaternion(rotation: Array) -> Array:
    """Returns a quaternion of a rotation matrix, of either sign."""
    trace, skew = rotation.trace(), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    even = rotation + rotation.T + identity() * (1.0 - trace)
    # Each row is a multiple of the quaternion, and the largest has the most digits.
    rows = np.vstack([array(1.0 + trace, *skew), np.column_stack([skew, even])])
    best, size = rows[0], rows[0, 0]
    for index in range(1, 4):
        best, size = select(
            rows[index, index] > size, (rows[index], rows[index, index]), (best, size)
        )
    return unit_quaternion(best)


def unit_quaternion(quaternion: Array) -> Array:
    """Normalises `quaternion`; as in MuJoCo, all zeros stand for no rotation."""
    length = norm(quaternion)
    unit = quaternion * (1.0 / maximum(_SMALLEST_ANGLE, length))
    return array(select(length < _SMALLEST_ANGLE, 1.0, unit[0]), *unit[1:])


def axis_quaternion(axis: Array, angle: Scalar) -> Array:
    sine, cosine = sine_cosine(angle * 0.5)
    return array(cosine, *(axis * sine))


def product(first: Array, second: Array) -> Array:
    vector = second[1:] * first[0] + first[1:] * second[0] + cross(first[1:], second[1:])
    return array(first[0] * second[0] - first[1:] @ second[1:], *vector)


def conjugate(quaternion: Array) -> Array:
    return array(quaternion[0], *-quaternion[1:])


def turned(quaternion: Array, turn: Array) -> Array:
    """Returns `quaternion` turned by the rotation vector `turn`, given in its own axes."""
    angle = maximum(_SMALLEST_ANGLE, norm(turn))
    return product(unit_quaternion(quaternion), axis_quaternion(turn * (1.0 / angle), angle))


def axis_and_angle(quaternion: Array) -> tuple[Array, Scalar]:
    """Returns a unit quaternion's shortest rotation: an axis, and an angle from 0 to pi."""
    sine, cosine = norm(quaternion[1:]), quaternion[0]
    scale = select(cosine < 0.0, -1.0, 1.0) / maximum(_SMALLEST_ANGLE, sine)
    return quaternion[1:] * scale, _acute_angle(sine, abs(cosine)) * 2.0


def rotation_vector_rate(turn: Array, spin: Array) -> Array:
    """Returns how fast the rotation vector `turn` changes for a body that spins in its own axes."""
    square = turn @ turn
    half = sqrt(maximum(0.01, square)) * 0.5
    sine, cosine = sine_cosine(half)
    exact = (1.0 - half * cosine / sine) / (half * half * 4.0)
    series = 1 / 12 + square * (1 / 720 + square * (1 / 30240 + square * (1 / 1209600)))
    across = cross(turn, spin)
    return spin + across * 0.5 + cross(turn, across) * select(square < 0.01, series, exact)
