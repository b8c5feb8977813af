"""Spreads the contact of a box and a prism over a face or an edge that lies nearly flat on a face.

These are the contacts of MuJoCo's `multiccd`: the corners of the patch that the two have in common.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, array, norm
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    maximum,
    minimum,
    negate,
    select,
    sign,
    when,
)
from mjxshift.physics.fused.constraints.terrain.grid import Prism, Solid
from mjxshift.physics.fused.constraints.terrain.seams import Hit

MOST_CORNERS = 4
"""Of a patch with more, MuJoCo picks some by a search of its own."""

# MuJoCo's cosine and sine of the largest angle at which things lie flat, which is five degrees.
_COSINE, _SINE = 0.996, 0.0888

Visit = Callable[[Mask, Hit], None]


class _Face(NamedTuple):
    """A face of the box, `half` from its centre. It extends by `spans` along its two `axes`."""

    inward: Array
    half: Scalar
    axes: Array
    spans: Array

    def depth_of(self, point: Array) -> Scalar:
        return point @ self.inward + self.half

    def beyond_edges(self, point: Array) -> Array:
        along = self.axes @ point
        return array(*(along - self.spans), *(-along - self.spans))


def for_patch_corners(
    lanes: Mask, prism: Prism, turn: Scalar, box: Solid, hit: Hit, corners: list[Mask], visit: Visit
) -> None:
    """Calls `visit` on each corner of the patch that overlaps, with the lanes that have it.

    `corners` says which corners of the prism's top `hit` is on, and `turn` is that of its `Site`.
    """
    up, normal = prism.normal, hit.normal
    sole, met = _face_towards(box, up), _face_towards(box, normal)
    on_faces = (sole.inward @ up > _COSINE) & (minimum(sole.inward @ normal, up @ normal) > _SINE)
    when(lanes & on_faces, lambda: _face_on_face(lanes & on_faces, prism, sole, visit))

    is_all = corners[0] & corners[1] & corners[2]
    is_level, ends = _level_edge_of_prism(prism, turn, corners, met.inward)
    on_ridge = lanes & negate(on_faces | is_all) & is_level & (met.inward @ normal > _COSINE)

    def ridge_on_face() -> None:
        for exists, point in _clipped(ends, met.beyond_edges):
            depth = met.depth_of(point)
            visit(on_ridge & exists & (depth > 0.0), _hit_from(point, depth, met.inward))

    when(on_ridge, ridge_on_face)

    is_corner = (
        negate(corners[0] & corners[1])
        & negate(corners[1] & corners[2])
        & negate(corners[2] & corners[0])
    )
    is_flat, tips = _level_edge_of_box(box, up, normal, is_all)
    on_top = lanes & negate(on_faces | on_ridge | is_corner) & is_flat & (up @ normal > _COSINE)

    def edge_on_top() -> None:
        for exists, point in _clipped(tips, prism.beyond_edges):
            depth = -prism.height_of(point)
            visit(on_top & exists & (depth > 0.0), Hit(depth, up, point))

    when(on_top, edge_on_top)


def _face_on_face(lanes: Mask, prism: Prism, face: _Face, visit: Visit) -> None:
    cosine = maximum(_COSINE, face.inward @ prism.normal)

    def offer(exists: Mask, point: Array) -> None:
        below = -prism.height_of(point)
        hit = _hit_from(point + prism.normal * below, below * cosine, face.inward)
        visit(lanes & exists & (below > 0.0), hit)

    signs = ((1.0, 1.0), (1.0, -1.0), (-1.0, -1.0), (-1.0, 1.0))
    tips = [(face.spans * side) @ face.axes - face.inward * face.half for side in signs]
    for i in range(4):
        first, (exists, last) = _clipped((tips[i - 1], tips[i]), prism.beyond_edges)
        offer(*first)
        offer(exists & (reduce(maximum, prism.beyond_edges(tips[i])) > 0.0), last)
    for corner in prism.corners:
        point = corner - prism.normal * (face.depth_of(corner) / cosine)
        offer(reduce(maximum, face.beyond_edges(point)) < 0.0, point)


def _face_towards(box: Solid, direction: Array) -> _Face:
    """Returns the face whose inward normal is nearest to `direction`."""
    axes, faces = box.rotation.T, []
    for i, along in enumerate(axes @ direction):
        others = [i - 2, i - 1]
        face = _Face(axes[i] * sign(along), box.half[i], axes[others], box.half[others])
        faces.append((abs(along), face))
    return reduce(lambda best, other: select(other[0] > best[0], other, best), faces)[1]


def _level_edge_of_prism(
    prism: Prism, turn: Scalar, corners: list[Mask], normal: Array
) -> tuple[Mask, tuple[Array, Array]]:
    """Returns whether an edge at the hit corners is across `normal`, and the first one's ends."""
    edges = [
        (
            (corners[i] | corners[i - 2])
            & negate(corners[i - 1])
            & (abs(edge @ normal) < _SINE * norm(edge)),
            (prism.corners[i], prism.corners[i - 2]),
        )
        for i, edge in enumerate(prism.edges)
    ]
    # MuJoCo numbers the corners of a cell's second prism from another one.
    return select(turn > 0.0, _first([edges[i] for i in (0, 2, 1)]), _first(edges[::-1]))


def _level_edge_of_box(
    box: Solid, up: Array, normal: Array, at_vertex: Mask
) -> tuple[Mask, tuple[Array, Array]]:
    """Likewise for the edge that is hit, or else for the edges at the vertex that is."""
    vertex, leans, edges = box.farthest(-normal), abs(normal @ box.rotation), []
    for i, axis in enumerate(box.rotation.T):
        is_hit = at_vertex | (leans[i] < minimum(leans[i - 1], leans[i - 2]))
        ends = (vertex, vertex - axis * (2.0 * (vertex @ axis)))
        edges.append((is_hit & (abs(axis @ up) < _SINE), ends))
    return _first(edges)


def _first(edges: list[tuple[Mask, tuple[Array, Array]]]) -> tuple[Mask, tuple[Array, Array]]:
    return reduce(lambda found, other: select(found[0], found, other), edges)


def _clipped(
    ends: tuple[Array, Array], beyond_edges: Callable[[Array], Array]
) -> list[tuple[Mask, Array]]:
    """Returns the ends of the part of a segment that is within some edges, if there is any."""
    enters, leaves, exists = 0.0, 1.0, True
    for first, second in zip(*map(beyond_edges, ends), strict=True):
        share = abs(first) / maximum(1e-15, abs(first - second))
        enters = select(first > 0.0, maximum(enters, share), enters)
        leaves = select(second > 0.0, minimum(leaves, share), leaves)
        exists &= negate(minimum(first, second) > 0.0)
    exists &= enters < leaves
    return [(exists, ends[0] + (ends[1] - ends[0]) * share) for share in (enters, leaves)]


def _hit_from(on_prism: Array, depth: Scalar, normal: Array) -> Hit:
    return Hit(depth, normal, on_prism - normal * depth)
