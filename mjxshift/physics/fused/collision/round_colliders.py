"""Contacts of spheres with round shapes, and between capsules."""

from mjxshift.physics.fused.algebra import TINY, Array, cross, direction, norm, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.tracer import Scalar, clip, maximum, minimum, select, sign, sqrt
from mjxshift.physics.fused.collision.shapes import Contact, Geom, line_along

# MuJoCo's threshold on the squared sine of the angle between two capsules.
_PARALLEL = 1e-8


def _ball_ball(first: Geom, first_centre: Array, second: Geom, second_centre: Array) -> Contact:
    between = second_centre - first_centre
    square = between @ between
    length = sqrt(square)
    apart = between * (1.0 / maximum(TINY, length))
    # Centres coincide where two capsules' axes cross; the normal is then across both.
    reach = first.size[0] + second.size[0]
    across = line_along(cross(first.axis, second.axis))
    normal = select(length > reach * 1e-5, apart, across)
    return Contact(length - reach, normal, second_centre - normal * second.size[0], zeros(3))


def sphere_sphere(first: Geom, second: Geom) -> list[Contact]:
    return [_ball_ball(first, first.position, second, second.position)]


def sphere_capsule(sphere: Geom, capsule: Geom) -> list[Contact]:
    return [_ball_ball(sphere, sphere.position, capsule, _nearest(capsule, sphere.position))]


def sphere_cylinder(sphere: Geom, cylinder: Geom) -> list[Contact]:
    between = sphere.position - cylinder.position
    height = cylinder.axis @ between
    spoke = between - cylinder.axis * height
    sideways = direction(spoke, line_along(cross(sphere.axis, cylinder.axis)))
    upwards = cylinder.axis * sign(height)
    past_side, past_cap = norm(spoke) - cylinder.size[0], abs(height) - cylinder.size[1]
    gap, outwards = select(past_cap > past_side, (past_cap, upwards), (past_side, sideways))
    from_rim = sideways * past_side + upwards * past_cap
    by_rim = (norm(from_rim), direction(from_rim, upwards))
    gap, outwards = select(minimum(past_side, past_cap) > 0.0, by_rim, (gap, outwards))
    return [Contact(gap - sphere.size[0], -outwards, sphere.position - outwards * gap, zeros(3))]


def capsule_capsule(first: Geom, second: Geom) -> list[Contact]:
    """One contact at the nearest points or, for parallel axes, one at each end of the overlap."""
    across = cross(first.axis, second.axis)
    square = across @ across
    parallel = square < _PARALLEL
    half = first.size[1]
    crossing = across @ cross(second.position - first.position, second.axis)
    along = select(parallel, -half, clip(crossing / maximum(_PARALLEL, square), -half, half))

    def nearest_to(distance_along: Scalar) -> Contact:
        on_second = _nearest(second, first.position + first.axis * distance_along)
        return _ball_ball(first, _nearest(first, on_second), second, on_second)

    other_end = when(parallel, lambda: nearest_to(half))
    return [nearest_to(along), other_end._replace(exists=parallel)]


def _nearest(capsule: Geom, point: Array) -> Array:
    along = clip(capsule.axis @ (point - capsule.position), -capsule.size[1], capsule.size[1])
    return capsule.position + capsule.axis * along
