"""Finds the pairs of geoms that are near, by loops over tables: the code is the same for any number.

A run of pairs between the same two bodies is tested as a whole, then each pair by its spheres, then
by its boxes. Each test is skipped when no lane has passed the one before.
"""

import collections
import itertools
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from mjxshift.physics.fused.algebra import Array
from mjxshift.physics.fused.codegen.memory import Index, Place, Table, for_range
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum, negate, when
from mjxshift.physics.fused.constraints.bounds import SLACK, Box, ball_around, geom_box
from mjxshift.physics.fused.constraints.collision import PLANE
from mjxshift.physics.fused.constraints.surfaces import GeomPair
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
    visit: Callable[[Index, Mask], None],
) -> None:
    """Calls `visit` with the number of each pair that some lane has near, and those lanes."""
    graph, mj = pose.model.graph, pose.model.mj
    geoms = sorted({geom for pair in pairs for geom in pair.geoms})
    boxes = Table(graph, {geom: geom_box(pose, geom, origin) for geom in geoms})
    listed = Table(graph, [(p.geoms, m + SLACK) for p, m in zip(pairs, margins, strict=True)])
    # The world's geoms lie far apart, so each of them is a part by itself, as is each plane.
    parts = collections.defaultdict(list)
    for geom in geoms:
        is_alone = mj.geom_bodyid[geom] == 0 or mj.geom_type[geom] == PLANE
        parts[mj.geom_bodyid[geom], geom if is_alone else None].append(geom)
    part_of = {geom: members[0] for members in parts.values() for geom in members}
    balls = Table(graph, {part[0]: ball_around(pose, part, origin) for part in parts.values()})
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

    def test_pair(on_plane: Mask, number: Index) -> None:
        (first, second), margin = listed[number]
        by_plane = when(on_plane, lambda: _reaches(boxes[first], boxes[second], margin), False)
        in_balls = negate(on_plane) & boxes[first].ball.meets(boxes[second].ball, margin)
        on_faces = when(in_balls, lambda: boxes[first].meets_on_faces(boxes[second], margin), False)
        is_near = when(
            on_faces, lambda: boxes[first].meets_on_edges(boxes[second], margin), by_plane
        )
        when(is_near, lambda: visit(number, is_near))

    def test_run(number: Index) -> None:
        run: Any = table[number]
        on_plane, (first, second) = run.on_plane > 0.5, (balls[part] for part in run.parts)

        def above() -> Mask:
            normal = boxes[run.parts[0]].rotation[:, 2]
            return normal @ (second.centre - first.centre) < second.radius + run.margin

        is_near = when(on_plane, above, first.meets(second, run.margin))
        when(
            is_near, lambda: for_range(graph, run.start, run.stop, lambda n: test_pair(on_plane, n))
        )

    for_range(graph, 0, len(runs), test_run)


def _reaches(plane: Box, box: Box, margin: Scalar) -> Mask:
    normal = plane.rotation[:, 2]
    return normal @ (box.ball.centre - plane.ball.centre) < box.extent(normal) + margin
