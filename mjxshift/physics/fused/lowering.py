"""Writes a recorded graph as an LLVM function over vectors of lanes."""

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from mjxshift.physics.fused.tracer import Block, Graph, Node, Scalar, operand

# `contract` allows fused multiply-adds and nothing else, so NaN still travels as it should.
_INSTRUCTIONS = {
    "add": "fadd contract {T} {0}, {1}",
    "sub": "fsub contract {T} {0}, {1}",
    "mul": "fmul contract {T} {0}, {1}",
    "div": "fdiv {T} {0}, {1}",
    "neg": "fneg {T} {0}",
    "abs": "call {T} @llvm.fabs.{S}({T} {0})",
    "sqrt": "call {T} @llvm.sqrt.{S}({T} {0})",
    "round": "call {T} @llvm.rint.{S}({T} {0})",
    "less": "fcmp olt {T} {0}, {1}",
    "and": "and {M} {0}, {1}",
    "or": "or {M} {0}, {1}",
    "not": "xor {M} {0}, splat (i1 true)",
    "select": "select {M} {0}, {T} {1}, {T} {2}",
}
_COMPARISONS = {"min": "olt", "max": "ogt"}


@dataclasses.dataclass(frozen=True)
class Lowered:
    """The text of `void @lanes(ptr inputs, ptr outputs)`, whose arguments are arrays of vectors.

    `inputs` gives the buffer and the element that each input vector must be filled from.
    """

    text: str
    inputs: tuple[tuple[str, int], ...]
    operations: int


def float_type(bits: int) -> str:
    return {32: "float", 64: "double"}[bits]


def lower(graph: Graph, outputs: Sequence[Scalar], width: int) -> Lowered:
    """Returns the function that computes `outputs` for `width` lanes, less all unused code."""
    results = [operand(output) for output in outputs]
    writer = _Writer(graph.bits, width, _needed(graph, results))
    writer.block(graph.root)
    for slot, result in enumerate(results):
        writer.lines += [
            f"%out{slot} = getelementptr {writer.vector}, ptr %outputs, i64 {slot}",
            f"store {writer.vector} {writer.name(result)}, ptr %out{slot}",
        ]
    declarations = [
        f"declare {writer.vector} @llvm.{name}.{writer.suffix}({writer.vector})"
        for name in ("fabs", "sqrt", "rint")
    ]
    text = [
        *declarations,
        f"declare i1 @llvm.vector.reduce.or.v{width}i1({writer.mask})",
        "define internal void @lanes(ptr noalias %inputs, ptr noalias %outputs) noinline #0 {",
        "start:",
        *writer.lines,
        "ret void",
        "}",
    ]
    return Lowered("\n".join(text), tuple(writer.inputs), len(writer.needed))


def _needed(graph: Graph, results: Sequence[Any]) -> set[Node | Block]:
    owners: dict[Node, Block] = {}
    blocks = [graph.root]
    for block in blocks:
        owners.update(dict.fromkeys(block.joins, block))
        blocks += [inner for inner in block.statements if isinstance(inner, Block)]
    needed: set[Node | Block] = set()
    pending = list(results)
    while pending:
        item = pending.pop()
        if not isinstance(item, Node | Block) or item in needed:
            continue
        needed.add(item)
        if isinstance(item, Node):
            pending += [*item.arguments, owners.get(item, item.block)]
        else:
            pending += [item.condition, item.parent]
    return needed


class _Writer:
    def __init__(self, bits: int, width: int, needed: set[Node | Block]) -> None:
        self.bits, self.width, self.needed = bits, width, needed
        self.vector = f"<{width} x {float_type(bits)}>"
        self.mask = f"<{width} x i1>"
        self.suffix = f"v{width}f{bits}"
        self.lines: list[str] = []
        self.inputs: list[tuple[str, int]] = []
        self.label = "start"
        self.blocks = 0

    def name(self, argument: Any) -> str:
        if isinstance(argument, Node):
            return f"%v{argument.serial}"
        if argument is None:
            return "undef"
        if isinstance(argument, bool):
            return f"splat (i1 {str(argument).lower()})"
        # LLVM spells every float as the bits of the double that equals it.
        with np.errstate(over="ignore"):
            rounded = float(np.array(argument, f"float{self.bits}"))
        return f"splat ({float_type(self.bits)} 0x{struct.pack('>d', rounded).hex()})"

    def block(self, block: Block) -> None:
        for statement in block.statements:
            if statement not in self.needed:
                continue
            if isinstance(statement, Node):
                self.node(statement)
            elif statement.kind == "when":
                self.when(statement)
            else:
                self.loop(statement)

    def node(self, node: Node) -> None:
        name, vector = self.name(node), self.vector
        if node.operation == "input":
            self.lines += [
                f"{name}.at = getelementptr {vector}, ptr %inputs, i64 {len(self.inputs)}",
                f"{name} = load {vector}, ptr {name}.at",
            ]
            self.inputs.append(node.arguments)
            return
        arguments = [self.name(argument) for argument in node.arguments]
        if node.operation in _COMPARISONS:
            # This form is one instruction on x86, and passes on a NaN in its second argument.
            first, second = arguments
            self.lines += [
                f"{name}.is = fcmp {_COMPARISONS[node.operation]} {vector} {first}, {second}",
                f"{name} = select {self.mask} {name}.is, {vector} {first}, {vector} {second}",
            ]
            return
        template = _INSTRUCTIONS[node.operation]
        self.lines.append(
            f"{name} = {template.format(*arguments, T=vector, M=self.mask, S=self.suffix)}"
        )

    def when(self, block: Block) -> None:
        before, (inside, after) = self.label, self.new_labels()
        self.branch(block.condition, inside, after)
        self.start(inside)
        self.block(block)
        end = self.label
        self.lines.append(f"br label %{after}")
        self.start(after)
        self.lines += self.joins(block, before, end)

    def loop(self, block: Block) -> None:
        before, (inside, after) = self.label, self.new_labels()
        self.lines.append(f"br label %{inside}")
        self.start(inside)
        head = len(self.lines)
        self.block(block)
        self.lines[head:head] = self.joins(block, before, self.label)
        self.branch(block.condition, inside, after)
        self.start(after)

    def joins(self, block: Block, before: str, end: str) -> list[str]:
        return [
            f"{self.name(join)} = phi {self.mask if join.is_mask else self.vector} "
            f"[{self.name(join.arguments[0])}, %{before}], [{self.name(join.arguments[1])}, %{end}]"
            for join in block.joins
            if join in self.needed
        ]

    def branch(self, condition: Any, if_any: str, if_none: str) -> None:
        reduce = f"@llvm.vector.reduce.or.v{self.width}i1"
        self.lines += [
            f"%{if_any}.any = call i1 {reduce}({self.mask} {self.name(condition)})",
            f"br i1 %{if_any}.any, label %{if_any}, label %{if_none}",
        ]

    def new_labels(self) -> tuple[str, str]:
        self.blocks += 1
        return f"inside{self.blocks}", f"after{self.blocks}"

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")
