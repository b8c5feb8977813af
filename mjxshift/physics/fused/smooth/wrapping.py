"""The shortest way from one point to another around a sphere or a cylinder, or through it.

All is in the geom's own frame. Either shape leaves a problem in a plane, around a circle.
"""

import math
from typing import Any, NamedTuple

from mjxshift.physics.fused.algebra import TINY, Array, array, cross, direction, identity, norm
from mjxshift.physics.fused.codegen.control import loop, when
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, Scalar, maximum, negate, select, sqrt
from mjxshift.physics.fused.rotations import sine_cosine, unsigned_angle

# MuJoCo's search for the rim of a ring stops this early, which shows in the moment arms.
_RIM_TOLERANCE, _RIM_PASSES = 1e-6, 20
_ALONG_X = array(1.0, 0.0)


class Route(NamedTuple):
    """A path's length, and its unit directions as it leaves its start and reaches its end."""

    length: Scalar
    leaving: Array
    arriving: Array


class Obstacle(NamedTuple):
    """`side` is where the side site is, if there is one. Inside the geom, it makes that a ring."""

    radius: Scalar
    side: Array | None


def around_cylinder(graph: Graph, start: Array, end: Array, obstacle: Obstacle) -> Route:
    flat = _in_plane(graph, identity()[:2], start, end, obstacle)
    # Unrolled, the path is a straight line, so it climbs at one rate.
    rise = end[2] - start[2]
    length = norm(array(flat.length, rise))
    scale = 1.0 / maximum(TINY, length)
    level, climb = flat.length * scale, rise * scale
    return Route(length, array(*flat.leaving * level, climb), array(*flat.arriving * level, climb))


def around_sphere(graph: Graph, start: Array, end: Array, obstacle: Obstacle) -> Route:
    first = direction(start, identity()[0])
    # Ends in line with the centre leave the plane open, and this is the one that MuJoCo takes.
    x, y, z = abs(first)
    spare = select((y > x) & (y > z), array(1.0, 0.0, 1.0), array(0.0, 1.0, 1.0))
    spare = select((z > x) & (z > y), array(1.0, 1.0, 0.0), spare)
    normal = cross(start, end)
    normal = select(normal @ normal > TINY, normal, cross(first, spare))
    axes = array(first, direction(cross(normal, first), identity()[1]))
    flat = _in_plane(graph, axes, start, end, obstacle)
    return Route(flat.length, flat.leaving @ axes, flat.arriving @ axes)


def _in_plane(graph: Graph, axes: Array, start: Array, end: Array, obstacle: Obstacle) -> Route:
    """Returns the route in the plane of the (2, 3) `axes`."""
    start, end, (radius, side) = axes @ start, axes @ end, obstacle
    square = radius * radius
    outside = (start @ start > square) & (end @ end > square) & (radius > 0.0)
    blocked = start @ end < square - _tangent(start, radius) * _tangent(end, radius)
    # The sense of the short way round: 1 is anticlockwise.
    sense, is_ring, detours = _sense(start, end), False, False
    if side is not None:
        is_ring, side = side @ side < square, direction(axes @ side, _ALONG_X)
        # The path through the side site goes the long way if both of its legs turn against that.
        detours = (_sense(start, side) + _sense(side, end)) * sense < -1.0
        sense = select(detours, -sense, sense)
    heading = direction(end - start, _ALONG_X)
    route = when(
        outside & negate(is_ring) & (blocked | detours),
        lambda: _around(start, end, radius, sense, detours),
        Route(norm(end - start), heading, heading),
    )
    bends = outside & is_ring & negate(blocked)
    return when(bends, lambda: _through(graph, start, end, radius, bends), route)


def _around(start: Array, end: Array, radius: Scalar, sense: Scalar, detours: Mask) -> Route:
    """Along a tangent, an arc and another tangent."""
    first, last = _tangent(start, radius), _tangent(end, radius)
    leaving = (_left(start) * (sense * radius) - start * first) / maximum(TINY, start @ start)
    arriving = (_left(end) * (sense * radius) + end * last) / maximum(TINY, end @ end)
    sine = (_left(leaving) @ arriving) * sense
    arc = unsigned_angle(sine, leaving @ arriving)
    arc = select(detours & (sine < 0.0), 2 * math.pi - arc, arc)
    return Route(first + radius * arc + last, leaving, arriving)


def _through(graph: Graph, start: Array, end: Array, radius: Scalar, lanes: Mask) -> Route:
    """By way of the point of the circle at which a ray from one end is mirrored to the other."""
    rays = [direction(point, _ALONG_X) for point in (start, end)]
    nearness = [radius / maximum(TINY, maximum(radius, norm(point))) for point in (start, end)]
    apart = unsigned_angle(_left(rays[0]) @ rays[1], rays[0] @ rays[1])
    tolerance = max(_RIM_TOLERANCE, 16 * graph.epsilon)

    def newton(carry: Any) -> tuple[Any, Mask]:
        count, incidence, _ = carry
        (sine, cosine), turns, slope = sine_cosine(incidence), [], 2.0
        for ratio in nearness:
            # By the law of sines, in the triangle of the centre, this end and the point.
            across = ratio * sine
            along = sqrt(maximum(TINY, 1.0 - across * across))
            turns.append(array(cosine * along + sine * across, sine * along - cosine * across))
            slope -= ratio * cosine / along
        both = _turned(*turns)
        excess = unsigned_angle(both[1], both[0]) - apart
        again = lanes & (excess > tolerance) & (count < _RIM_PASSES)
        incidence = select(again, incidence - excess / maximum(TINY, slope), incidence)
        return (count + 1.0, incidence, turns), again

    _, _, turns = loop(graph, newton, (0.0, math.pi / 2, [_ALONG_X, _ALONG_X]))
    rim = select(_sense(start, end) > 0.0, *map(_turned, rays, turns)) * radius
    first, last = rim - start, end - rim
    return Route(norm(first) + norm(last), direction(first, _ALONG_X), direction(last, _ALONG_X))


def _tangent(point: Array, radius: Scalar) -> Scalar:
    """Returns the length of a tangent from `point` to the circle."""
    return sqrt(maximum(0.0, point @ point - radius * radius))


def _left(vector: Array) -> Array:
    return array(-vector[1], vector[0])


def _turned(vector: Array, turn: Array) -> Array:
    """`turn` holds a cosine and a sine."""
    return vector * turn[0] + _left(vector) * turn[1]


def _sense(first: Array, second: Array) -> Scalar:
    return select(_left(first) @ second < 0.0, -1.0, 1.0)
