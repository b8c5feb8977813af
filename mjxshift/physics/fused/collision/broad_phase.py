"""Finds the pairs of geoms that are near, by loops over tables that serve any number of them.

A run of pairs between the same two bodies is tested as a whole, and then each pair: by bounding
spheres, then by boxes. Each test is skipped when no lane has passed the one before.
"""

import collections
import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array
from mjxshift.physics.fused.codegen.memory import Index, Place, Table, for_range
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum, negate, when
from mjxshift.physics.fused.collision.bounds import SLACK, Box, box_around
from mjxshift.physics.fused.collision.colliders import PLANE
from mjxshift.physics.fused.collision.surfaces import GeomPair
from mjxshift.physics.fused.smooth.kinematics import Pose


class _Run(NamedTuple):
    start: Place
    stop: Place
    parts: tuple[Place, Place]
    on_plane: Scalar
    margin: Scalar


def for_near_pairs(
    pose: Pose,
    pairs: Sequence[GeomPair],
    margins: Sequence[Scalar],
    origin: Array,
    visit: Callable[[Index, Mask, Scalar], None],
) -> None:
    """Calls `visit` with the number of each pair that is near, the lanes, and its margin."""
    graph, mj = pose.model.graph, pose.model.mj
    geoms = sorted({geom for pair in pairs for geom in pair.geoms})
    shapes = {geom: box_around(pose, [geom], origin) for geom in geoms}
    listed = Table(graph, [(p.geoms, m + SLACK) for p, m in zip(pairs, margins, strict=True)])
    # The world's geoms lie far apart, so each of them is a part by itself, as is each plane.
    parts = collections.defaultdict(list)
    for geom in geoms:
        is_alone = mj.geom_bodyid[geom] == 0 or mj.geom_type[geom] == PLANE
        parts[mj.geom_bodyid[geom], geom if is_alone else None].append(geom)
    part_of: dict[int, int] = {}
    for members in parts.values():
        number = members[0] + mj.ngeom * (len(members) > 1)
        shapes[number] = box_around(pose, members, origin)
        part_of |= dict.fromkeys(members, number)
    boxes = Table(graph, shapes)
    runs = []
    for _, run in itertools.groupby(
        range(len(pairs)), lambda n: {part_of[g] for g in pairs[n].geoms}
    ):
        numbers = list(run)
        first, second = pairs[numbers[0]].geoms
        margin = reduce(maximum, (margins[number] for number in numbers)) + SLACK
        on_plane = float(mj.geom_type[first] == PLANE)
        runs.append(
            _Run(numbers[0], numbers[-1] + 1, (part_of[first], part_of[second]), on_plane, margin)
        )
    table = Table(graph, runs)

    def overlap(on_plane: Mask, both: tuple[Place, Place], margin: Scalar) -> Mask:
        first, second = both
        by_plane = when(on_plane, lambda: _reaches(boxes[first], boxes[second], margin), False)
        in_balls = negate(on_plane) & boxes[first].ball.meets(boxes[second].ball, margin)
        return when(in_balls, lambda: boxes[first].meets_on_faces(boxes[second], margin), by_plane)

    def test_pair(on_plane: Mask, number: Index) -> None:
        (first, second), margin = listed[number]
        on_faces = overlap(on_plane, (first, second), margin)

        def test_edges() -> None:
            is_near = when(
                negate(on_plane),
                lambda: on_faces & boxes[first].meets_on_edges(boxes[second], margin),
                on_faces,
            )
            when(is_near, lambda: visit(number, is_near, margin))

        when(on_faces, test_edges)

    def test_run(number: Index) -> None:
        run = table[number]
        on_plane = run.on_plane > 0.5
        test_all = partial(for_range, graph, run.start, run.stop, partial(test_pair, on_plane))
        when(overlap(on_plane, run.parts, run.margin), test_all)

    for_range(graph, 0, len(runs), test_run)


def _reaches(plane: Box, box: Box, margin: Scalar) -> Mask:
    normal = plane.rotation[:, 2]
    return normal @ (box.ball.centre - plane.ball.centre) < box.extent(normal) + margin
