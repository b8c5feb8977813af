"""Recorded branches and loops, which all lanes of a vector go through together."""

from collections.abc import Callable
from typing import Any

from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Node,
    Scalar,
    Value,
    is_mask,
    leaves,
    operand,
    same,
    select,
    tree_map,
)


def when(mask: Mask, body: Callable[[], Any], otherwise: Any = None) -> Any:
    """Returns `body()` in the lanes of `mask`, and skips it if there is no such lane.

    Other lanes get `otherwise`. Without that their values mean nothing, and may be used only
    under the same mask. A lane's result never depends on whether its neighbours ran the body.
    """
    if not isinstance(mask, Value):
        return body() if mask or otherwise is None else otherwise
    graph = mask.node.graph
    fallbacks = None if otherwise is None else tree_map(operand, otherwise)
    block = graph.open("when")
    is_uniform = mask.node.operation == "anywhere"
    block.condition = mask.node.arguments[0] if is_uniform else mask.node

    def copied(value: Scalar, fallback: Scalar) -> Scalar:
        if is_mask(value) or same(value, fallback):
            return select(mask, value, fallback)
        return Value(graph.emit("variable", operand(value)))

    result = body()
    if otherwise is not None:
        result = (
            tree_map(copied, result, otherwise) if is_uniform else select(mask, result, otherwise)
        )
    graph.close(block)
    joins: dict[tuple[Node, Any], Node] = {}

    def leave(value: Scalar, fallback: Any = None) -> Scalar:
        if not isinstance(value, Value) or value.node.block.visible:
            return value
        assert block.parent is not None
        if (value.node, fallback) not in joins:
            join = graph.node("join", (fallback, value.node), block.parent, is_mask=is_mask(value))
            block.results.append(join)
            joins[value.node, fallback] = join
        return Value(joins[value.node, fallback], value.negated)

    return tree_map(leave, result) if fallbacks is None else tree_map(leave, result, fallbacks)


def loop(graph: Graph, body: Callable[[Any], tuple[Any, Mask]], start: Any) -> Any:
    """Runs `carry, again = body(carry)` once, then for as long as any lane says `again`.

    Every lane runs every round, so `body` must leave a finished lane's carry as it is.
    """
    entries = tree_map(operand, start)
    block = graph.open("loop")

    def enter(entry: Any) -> Value:
        masks = entry.is_mask if isinstance(entry, Node) else isinstance(entry, bool)
        block.joins.append(graph.node("join", (entry,), block, is_mask=masks))
        return Value(block.joins[-1])

    carry, again = body(tree_map(enter, entries))
    for join, value in zip(block.joins, leaves(carry), strict=True):
        join.arguments += (operand(value),)
    block.condition = operand(again)
    graph.close(block)
    return carry


def carry_through(
    graph: Graph, kind: str, over: Any, body: Callable[[Any], Any], start: Any
) -> Any:
    """Returns the carry after `carry = body(carry)` in a block that may run no rounds at all."""
    firsts = tree_map(operand, start)
    block = graph.open(kind)
    block.condition = over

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
    end = tree_map(leave, start, carry, body(carry))
    graph.close(block)
    return end
