"""A list that is built at run time, so that one piece of code serves any number of entries.

All lanes share its length: an entry is added if any lane needs it. What is the same in every
entry never reaches memory, so constants still fold in the code that reads the list.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from mjxshift.physics.fused.codegen.tracer import (
    Block,
    Column,
    Graph,
    Mask,
    Node,
    Scalar,
    Storage,
    Value,
    is_mask,
    is_zero,
    leaves,
    operand,
    same,
    tree_map,
    when,
)

Entry = TypeVar("Entry")
Carry = TypeVar("Carry")
Other = TypeVar("Other")


def variable(value: Scalar) -> Scalar:
    """Marks a part of an entry that will be overwritten, and so must be in memory."""
    if not isinstance(value, Value):
        return value
    graph = value.node.graph
    graph.current.statements.append(
        node := graph.node("variable", (operand(value),), graph.current)
    )
    return Value(node)


class RuntimeList(Generic[Entry]):
    """Entries are trees of one shape. All are pushed before any is read."""

    def __init__(self, graph: Graph, storage: Storage | None = None) -> None:
        self._graph, self._home = graph, graph.current
        self._storage = storage or Storage()
        self._pushed: list[Entry] = []
        self._columns: Any = None
        self._layout: Any = None
        if storage is None:
            self._storage.writes.append(self._emit("clear", self._storage))

    @property
    def capacity(self) -> int:
        """The most entries that it can come to hold."""
        return self._storage.capacity

    def push(self, wanted: Mask, make: Callable[[], Entry]) -> None:
        """Adds `make()` if any lane wants it. The entry must be harmless in the other lanes."""
        assert self._layout is None, "This stack has been read already."

        def add() -> None:
            entry = make()
            if not self._pushed:
                self._columns = tree_map(self._new_column, entry)
            self._pushed.append(entry)
            top = self._emit("grow", self._storage)
            self._storage.writes.append(top)
            self._storage.capacity += self._repetitions()
            tree_map(lambda column, value: self._store(column, top, value), self._columns, entry)

        if not is_zero(wanted):
            when(wanted, add)

    def fold(self, body: Callable[[Entry, Carry], Carry], start: Carry) -> Carry:
        """Returns the carry after `carry = body(entry, carry)` for each entry in turn."""
        if not self.capacity:
            return start
        graph, layout = self._graph, self._settled_layout()
        firsts = tree_map(operand, start)
        block = graph.open("each")
        block.condition = self._storage
        place = self._emit("place", self._storage)

        def load(leaf: Scalar | Column) -> Scalar:
            if not isinstance(leaf, Column):
                return leaf
            return Value(self._emit("load", leaf, place, is_mask=leaf.is_mask))

        def enter(first: Any, value: Scalar) -> Value:
            return Value(graph.node("join", (first,), block, is_mask=is_mask(value)))

        def leave(before: Scalar, join: Value, after: Scalar) -> Scalar:
            join.node.arguments += (operand(after),)
            block.joins.append(join.node)
            if same(join, after):
                return before
            assert block.parent is not None
            result = graph.node("join", join.node.arguments, block.parent, is_mask=is_mask(join))
            block.results.append(result)
            return Value(result)

        carry = tree_map(enter, firsts, start)
        end = tree_map(leave, start, carry, body(tree_map(load, layout), carry))
        graph.close(block)
        return end

    def for_each(self, body: Callable[[Entry], object]) -> None:
        self.fold(lambda entry, _: (body(entry), ())[1], ())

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
            if isinstance(before, Value):
                assert before.node.operation == "load"
                column, place = before.node.arguments
                self._store(column, place, after)

    def _settled_layout(self) -> Any:
        def settle(column: Column, first: Scalar, *others: Scalar) -> Scalar | Column:
            node = first.node if isinstance(first, Value) else None
            if node and (node.operation == "variable" or not node.block.visible):
                return column
            return first if all(same(first, other) for other in others) else column

        if self._layout is None:
            self._layout = tree_map(settle, self._columns, *self._pushed)
        return self._layout

    def _repetitions(self) -> int:
        """Returns how often the code being recorded can run for one filling of this stack."""
        count, block = 1, self._graph.current
        while block is not self._home:
            assert block.kind != "loop", "A loop could push without bound."
            assert block.parent is not None
            count *= block.condition.capacity if block.kind == "each" else 1
            block = block.parent
        return count

    def _new_column(self, value: Scalar) -> Column:
        self._storage.columns.append(Column(self._storage, is_mask(value)))
        return self._storage.columns[-1]

    def _store(self, column: Column, place: Node, value: Scalar) -> Column:
        column.writes.append(self._emit("store", column, place, operand(value)))
        return column

    def _emit(self, operation: str, *arguments: Any, **flags: bool) -> Node:
        node = self._graph.node(operation, arguments, self._graph.current, **flags)
        node.block.statements.append(node)
        return node


def _place(block: Block) -> Node:
    place = block.statements[0]
    assert isinstance(place, Node)
    return place
