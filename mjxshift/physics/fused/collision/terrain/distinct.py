"""Gathers the contacts of one geom with many prisms, as MuJoCo does."""

from collections.abc import Callable

from mjxshift.physics.fused.algebra import Array, zeros
from mjxshift.physics.fused.codegen.control import when
from mjxshift.physics.fused.codegen.memory import (
    Buffer,
    Index,
    Place,
    fold_range,
    for_range,
    spread,
)
from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Scalar,
    equal,
    leaves,
    maximum,
    select,
    tree_map,
)
from mjxshift.physics.fused.collision.terrain.grid import Site
from mjxshift.physics.fused.collision.terrain.seams import NO_HIT, Hit

_MOST_HITS = 24
# Two contacts in cells that meet are one within this share of the radius and above this cosine.
SAME_PLACE, _SAME_NORMAL = 1e-3, 0.99

_BLANK = (NO_HIT, Site(zeros(2), 0.0))
_SIZE = len(list(leaves(_BLANK)))
_REJECTED = _MOST_HITS


class DistinctHits:
    """Of two contacts that coincide the deeper counts. So does the deepest of the rejected ones,
    if there is no other. `radius` is that of the smaller geom.
    """

    def __init__(self, graph: Graph, radius: Scalar) -> None:
        self._graph, self._nearness = graph, radius * SAME_PLACE
        self._slots, self._count = Buffer(graph, _SIZE * (_MOST_HITS + 1)), Buffer(graph, 1)
        self._count[0] = 0.0
        self._write(0, _BLANK)
        self._write(_REJECTED, _BLANK)

    @property
    def overflowed(self) -> Mask:
        return self._count[0] > _MOST_HITS + 0.5

    def add(self, lanes: Mask, hit: Hit, site: Site) -> None:
        count = self._count[0]

        def compare(slot: Index, match: Scalar) -> Scalar:
            def first_match() -> Scalar:
                old, home = self._read(slot)
                apart, cells = _point(old) - _point(hit), maximum(*abs(home.cell - site.cell))
                is_same = (apart @ apart < self._nearness * self._nearness) & (cells < 1.5)
                is_same &= old.normal @ hit.normal > _SAME_NORMAL
                # A contact of the same prism goes before those of its neighbours.
                is_first = equal(match, count) | ((cells < 0.5) & equal(home.turn, site.turn))
                return select(is_same & is_first, spread(slot), match)

            return when(lanes & (spread(slot) < count - 0.5), first_match, match)

        match = fold_range(self._graph, (0, _MOST_HITS, 1), compare, count)
        is_new = lanes & equal(match, count)

        def store(slot: Index) -> None:
            def write() -> None:
                old, home = self._read(slot)
                deeper = select(is_here & (hit.depth > old.depth), hit, old)
                self._write(slot, select(is_here & is_new, (hit, site), (deeper, home)))

            is_here = lanes & equal(spread(slot), match)
            when(is_here, write)

        for_range(self._graph, 0, _MOST_HITS, store)
        self._count[0] = count + select(is_new, 1.0, 0.0)

    def reject(self, lanes: Mask, hit: Hit) -> None:
        old, site = self._read(_REJECTED)
        self._write(_REJECTED, (select(lanes & (hit.depth > old.depth), hit, old), site))

    def for_each(self, lanes: Mask, visit: Callable[[Hit, Mask], None]) -> None:
        count, rejected = self._count[0], self._read(_REJECTED)
        is_last_resort = (count < 0.5) & (rejected[0].depth > 0.0)
        self._write(0, select(is_last_resort, rejected, self._read(0)))
        count = select(is_last_resort, 1.0, count)

        def one(slot: Index) -> None:
            exists = lanes & (spread(slot) < count - 0.5)
            when(exists, lambda: visit(select(exists, self._read(slot)[0], NO_HIT), exists))

        for_range(self._graph, 0, _MOST_HITS, one)

    def _read(self, slot: Place) -> tuple[Hit, Site]:
        start, parts = slot * _SIZE, iter(range(_SIZE))
        return tree_map(lambda _: self._slots[start + next(parts)], _BLANK)

    def _write(self, slot: Place, entry: tuple[Hit, Site]) -> None:
        start = slot * _SIZE
        for part, value in enumerate(leaves(entry)):
            self._slots[start + part] = value


def _point(hit: Hit) -> Array:
    return hit.surface + hit.normal * (hit.depth * 0.5)
