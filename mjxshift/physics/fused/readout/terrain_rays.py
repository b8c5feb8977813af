"""Follows a ray across a height field, from one triangle of its surface to the next."""

from functools import reduce
from typing import NamedTuple

from mjxshift.physics.fused.algebra import TINY, Array, array, identity, unit_vector, zeros
from mjxshift.physics.fused.codegen.control import loop
from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Scalar,
    clip,
    maximum,
    minimum,
    nearest_integer,
    negate,
    select,
)
from mjxshift.physics.fused.collision.terrain.grid import Field, Ground, RoundedBox

_FAR = 1e9


class Landing(NamedTuple):
    """The distance is -1 for a miss. Only a ray that starts above the field `is_sure`."""

    distance: Scalar
    normal: Array
    is_sure: Mask


def land(
    graph: Graph, field: Field, start: Array, heading: Array, farthest: Scalar, lanes: Mask
) -> Landing:
    """For a ray in the field's frame, up to the distance `farthest`."""
    ground = Ground(graph, field, start, RoundedBox(identity(), zeros(3), 0.0))
    origin, rate = start[:2] / field.spacing + field.cells * 0.5, heading[:2] / field.spacing
    is_over = reduce(minimum, (*origin, *(field.cells - origin))) > 0.0
    is_sure = is_over & (ground.prism(ground.site_at(origin)).height_of(zeros(3)) > 0.0)
    # The triangles' edges lie where x, y or their difference is a whole number of cells.
    places, rates = (array(x, y, x - y) for x, y in (origin, rate))
    periods = array(*(1.0 / maximum(1.0 / _FAR, abs(r)) for r in rates))
    passed = array(*(p - nearest_integer(p - 0.5) for p in places))
    firsts = array(*(select(r > 0.0, 1.0 - p, p) for p, r in zip(passed, rates, strict=True)))
    rims = (
        select(r > 0.0, cells - place, place) * period
        for place, r, cells, period in zip(origin, rate, field.cells, periods[:2], strict=True)
    )
    end = reduce(minimum, rims, farthest)

    def cross_one(carry: tuple) -> tuple[tuple, Mask]:
        enters, crossed, found, is_open = carry
        edges = (firsts + crossed) * periods
        leaves = minimum(reduce(minimum, edges), end)
        prism = ground.prism(ground.site_at(origin + rate * ((enters + leaves) * 0.5)))
        height, descent = prism.height_of(zeros(3)), -(heading @ prism.normal)
        lands = is_open & (height < descent * leaves)
        distance = clip(height / maximum(TINY, descent), enters, leaves)
        found = select(lands, (distance, prism.normal), found)
        crossed = crossed + array(*(select(leaves < edge, 0.0, 1.0) for edge in edges))
        goes_on = is_open & negate(lands) & (leaves < end)
        return (leaves, crossed, found, goes_on), goes_on

    first = (0.0, zeros(3), (-1.0, unit_vector(3, 2)), lanes & is_sure)
    distance, normal = loop(graph, cross_one, first)[2]
    return Landing(distance, normal, is_sure)
