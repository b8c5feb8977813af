"""Symbolic numbers that record arithmetic. This module knows no physics.

A `Scalar` is a Python float where it is known while tracing and a `Value` otherwise; likewise a
`Mask` is a bool or a `Value`. Constants fold and equal expressions are recorded once, which is how
the sparsity of a kinematic tree and the planarity of a robot fall out of general code.
"""

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

Scalar = Any
Mask = Any

MASK_OPERATIONS = frozenset({"less", "and", "or", "not", "anywhere"})


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """One operation. An `invariant` node depends on model parameters alone."""

    graph: "Graph"
    serial: int
    operation: str
    arguments: tuple[Any, ...]
    block: "Block"
    is_mask: bool = False
    invariant: bool = False


@dataclasses.dataclass(eq=False)
class Block:
    """The whole program, or a part that is skipped (`when`), repeats (`loop`), is run for `each`
    entry of a stack, whose `Storage` is then its `condition`, or is `counted` between two bounds.

    Each of `joins`, at the block's head, and of `results`, after it, takes one of its two
    arguments: the first coming from before the block, the second from its end.
    """

    kind: str
    parent: "Block | None"
    condition: Any = None
    statements: list["Node | Block"] = dataclasses.field(default_factory=list)
    joins: list[Node] = dataclasses.field(default_factory=list)
    results: list[Node] = dataclasses.field(default_factory=list)
    closed: bool = False

    @property
    def visible(self) -> bool:
        """Whether code recorded from now on may use this block's nodes."""
        if self.kind != "loop" and self.closed:
            return False
        return self.parent is None or self.parent.visible


@dataclasses.dataclass(eq=False)
class Storage:
    """The memory of a stack. `writes` are the nodes that change its length."""

    capacity: int = 0
    is_packed: bool = False
    columns: list["Column"] = dataclasses.field(default_factory=list)
    writes: list[Node] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Column:
    """One scalar of each entry of a stack. Its `writes` are dropped if nothing loads it."""

    storage: Storage
    is_mask: bool
    writes: list[Node] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Region:
    """`size` vectors of scratch memory, or else `constants` that all lanes share.

    Its `writes` are dropped if nothing reads it.
    """

    size: int
    constants: np.ndarray | None = None
    writes: list[Node] = dataclasses.field(default_factory=list)


class Graph:
    """A program being recorded. `epsilon` is the precision that it will run in."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.epsilon = float(np.finfo(f"float{bits}").eps)
        self.root = self.current = Block("root", None)
        self._known: dict[tuple[Any, ...], Node] = {}
        self._count = 0

    def input(self, name: str, element: int, invariant: bool) -> "Value":
        """Returns one element of the buffer `name`, for the lane at hand."""
        key = ("input", name, element)
        if key not in self._known:
            self._known[key] = self.node("input", (name, element), self.root, invariant=invariant)
            self.root.statements.append(self._known[key])
        return Value(self._known[key])

    def node(self, operation: str, arguments: tuple[Any, ...], block: Block, **flags: bool) -> Node:
        self._count += 1
        return Node(self, self._count, operation, arguments, block, **flags)

    def record(self, operation: str, *arguments: Any) -> "Value":
        key = (operation, *arguments)
        node = self._known.get(key)
        if node is None or not node.block.visible:
            invariant = all(a.invariant for a in arguments if isinstance(a, Node))
            block = self.root if invariant else self.current
            masks = operation in MASK_OPERATIONS
            node = self.node(operation, arguments, block, is_mask=masks, invariant=invariant)
            block.statements.append(node)
            self._known[key] = node
        return Value(node)

    def emit(
        self, operation: str, *arguments: Any, block: Block | None = None, **flags: bool
    ) -> Node:
        """Adds an operation that is never shared with an equal one, as those on memory are."""
        node = self.node(operation, arguments, block or self.current, **flags)
        node.block.statements.append(node)
        return node

    @contextlib.contextmanager
    def before_all(self) -> Iterator[None]:
        """What is recorded within runs once, before the blocks that are open."""
        resumed, self.current = self.current, self.root
        yield
        self.current = resumed

    def open(self, kind: str) -> Block:
        self.current = Block(kind, self.current)
        return self.current

    def close(self, block: Block) -> None:
        assert block is self.current
        assert block.parent is not None
        block.closed = True
        block.parent.statements.append(block)
        self.current = block.parent


class Value:
    """A node or its negative. Keeping the sign apart lets `a*b` and `-a*b` share one product."""

    __slots__ = ("negated", "node")

    def __init__(self, node: Node, negated: bool = False) -> None:
        self.node, self.negated = node, negated

    def __bool__(self) -> bool:
        raise TypeError("A traced value has no truth value; use `select` or `when`.")

    def __neg__(self) -> "Value":
        return Value(self.node, not self.negated)

    def __abs__(self) -> "Value":
        return self.node.graph.record("abs", self.node)

    def __add__(self, other: Scalar) -> Scalar:
        if isinstance(other, np.ndarray):
            return NotImplemented
        record = self.node.graph.record
        if not isinstance(other, Value):
            if other == 0:
                return self
            return self._signed(record("add", self.node, self._signed(float(other))))
        first, second = (self, other) if self.node.serial <= other.node.serial else (other, self)
        if first.negated == second.negated:
            return first._signed(record("add", first.node, second.node))
        if first.node is second.node:
            return 0.0
        return first._signed(record("sub", first.node, second.node))

    def __mul__(self, other: Scalar) -> Scalar:
        if isinstance(other, np.ndarray):
            return NotImplemented
        node = self.node
        if isinstance(other, Value):
            first, second = sorted((node, other.node), key=lambda factor: factor.serial)
            return self._signed(other._signed(node.graph.record("mul", first, second)))
        factor = float(other)
        if factor == 0:
            return 0.0
        if abs(factor) != 1:
            node = node.graph.record("mul", node, abs(factor)).node
        return Value(node, self.negated != (factor < 0))

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Scalar) -> Scalar:
        return self + -other

    def __rsub__(self, other: Scalar) -> Scalar:
        return -self + other

    def __truediv__(self, other: Scalar) -> Scalar:
        if not isinstance(other, Value) or other.node.invariant:
            return self * (1.0 / other)
        return self._signed(other._signed(self.node.graph.record("div", self.node, other.node)))

    def __rtruediv__(self, other: float) -> Scalar:
        if other == 0:
            return 0.0
        return self._signed(self.node.graph.record("div", float(other), self.node))

    def __lt__(self, other: Scalar) -> Mask:
        return self.node.graph.record("less", operand(self), operand(other))

    def __gt__(self, other: Scalar) -> Mask:
        if same(other, -math.inf):
            return True
        return self.node.graph.record("less", operand(other), operand(self))

    def __and__(self, other: Mask) -> Mask:
        if not isinstance(other, Value):
            return self if other else False
        return self.node.graph.record("and", self.node, other.node)

    def __or__(self, other: Mask) -> Mask:
        if not isinstance(other, Value):
            return True if other else self
        return self.node.graph.record("or", self.node, other.node)

    __rand__ = __and__
    __ror__ = __or__

    def _signed(self, value: Scalar) -> Scalar:
        return -value if self.negated else value


def operand(value: Scalar) -> Node | float | bool:
    """Returns `value` as a node's argument, with its sign applied."""
    if not isinstance(value, Value):
        return bool(value) if isinstance(value, bool | np.bool_) else float(value)
    return value.node.graph.record("neg", value.node).node if value.negated else value.node


