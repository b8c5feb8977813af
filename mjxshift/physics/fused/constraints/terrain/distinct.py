"""Gathers the contacts of one geom with many prisms, as MuJoCo does."""

from collections.abc import Callable
from typing import Any

from mjxshift.physics.fused.algebra import Array, zeros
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
    negate,
    select,
    tree_map,
    when,
)
from mjxshift.physics.fused.constraints.terrain.seams import NO_HIT, Hit

_MOST_HITS = 24
# Two contacts are one within this share of the radius, and with cosines above these.
_SAME_PLACE = 1e-3
_SAME_IN_NEXT_CELL, _SAME_FARTHER_OFF = 0.99, 0.9999

_BLANK = (NO_HIT, zeros(2))
_SIZE = len(list(leaves(_BLANK)))
_REJECTED = _MOST_HITS


class DistinctHits:
    """Of two contacts that coincide the deeper counts. So does the deepest of the rejected ones,
    if there is no other. `radius` is that of the smaller geom.
    """

    def __init__(self, graph: Graph, radius: Scalar) -> None:
        self._graph, self._nearness = graph, radius * _SAME_PLACE
        self._slots, self._count = Buffer(graph, _SIZE * (_MOST_HITS + 1)), Buffer(graph, 1)
        self._count[0] = 0.0
        self._write(_REJECTED, _BLANK)

    @property
    def overflowed(self) -> Mask:
        return self._count[0] > _MOST_HITS + 0.5

    def add(self, lanes: Mask, hit: Hit, cell: Array) -> None:
        count = self._count[0]

        def compare(slot: Index, is_new: Mask) -> Mask:
            def merge() -> Mask:
                old, home = self._read(slot)
                apart = _point(old) - _point(hit)
                is_next = maximum(*abs(home - cell)) < 1.5
                least = select(is_next, _SAME_IN_NEXT_CELL, _SAME_FARTHER_OFF)
                is_same = (apart @ apart < self._nearness * self._nearness) & (
                    old.normal @ hit.normal > least
                )
                is_free = is_open & equal(spread(slot), count)
                is_same &= is_open & negate(is_free)
                deeper = select(is_same & (hit.depth > old.depth), hit, old)
                self._write(slot, select(is_free, (hit, cell), (deeper, home)))
                return negate(is_same)

            is_open = is_new & (spread(slot) < count + 0.5)
            return when(is_open, merge, is_new)

        def add() -> None:
            is_new = fold_range(self._graph, (0, _MOST_HITS, 1), compare, lanes)
            self._count[0] = count + select(is_new, 1.0, 0.0)

        when(lanes, add)

    def reject(self, lanes: Mask, hit: Hit) -> None:
        old, cell = self._read(_REJECTED)
        self._write(_REJECTED, (select(lanes & (hit.depth > old.depth), hit, old), cell))

    def for_each(self, lanes: Mask, visit: Callable[[Hit, Mask], None]) -> None:
        count, rejected = self._count[0], self._read(_REJECTED)
        is_last_resort = (count < 0.5) & (rejected[0].depth > 0.0)
        self._write(0, select(is_last_resort, rejected, self._read(0)))
        count = select(is_last_resort, 1.0, count)

        def one(slot: Index) -> None:
            exists = lanes & (spread(slot) < count - 0.5)
            when(exists, lambda: visit(select(exists, self._read(slot), _BLANK)[0], exists))

        for_range(self._graph, 0, _MOST_HITS, one)

    def _read(self, slot: Place) -> Any:
        start, parts = slot * _SIZE, iter(range(_SIZE))
        return tree_map(lambda _: self._slots[start + next(parts)], _BLANK)

    def _write(self, slot: Place, entry: tuple[Hit, Array]) -> None:
        start = slot * _SIZE
        for part, value in enumerate(leaves(entry)):
            self._slots[start + part] = value


def _point(hit: Hit) -> Array:
    return hit.surface + hit.normal * (hit.depth * 0.5)
