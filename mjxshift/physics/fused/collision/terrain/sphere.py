"""The overlap of a sphere with a prism."""

from functools import reduce

from mjxshift.physics.fused.algebra import array, direction, zeros
from mjxshift.physics.fused.codegen.tracer import clip, maximum, negate, select
from mjxshift.physics.fused.collision.terrain.grid import Prism, RoundedBox
from mjxshift.physics.fused.collision.terrain.seams import Hit, Overlap

# With its centre in the prism, or nearly so, MuJoCo's answer depends on the path of its search.
_LEAST_DISTANCE = 1e-4


def sphere_overlap(prism: Prism, sphere: RoundedBox) -> Overlap:
    on_edges, on_walls = [], []
    for i, (corner, edge) in enumerate(zip(prism.corners, prism.edges, strict=True)):
        along = -(corner @ edge) / (edge @ edge)
        point, ends = corner + edge * clip(along, 0.0, 1.0), [False] * 3
        ends[i], ends[i - 2] = along < 1.0, along > 0.0
        on_edges.append((point @ point, point, ends))
        point = corner + edge * clip(-(corner[:2] @ edge[:2]) / (edge[:2] @ edge[:2]), 0.0, 1.0)
        on_walls.append((point[:2] @ point[:2], point))

    def nearer(first: tuple, second: tuple) -> tuple:
        return select(second[0] < first[0], second, first)

    height = prism.height_of(zeros(3))
    is_over = reduce(maximum, prism.beyond_edges(zeros(3))) < 0.0
    on_face = (prism.normal * -height, [True] * 3)
    on_top = select(is_over, on_face, reduce(nearer, on_edges)[1:])
    is_beside = reduce(maximum, -(prism.corners * prism.walls).sum(1)) > 0.0
    rim = reduce(nearer, on_walls)[1]
    on_wall = (array(rim[0], rim[1], 0.0), [False] * 3)
    nearest, corners = select(is_beside & (rim[2] > 0.0), on_wall, on_top)
    normal = direction(-nearest, prism.normal)
    distance = -(nearest @ normal)
    hit = Hit(sphere.rounding - distance, normal, normal * -sphere.rounding)
    is_unsure = (negate(is_beside) & (height < 0.0)) | (distance < _LEAST_DISTANCE)
    return Overlap(hit.depth > 0.0, hit, corners, is_unsure)
