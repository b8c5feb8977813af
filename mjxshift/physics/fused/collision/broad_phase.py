"""Finds the pairs of geoms that are near, by loops over tables that serve any number of them.

A run of pairs between the same two bodies is tested as a whole, and then each pair: by bounding
spheres, then by boxes. Each test is skipped when no lane has passed the one before. Before that,
a part of the scenery is tested against one box around all the bodies that it could touch.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import Index, Place, Table, for_range
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, maximum, negate
from mjxshift.physics.fused.collision.bounds import SLACK, Box, box_around, upright_box_around
from mjxshift.physics.fused.collision.colliders import PLANE
from mjxshift.physics.fused.collision.surfaces import GeomPair
from mjxshift.physics.fused.smooth.kinematics import Pose

# Fewer runs are tested one by one sooner than the box around their bodies is made.
_LEAST_BUNDLE = 6
_LEAST_BUNDLES = 3


class _Run(NamedTuple):
    """The pairs from `start` to `stop`, between two `parts`; for a bundle, the runs."""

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
    is_fixed = {part_of[geom]: mj.body_weldid[mj.geom_bodyid[geom]] == 0 for geom in geoms}
    bundles = _bundles(runs, is_fixed, shapes, 2 * mj.ngeom)
    boxes, table, bundled = Table(graph, shapes), Table(graph, runs), Table(graph, bundles)

    def overlap(on_plane: Mask, both: tuple[Place, Place], margin: Scalar) -> Mask:
        first, second = both
        by_plane = when(on_plane, lambda: _reaches(boxes[first], boxes[second], margin), False)
        in_balls = negate(on_plane) & boxes[first].ball.meets(boxes[second].ball, margin)
        # The sphere around a table or a beam rules out little.
        close = when(in_balls, lambda: boxes[first].meets_ball_of(boxes[second], margin), False)
        return when(close, lambda: boxes[first].meets_on_faces(boxes[second], margin), by_plane)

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

    def test_bundle(number: Index) -> None:
        bundle, is_loose = bundled[number]
        is_near = when(is_loose < 0.5, lambda: overlap(False, bundle.parts, bundle.margin), True)
        when(is_near, lambda: for_range(graph, bundle.start, bundle.stop, test_run))

    for_range(graph, 0, len(bundles), test_bundle)


def _bundles(
    runs: Sequence[_Run], is_fixed: dict[int, bool], shapes: dict[int, Box], first_free: int
) -> list[tuple[_Run, float]]:
    """Returns the runs in bundles, each with 1 if it has no test of its own, and else 0.

    It adds to `shapes`, from the number `first_free` on, the boxes that the tests need.
    """

    def scenery(number: int) -> int | None:
        run = runs[number]
        return None if run.on_plane else next((p for p in run.parts if is_fixed[p]), None)

    @functools.cache
    def around(parts: frozenset[int]) -> int:
        number = max(first_free, max(shapes) + 1)
        shapes[number] = upright_box_around([shapes[part] for part in sorted(parts)])
        return number

    groups = [(part, list(group)) for part, group in itertools.groupby(range(len(runs)), scenery)]
    tested = [part is not None and len(group) >= _LEAST_BUNDLE for part, group in groups]
    if sum(tested) < _LEAST_BUNDLES:
        return [(runs[0]._replace(start=0, stop=len(runs)), 1.0)]
    bundles = []
    for (part, group), is_tested in zip(groups, tested, strict=True):
        bundle = runs[group[0]]._replace(start=group[0], stop=group[-1] + 1)
        if is_tested:
            others = frozenset(p for number in group for p in runs[number].parts) - {part}
            margin = reduce(maximum, (runs[number].margin for number in group))
            bundle = bundle._replace(parts=(part, around(others)), margin=margin)
        bundles.append((bundle, float(not is_tested)))
    return bundles


def _reaches(plane: Box, box: Box, margin: Scalar) -> Mask:
    normal = plane.rotation[:, 2]
    return normal @ (box.ball.centre - plane.ball.centre) < box.extent(normal) + margin
