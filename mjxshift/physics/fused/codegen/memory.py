"""Counted loops, buffers and tables, so that one piece of code serves a model of any size."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from mjxshift.physics.fused.codegen.control import carry_through
from mjxshift.physics.fused.codegen.tracer import (
    Block,
    Graph,
    Node,
    Region,
    Scalar,
    Value,
    operand,
    same,
    tree_map,
)

Entry = TypeVar("Entry")
Carry = TypeVar("Carry")


@dataclasses.dataclass(frozen=True)
class Index:
    """A whole number that is the same in all lanes: `node`, plus `offset`."""

    node: Node
    offset: int = 0

    def __add__(self, other: "Index | int") -> "Index":
        if not isinstance(other, Index):
            return Index(self.node, self.offset + other)
        total = self.node.graph.emit("index", "add", self.node, other.node)
        return Index(total, self.offset + other.offset)

    def __mul__(self, factor: int) -> "Index":
        return Index(self.node.graph.emit("index", "mul", self.node, factor), self.offset * factor)

    __radd__ = __add__


Place = Any
"""An `int`, an `Index`, or for a place that differs between lanes a `Value`."""


def spread(index: Place) -> Scalar:
    """Returns an index as a number in every lane."""
    if not isinstance(index, Index):
        return float(index)
    return Value(index.node.graph.emit("spread", index.node)) + index.offset


def fold_range(
    graph: Graph,
    bounds: tuple[Place, Place, int],
    body: Callable[[Index, Carry], Carry],
    start: Carry,
) -> Carry:
    """Returns the carry after `carry = body(index, carry)` for each index of `range(*bounds)`."""

    def whole(bound: Place) -> Node | int:
        if not isinstance(bound, Index):
            return int(bound)
        return graph.emit("index", "add", bound.node, bound.offset)

    def visit(carry: Carry) -> Carry:
        return body(Index(graph.emit("counter")), carry)

    return carry_through(graph, "counted", tuple(map(whole, bounds)), visit, start)


def for_range(
    graph: Graph, start: Place, stop: Place, body: Callable[[Index], object], step: int = 1
) -> None:
    fold_range(graph, (start, stop, step), lambda index, _: (body(index), ())[1], ())


class Foreign(NamedTuple):
    """A function `void @name(ptr buffer)`, whose LLVM text `definition(width, bits)` returns.

    `needs` holds the definitions that it shares with others.
    """

    name: str
    definition: Callable[[int, int], str]
    needs: tuple["Foreign", ...] = ()


class Buffer:
    """Scratch memory with `size` numbers for each lane, or with `constants` that all lanes share.

    Nothing checks a place, so it must be in range in every lane, whatever the state.
    """

    def __init__(self, graph: Graph, size: int, constants: np.ndarray | None = None) -> None:
        self._graph, self._region = graph, Region(size, constants)

    def __getitem__(self, place: Place) -> Any:
        if isinstance(place, Value):
            return Value(self._graph.emit("gather", self._region, operand(place)))
        node, constants = (
            self._graph.emit("read", self._region, *_parts(place)),
            self._region.constants,
        )
        return Index(node) if constants is not None and constants.dtype.kind == "i" else Value(node)

    def __setitem__(self, place: Place, value: Scalar) -> None:
        self.write(place, value, self._graph.current)

    def write(self, place: Place, value: Scalar, block: Block) -> None:
        arguments = (self._region, *_parts(place), operand(value))
        self._region.writes.append(self._graph.emit("write", *arguments, block=block))

    def pass_to(self, function: Foreign) -> None:
        """Calls a function that may read and write all of this buffer."""
        self._region.writes.append(self._graph.emit("call", self._region, function))


class Table(Generic[Entry]):
    """Trees of one shape that are looked up at run time; of a mapping, only under its keys.

    What is the same in all entries stays a constant. An `int` in an entry is a place itself.
    """

    def __init__(self, graph: Graph, entries: Sequence[Entry] | Mapping[int, Entry]) -> None:
        self._graph = graph
        self._entries = dict(entries if isinstance(entries, Mapping) else enumerate(entries))
        self._known: dict[Any, Buffer] = {}
        self._columns = tree_map(self._shared_column, *self._entries.values())

    def __getitem__(self, place: Place) -> Entry:
        if not isinstance(place, Index | Value):
            return self._entries[int(place)]
        found = functools.cache(lambda column: column[place])
        return tree_map(lambda c: found(c) if isinstance(c, Buffer) else c, self._columns)

    def _shared_column(self, *values: Scalar) -> Scalar | Buffer:
        key = tuple((v.node, v.negated) if isinstance(v, Value) else (type(v), v) for v in values)
        if key not in self._known:
            self._known[key] = self._column(*values)
        return self._known[key]

    def _column(self, *values: Scalar) -> Scalar | Buffer:
        graph, size = self._graph, max(self._entries) + 1
        if all(same(values[0], value) for value in values):
            return values[0]
        if not any(isinstance(value, Value) for value in values):
            constants = np.zeros(size, int if all(type(v) is int for v in values) else float)
            constants[list(self._entries)] = values
            return Buffer(graph, size, constants)
        column = Buffer(graph, size)
        for place, value in zip(self._entries, values, strict=True):
            # What no step changes is written once, before them all.
            changes = isinstance(value, Value) and not value.node.invariant
            column.write(place, value, graph.current if changes else graph.root)
        return column


def _parts(place: Place) -> tuple[Node | int, int]:
    return (place.node, place.offset) if isinstance(place, Index) else (0, int(place))
