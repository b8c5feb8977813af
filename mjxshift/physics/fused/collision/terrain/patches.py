"""Spreads the contact of a box and a prism over a face or an edge that lies nearly flat on a face.

These are the contacts of MuJoCo's `multiccd`: the corners of the patch that the two have in common.
They come in MuJoCo's order, which decides what remains when close ones are merged.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from mjxshift.physics.fused.algebra import Array, array, norm, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.runtime_list import PackedList
from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Scalar,
    maximum,
    minimum,
    negate,
    select,
    sign,
)
from mjxshift.physics.fused.collision.terrain.distinct import SAME_PLACE
from mjxshift.physics.fused.collision.terrain.grid import Prism, RoundedBox
from mjxshift.physics.fused.collision.terrain.seams import NO_HIT, Hit

_MOST_CORNERS = 4
# MuJoCo's cosine and sine of the largest angle at which things lie flat, which is five degrees.
_COSINE, _SINE = 0.996, 0.0888

Segment = tuple[Array, Array]
Polygon = PackedList[tuple[Array, Mask]]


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


class Patch:
    """`hits` holds its corners that overlap, or else `hit` alone, for each of `lanes`.

    `corners` says which corners of the prism's top `hit` is on. In the lanes of `is_unsure`,
    MuJoCo's answer depends on a search: for the best four corners, or for the first end of an edge.
    """

    def __init__(
        self,
        graph: Graph,
        lanes: Mask,
        prism: Prism,
        box: RoundedBox,
        hit: Hit,
        corners: list[Mask],
    ) -> None:
        self._graph, self._prism = graph, prism
        self.hits = PackedList(graph, (NO_HIT, False), _MOST_CORNERS)
        up, normal = prism.normal, hit.normal
        sole, met = _face_towards(box, up), _face_towards(box, normal)
        on_faces = lanes & (sole.inward @ up > _COSINE)
        on_faces &= minimum(sole.inward @ normal, up @ normal) > _SINE
        when(on_faces, lambda: self._add_face(on_faces, sole))

        is_all = corners[0] & corners[1] & corners[2]
        is_several = select(corners[0], corners[1] | corners[2], corners[1] & corners[2])
        is_level, ridge = _level_edge_of_prism(prism, corners, met.inward)
        on_ridge = lanes & negate(on_faces | is_all) & is_level & (met.inward @ normal > _COSINE)
        is_level, edge = _level_edge_of_box(box, up, normal, is_all)
        on_top = lanes & negate(on_faces | on_ridge) & is_several & is_level
        on_top &= up @ normal > _COSINE

        def add_ridge() -> Scalar:
            exists, ends = _clipped(ridge, met.beyond_edges)
            for point in ends:
                self._add(on_ridge & exists, _hit_from(point, met.depth_of(point), met.inward))
            return select(exists, norm(ends[1] - ends[0]), 1e9)

        def add_edge() -> Scalar:
            exists, ends = _clipped(edge, prism.beyond_edges)
            for point in ends:
                self._add(on_top & exists, Hit(-prism.height_of(point), up, point))
            return select(exists, norm(ends[1] - ends[0]), 1e9)

        length = when(on_top, add_edge, when(on_ridge, add_ridge, 1e9))
        self._add(lanes & (self.hits.count < 0.5), hit)
        is_short = is_several & negate(is_all) & (length < 2.0 * SAME_PLACE * norm(box.half))
        self.is_unsure: Mask = is_short | (self.hits.count > _MOST_CORNERS + 0.5)

    def _add(self, lanes: Mask, hit: Hit) -> None:
        self.hits.push(lanes & (hit.depth > 0.0), lambda: (hit, True))

    def _add_face(self, lanes: Mask, face: _Face) -> None:
        prism, polygon = self._prism, PackedList(self._graph, (zeros(3), False), 4)

        def tip(signs: tuple[float, float]) -> tuple[Array, Mask]:
            return (face.spans * signs) @ face.axes - face.inward * face.half, True

        for signs in ((1.0, 1.0), (1.0, -1.0), (-1.0, -1.0), (-1.0, 1.0)):
            polygon.push(lanes, partial(tip, signs))
        for i in (2, 1, 0):
            edges = ((prism.corners[j], prism.outward(j)) for j in (i, i - 1))
            polygon = _cut(self._graph, polygon, *select(prism.turn > 0.0, *edges))

        def add(entry: tuple[Array, Mask]) -> None:
            point, exists = entry
            below = -prism.height_of(point)
            depth = below * (face.inward @ prism.normal)
            self._add(exists, _hit_from(point + prism.normal * below, depth, face.inward))

        polygon.for_each(add)


def _cut(graph: Graph, polygon: Polygon, origin: Array, outward: Array) -> Polygon:
    """Returns the part of a polygon that is behind a plane, from its second corner on."""
    part = PackedList(graph, (zeros(3), False), polygon.capacity + 1)

    def follow(lanes: Mask, start: Array, end: Array) -> None:
        first, second = (start - origin) @ outward, (end - origin) @ outward
        crosses = select(first > 0.0, negate(second > 0.0), second > 0.0)
        part.push(lanes & crosses, lambda: (start + (end - start) * _share(first, second), True))
        part.push(lanes & negate(second > 0.0), lambda: (end, True))

    def visit(entry: tuple[Array, Mask], carry: Any) -> Any:
        (point, exists), (has_begun, first, last) = entry, carry
        follow(exists & has_begun, last, point)
        return has_begun | exists, select(has_begun, first, point), select(exists, point, last)

    has_begun, first, last = polygon.fold(visit, (False, zeros(3), zeros(3)))
    follow(has_begun, last, first)
    return part


def _clipped(ends: Segment, beyond_edges: Callable[[Array], Array]) -> tuple[Mask, Segment]:
    """Returns whether a part of a segment is within some edges, and that part."""
    enters, leaves, exists = 0.0, 1.0, True
    for first, second in zip(*map(beyond_edges, ends), strict=True):
        enters = select(first > 0.0, maximum(enters, _share(first, second)), enters)
        leaves = select(second > 0.0, minimum(leaves, _share(first, second)), leaves)
        exists &= negate(minimum(first, second) > 0.0)
    span = ends[1] - ends[0]
    return exists & (enters < leaves), (ends[0] + span * enters, ends[0] + span * leaves)


def _share(first: Scalar, second: Scalar) -> Scalar:
    """Returns where a line between two values of opposite signs is zero."""
    return abs(first) / maximum(1e-15, abs(first - second))


def _face_towards(box: RoundedBox, direction: Array) -> _Face:
    """Returns the face whose inward normal is nearest to `direction`, with MuJoCo's axes."""
    (x, y, z), along = box.rotation.T, direction @ box.rotation
    signs, half = array(*map(sign, along)), box.half
    faces = [
        _Face(x * signs[0], half[0], array(y, -z * signs[0]), half[[1, 2]]),
        _Face(y * signs[1], half[1], array(z * signs[1], -x), half[[2, 0]]),
        _Face(z * signs[2], half[2], array(y, x * signs[2]), half[[1, 0]]),
    ]
    ranked = zip(abs(along), faces, strict=True)
    return reduce(lambda best, other: select(other[0] > best[0], other, best), ranked)[1]