def is_zero(value: Scalar) -> bool:
    """Whether `value` is known to be zero, or false, in every lane."""
    return not isinstance(value, Value) and value == 0


def rounding(*values: Scalar) -> float:
    """Returns the relative precision in which `values` are computed."""
    graphs = (value.node.graph for value in values if isinstance(value, Value))
    return next((graph.epsilon for graph in graphs), math.ulp(1.0))


def _lifted(operation: str, on_constants: Callable[..., float]) -> Callable[..., Scalar]:
    def apply(*values: Scalar) -> Scalar:
        for value in values:
            if isinstance(value, Value):
                return value.node.graph.record(operation, *map(operand, values))
        return float(on_constants(*values))

    return apply


sqrt = _lifted("sqrt", math.sqrt)
nearest_integer = _lifted("round", round)
minimum = _lifted("min", min)
maximum = _lifted("max", max)
_multiply_add = _lifted("multiply_add", lambda a, b, c: a * b + c)


def less_product(value: Scalar, first: Scalar, second: Scalar) -> Scalar:
    """Returns `value - first * second`, rounded alike whatever code surrounds it."""
    if is_zero(first) or is_zero(second):
        return value
    return _multiply_add(-first, second, value)


def clip(value: Scalar, low: Scalar, high: Scalar) -> Scalar:
    value = value if same(low, -math.inf) else maximum(low, value)
    return minimum(high, value)


def sign(value: Scalar) -> Scalar:
    """Returns 1 for a positive value, else -1."""
    return select(value > 0.0, 1.0, -1.0)


def equal(first: Scalar, second: Scalar) -> Mask:
    """For whole numbers."""
    return abs(first - second) < 0.5


def negate(mask: Mask) -> Mask:
    return mask.node.graph.record("not", mask.node) if isinstance(mask, Value) else not mask


def any_of(masks: Iterable[Mask]) -> Mask:
    return functools.reduce(operator.or_, masks, False)


def anywhere(mask: Mask) -> Mask:
    """True in all lanes if in any. It may only choose between routes to the very same bits."""
    return mask.node.graph.record("anywhere", mask.node) if isinstance(mask, Value) else mask


def select(mask: Mask, chosen: Any, otherwise: Any) -> Any:
    """Returns `chosen` in the lanes of `mask`, else `otherwise`; both are trees of one shape."""
    if not isinstance(mask, Value):
        return chosen if mask else otherwise

    def one(a: Scalar, b: Scalar) -> Scalar:
        if same(a, b):
            return a
        if is_mask(a):
            return (mask & a) | (negate(mask) & b)
        return mask.node.graph.record("select", mask.node, operand(a), operand(b))

    return tree_map(one, chosen, otherwise)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Maps over the scalars in nested tuples, named tuples, lists, dicts and arrays."""
    if isinstance(tree, np.ndarray):
        assert all(other.shape == tree.shape for other in others)
        flat = map(function, tree.flat, *(other.flat for other in others))
        return np.fromiter(flat, object, tree.size).reshape(tree.shape)
    if isinstance(tree, dict):
        return {key: tree_map(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, tuple | list):
        parts = [tree_map(function, *items) for items in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else type(tree)(parts)
    return function(tree, *others)


def leaves(tree: Any) -> Iterator[Scalar]:
    found: list[Scalar] = []
    tree_map(found.append, tree)
    return iter(found)


def is_mask(value: Scalar) -> bool:
    return value.node.is_mask if isinstance(value, Value) else isinstance(value, bool | np.bool_)


def same(a: Scalar, b: Scalar) -> bool:
    if isinstance(a, Value) and isinstance(b, Value):
        return a.node is b.node and a.negated == b.negated
    return not isinstance(a, Value) and not isinstance(b, Value) and a == b
