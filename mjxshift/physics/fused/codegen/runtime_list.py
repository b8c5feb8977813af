"""A list that is built at run time, so that one piece of code serves any number of entries.

All lanes share its length: an entry is added if any lane needs it. What is the same in every
entry never reaches memory, so constants still fold in the code that reads the list.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from mjxshift.physics.fused.codegen.control import carry_through, when
from mjxshift.physics.fused.codegen.memory import Buffer
from mjxshift.physics.fused.codegen.tracer import (
    Block,
    Column,
    Graph,
    Mask,
    Node,
    Scalar,
    Storage,
    Value,
    anywhere,
    equal,
    is_mask,
    is_zero,
    leaves,
    operand,
    same,
    select,
    tree_map,
)

Entry = TypeVar("Entry")
Carry = TypeVar("Carry")
Other = TypeVar("Other")


def variable(graph: Graph, values: Any) -> Any:
    """Marks a part of an entry that will be overwritten, and so must be in memory."""
    return tree_map(lambda value: Value(graph.emit("variable", operand(value))), values)


class RuntimeList(Generic[Entry]):
    """Entries are trees of one shape. All are pushed before any is read."""

    def __init__(self, graph: Graph, storage: Storage | None = None) -> None:
        self._graph, self._home = graph, graph.current
        self._storage = storage or Storage()
        self._pushed: list[Entry] = []
        self._columns: Any = None
        self._layout: Any = None
        if storage is None:
            self._storage.writes.append(graph.emit("clear", self._storage))

    @property
    def capacity(self) -> int:
        """The most entries that it can come to hold."""
        return self._storage.capacity

    @property
    def is_packed(self) -> bool:
        """Whether it is a `PackedList`, or was mapped from one."""
        return self._storage.is_packed

    @property
    def layout(self) -> Any:
        """An entry with what is known of all entries, and a `Column` for each other scalar."""

        def settle(column: Column, first: Scalar, *others: Scalar) -> Scalar | Column:
            node = first.node if isinstance(first, Value) else None
            if node and (node.operation == "variable" or not node.block.visible):
                return column
            return first if all(same(first, other) for other in others) else column

        if self._layout is None:
            self._layout = tree_map(settle, self._columns, *self._pushed)
        return self._layout

    def push(self, wanted: Mask, make: Callable[[], Entry]) -> None:
        """Adds `make()` if any lane wants it. The entry must be harmless in the other lanes."""
        assert self._layout is None, "This stack has been read already."

        def add() -> None:
            entry = make()
            if not self._pushed:
                self._columns = tree_map(self._new_column, entry)
            self._pushed.append(entry)
            self._storage.capacity += self._repetitions()
            self._grow(entry)

        if not is_zero(wanted):
            when(wanted, add)

    def fold(
        self,
        body: Callable[[Entry, Carry], Carry],
        start: Carry,
        needed: Callable[[Entry], Mask] | None = None,
    ) -> Carry:
        """Returns the carry after `carry = body(entry, carry)` for each entry in turn.

        An entry is skipped if no lane has `needed` it. `body` must then have made no difference.
        """
        if not self.capacity:
            return start
        layout = self.layout

        def visit(carry: Carry) -> Carry:
            place = self._graph.emit("place", self._storage)

            def entry() -> Entry:
                return tree_map(partial(self._load, place), layout)

            is_needed = True if needed is None else anywhere(needed(entry()))
            return when(is_needed, lambda: body(entry(), carry), carry)

        return carry_through(self._graph, "each", self._storage, visit, start)

    def for_each(
        self, body: Callable[[Entry], object], needed: Callable[[Entry], Mask] | None = None
    ) -> None:
        self.fold(lambda entry, _: (body(entry), ())[1], (), needed)

    def map(self, body: Callable[[Entry], Other]) -> "RuntimeList[Other]":
        """Returns the stack of `body(entry)`, which shares this one's memory."""
        mapped: RuntimeList[Other] = RuntimeList(self._graph, self._storage)

        def keep(value: Scalar) -> Scalar | Column:
            block = self._graph.current
            if not isinstance(value, Value) or value.node.block is not block:
                return value
            if value.node.operation == "load" and not value.negated:
                return value.node.arguments[0]
            return self._store(self._new_column(value), _place(block), value)

        self.for_each(lambda entry: setattr(mapped, "_layout", tree_map(keep, body(entry))))
        return mapped

    def overwrite(self, old: Any, new: Any) -> None:
        """Within `fold`, replaces a part of the entry at hand, which was pushed as `variable`."""
        for before, after in zip(leaves(old), leaves(new), strict=True):
            assert before.node.operation == "load"
            column, place = before.node.arguments
            self._store(column, place, after)

    def _grow(self, entry: Entry) -> None:
        top = self._graph.emit("grow", self._storage)
        self._storage.writes.append(top)
        tree_map(lambda column, value: self._store(column, top, value), self._columns, entry)

    def _repetitions(self) -> int:
        """Returns how often the code being recorded can run for one filling of this stack."""
        count, block = 1, self._graph.current
        while block is not self._home:
            assert block.kind in ("when", "each"), "A loop could push without bound."
            assert block.parent is not None
            count *= block.condition.capacity if block.kind == "each" else 1
            block = block.parent
        return count

    def _new_column(self, value: Scalar) -> Column:
        self._storage.columns.append(Column(self._storage, is_mask(value)))
        return self._storage.columns[-1]

    def _store(self, column: Column, place: Node, value: Scalar) -> Column:
        column.writes.append(self._graph.emit("store", column, place, operand(value)))
        return column

    def _load(self, place: Node, leaf: Scalar | Column) -> Scalar:
        if not isinstance(leaf, Column):
            return leaf
        return Value(self._graph.emit("load", leaf, place, is_mask=leaf.is_mask))


class PackedList(RuntimeList[Entry]):
    """Each lane fills its own places, so the list is only as long as its fullest lane needs.

    A lane's spare places hold `blank`. Entries past the `capacity` are lost.
    """

    def __init__(self, graph: Graph, blank: Entry, capacity: int) -> None:
        super().__init__(graph)
        self._storage.capacity, self._storage.is_packed = capacity, True
        self._pushed.append(blank)
        self._columns = tree_map(self._new_column, blank)
        self._wanted, self._places = Buffer(graph, 1), Buffer(graph, 1)
        self._wanted[0] = self._places[0] = 0.0

    @property
    def count(self) -> Scalar:
        """How many entries each lane has asked for."""
        return self._wanted[0]

    def push(self, wanted: Mask, make: Callable[[], Entry]) -> None:
        assert self._layout is None, "This stack has been read already."

        def grow() -> None:
            self._grow(self._pushed[0])
            self._places[0] += 1.0

        def add() -> None:
            self._pushed.append(entry := make())
            count = self.count
            self._wanted[0] = count + select(wanted, 1.0, 0.0)
            when(wanted & equal(count, self._places[0]) & (count < self.capacity), grow)

            def visit(number: Scalar) -> Scalar:
                place, here = self._graph.emit("place", self._storage), equal(number, 0.0)

                def blend(column: Column, value: Scalar) -> None:
                    old = Value(self._graph.emit("reload", column, place, is_mask=column.is_mask))
                    self._store(column, place, select(here, value, old))

                when(here, lambda: (tree_map(blend, self._columns, entry), ())[1])
                return number - 1.0

            carry_through(self._graph, "each", self._storage, visit, select(wanted, count, -1.0))

        if not is_zero(wanted):
            when(wanted, add)


def _place(block: Block) -> Node:
    place = block.statements[0]
    assert isinstance(place, Node)
    return place