def _level_edge_of_prism(prism: Prism, corners: list[Mask], normal: Array) -> tuple[Mask, Segment]:
    """Returns whether an edge at the hit corners is across `normal`, and the first that is."""
    edges = []
    for i, edge in enumerate(prism.edges):
        is_hit = (corners[i] | corners[i - 2]) & negate(corners[i - 1])
        ends = (prism.corners[i], prism.corners[i - 2])
        is_level = abs(edge @ normal) < _SINE * norm(edge)
        edges.append((is_hit & is_level, select(corners[i], ends, ends[::-1])))
    return select(prism.turn > 0.0, _first([edges[i] for i in (0, 2, 1)]), _first(edges[::-1]))


def _level_edge_of_box(
    box: RoundedBox, up: Array, normal: Array, at_vertex: Mask
) -> tuple[Mask, Segment]:
    """Likewise for the edge that is hit, or else for the edges at the vertex that is."""
    vertex, leans, edges = box.farthest(-normal), abs(normal @ box.rotation), []
    for i, axis in enumerate(box.rotation.T):
        is_hit = at_vertex | (leans[i] < minimum(leans[i - 1], leans[i - 2]))
        ends = (vertex, vertex - axis * (2.0 * (vertex @ axis)))
        edges.append((is_hit & (abs(axis @ up) < _SINE), ends))
    return _first(edges)


def _first(edges: list[tuple[Mask, Segment]]) -> tuple[Mask, Segment]:
    return reduce(lambda found, other: select(found[0], found, other), edges)


def _hit_from(on_prism: Array, depth: Scalar, normal: Array) -> Hit:
    return Hit(depth, normal, on_prism - normal * depth)
