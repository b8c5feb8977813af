"""The overlap of a box with a prism, along the best of all axes that could separate them."""

from functools import reduce

from mjxshift.physics.fused.algebra import Array, array, cross, direction, identity
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    equal,
    maximum,
    minimum,
    negate,
    rounding,
    select,
    sign,
)
from mjxshift.physics.fused.collision.terrain.grid import Prism, RoundedBox
from mjxshift.physics.fused.collision.terrain.seams import ALLOWANCE, Hit, Overlap


def box_overlap(prism: Prism, box: RoundedBox) -> Overlap:
    depth, normal = _least_overlap(prism, box)
    flat = max(1e-9, 100.0 * rounding(depth))

    # What touches is what lies across the normal: some axes of the box, some edges of the prism.
    is_free = [abs(along) < flat for along in normal @ box.rotation]
    reaches = prism.corners @ normal
    farthest, size = reduce(maximum, reaches), reduce(maximum, abs(prism.edges).flat)
    corners = [reach > farthest - flat * size for reach in reaches]
    is_upright = normal[2] < flat
    of_box, of_prism = _count(is_free), _count([*corners, is_upright]) - 1.0

    corner = select(corners[0], prism.corners[0], select(corners[1], *prism.corners[1:]))
    edge = select(corners[0], select(corners[1], *prism.edges[::2]), prism.edges[1])
    across = cross(select(is_upright, identity()[2], edge), normal)
    axis = select(is_free[0], box.rotation[:, 0], select(is_free[1], *box.rotation.T[1:]))
    vertex, rate = box.farthest(-normal), axis @ across
    crossing = vertex + axis * ((corner - vertex) @ across * sign(rate) / maximum(1e-15, abs(rate)))
    surface = select(of_box < 0.5, vertex, select(of_box < 1.5, crossing, corner - normal * depth))

    # Where more than a point touches, as when faces are parallel, MuJoCo's search picks the point.
    on_prism = surface + normal * depth
    misses = [
        *(abs(surface @ box.rotation) - box.half),
        *((on_prism - prism.corners) * prism.walls).sum(1),
        prism.height_of(on_prism),
    ]
    is_point = equal(of_box + of_prism, 2.0) & (reduce(maximum, misses) < ALLOWANCE)
    is_point &= reduce(minimum, abs(prism.normal @ box.rotation)) > flat
    is_above_base = depth < -prism.floor - box.extent(identity()[2])
    is_unsure = (depth > 0.0) & negate(is_point & is_above_base)
    on_top = [is_hit & negate(is_upright) for is_hit in corners]
    return Overlap(depth > 0.0, Hit(depth, normal, surface), on_top, is_unsure)


def _least_overlap(prism: Prism, box: RoundedBox) -> tuple[Scalar, Array]:
    """The prism is taken to have no base, so no way out leads down. It works in the box's frame."""
    corners, up, top = (
        part @ box.rotation for part in (prism.corners, identity()[2], prism.normal)
    )
    edges, walls = corners[[1, 2, 0]] - corners, prism.walls @ box.rotation
    rising = [*identity(), *(_across(edge, i) for edge in edges for i in range(3))]
    level = [_across(up, i) * side for i in range(3) for side in (1.0, -1.0)]
    normals = [top, *walls, *(normal * sign(normal @ up) for normal in rising), *level]

    def depth(normal: Array) -> Scalar:
        reach = reduce(maximum, corners @ normal) + abs(normal) @ box.half
        return select(normal @ normal > 0.5, reach, 1e9)

    least, normal = reduce(
        lambda best, other: select(other[0] < best[0], other, best),
        ((depth(normal), normal) for normal in normals),
    )
    return least, box.rotation @ normal


def _across(edge: Array, axis: int) -> Array:
    """Returns the unit vector across an edge and an axis; zero where those are parallel."""
    return direction(cross(edge, identity()[axis]), array(0.0, 0.0, 0.0))


def _count(masks: list[Mask]) -> Scalar:
    return sum(select(mask, 1.0, 0.0) for mask in masks)
