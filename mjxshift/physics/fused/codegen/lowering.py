"""Writes a recorded graph as an LLVM function over vectors of lanes."""

import dataclasses
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from mjxshift.physics.fused.codegen.tracer import (
    Block,
    Column,
    Graph,
    Node,
    Region,
    Scalar,
    Storage,
    operand,
)

# `contract` allows fused multiply-adds and nothing else, so NaN still travels as it should.
_INSTRUCTIONS = {
    "add": "fadd contract {T} {0}, {1}",
    "sub": "fsub contract {T} {0}, {1}",
    "mul": "fmul contract {T} {0}, {1}",
    "div": "fdiv {T} {0}, {1}",
    "variable": "bitcast {T} {0} to {T}",
    "neg": "fneg {T} {0}",
    "abs": "call {T} @llvm.fabs.{S}({T} {0})",
    "sqrt": "call {T} @llvm.sqrt.{S}({T} {0})",
    "round": "call {T} @llvm.rint.{S}({T} {0})",
    "multiply_add": "call {T} @llvm.fmuladd.{S}({T} {0}, {T} {1}, {T} {2})",
    "less": "fcmp olt {T} {0}, {1}",
    "and": "and {M} {0}, {1}",
    "or": "or {M} {0}, {1}",
    "not": "xor {M} {0}, splat (i1 true)",
    "select": "select {M} {0}, {T} {1}, {T} {2}",
}
_COMPARISONS = {"min": "olt", "max": "ogt"}
_ON_STACKS = ("clear", "grow", "place", "load", "store")
_ON_REGIONS = ("index", "counter", "spread", "read", "gather", "write", "call")


@dataclasses.dataclass(frozen=True)
class Lowered:
    """The text of `void @lanes(ptr inputs, ptr outputs, ptr scratch)`, over arrays of vectors.

    `inputs` gives the buffer and the element that each input vector must be filled from, and
    `scratch` the number of vectors that the stacks need.
    """

    text: str
    width: int
    bits: int
    inputs: tuple[tuple[str, int], ...]
    outputs: int
    scratch: int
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
        f"declare {writer.vector} @llvm.fmuladd.{writer.suffix}({', '.join([writer.vector] * 3)})",
        *writer.definitions.values(),
        f"declare i1 @llvm.vector.reduce.or.v{width}i1({writer.mask})",
        "define internal void @lanes(ptr noalias %inputs, ptr noalias %outputs, "
        "ptr noalias %scratch) #0 {",
        "start:",
        *(f"{memory.length} = alloca i64" for memory in writer.memories.values()),
        *writer.region_addresses,
        *writer.lines,
        "ret void",
        "}",
    ]
    sizes = (len(results), writer.scratch, len(writer.needed))
    return Lowered("\n".join(text), width, graph.bits, tuple(writer.inputs), *sizes)


def _needed(graph: Graph, results: Sequence[Any]) -> set[Any]:
    owners: dict[Node, Block] = {}
    blocks = [graph.root]
    for block in blocks:
        owners.update(dict.fromkeys(block.results, block))
        blocks += [inner for inner in block.statements if isinstance(inner, Block)]
    needed: set[Any] = set()
    pending = list(results)
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            pending += item
        if not isinstance(item, Node | Block | Storage | Column | Region) or item in needed:
            continue
        needed.add(item)
        if isinstance(item, Node):
            # Storing to a column is no reason to keep it.
            arguments = item.arguments[1:] if item.operation == "store" else item.arguments
            pending += [*arguments, owners.get(item, item.block)]
        elif isinstance(item, Block):
            pending += [item.condition, item.parent]
        else:
            pending += item.writes
    return needed


@dataclasses.dataclass(frozen=True)
class _Memory:
    """Where a stack lies in the scratch array. `length` points at the vectors that it holds."""

    length: str
    start: int
    columns: dict[Column, int]


class _Writer:
    def __init__(self, bits: int, width: int, needed: set[Any]) -> None:
        self.bits, self.width, self.needed = bits, width, needed
        self.vector = f"<{width} x {float_type(bits)}>"
        self.mask = f"<{width} x i1>"
        self.suffix = f"v{width}f{bits}"
        self.lines: list[str] = []
        self.region_addresses: list[str] = []
        self.inputs: list[tuple[str, int]] = []
        self.label = "start"
        self.blocks = self.scratch = 0
        self.memories: dict[Storage, _Memory] = {}
        self.regions: dict[Region, str] = {}
        self.definitions: dict[Any, str] = {}

    def name(self, argument: Any) -> str:
        if isinstance(argument, Node):
            return f"%v{argument.serial}"
        if argument is None:
            return "undef"
        if isinstance(argument, bool):
            return f"splat (i1 {str(argument).lower()})"
        if isinstance(argument, int):
            return str(argument)
        return f"splat ({self.number(argument)})"

    def number(self, constant: float) -> str:
        # LLVM spells every float as the bits of the double that equals it.
        with np.errstate(over="ignore"):
            rounded = float(np.array(constant, f"float{self.bits}"))
        return f"{float_type(self.bits)} 0x{struct.pack('>d', rounded).hex()}"

    def block(self, block: Block) -> None:
        for statement in block.statements:
            if statement not in self.needed:
                continue
            if isinstance(statement, Block):
                getattr(self, statement.kind)(statement)
            elif statement.operation in ("input", *_ON_STACKS, *_ON_REGIONS):
                getattr(self, statement.operation)(self.name(statement), *statement.arguments)
            else:
                self.arithmetic(statement)

    def input(self, name: str, buffer: str, element: int) -> None:
        self.lines += [
            f"{name}.at = getelementptr {self.vector}, ptr %inputs, i64 {len(self.inputs)}",
            f"{name} = load {self.vector}, ptr {name}.at",
        ]
        self.inputs.append((buffer, element))

    def clear(self, name: str, storage: Storage) -> None:
        columns = [column for column in storage.columns if column in self.needed]
        numbers = {column: number for number, column in enumerate(columns)}
        self.memories[storage] = _Memory(f"{name}.length", self.scratch, numbers)
        self.scratch += storage.capacity * self.stride(storage)
        self.lines.append(f"store i64 0, ptr {name}.length")

    def stride(self, storage: Storage) -> int:
        return max(1, len(self.memories[storage].columns))

    def grow(self, name: str, storage: Storage) -> None:
        length = self.memories[storage].length
        self.lines += [
            f"{name}.top = "
            + (f"load i64, ptr {length}" if storage.capacity > 1 else "add i64 0, 0"),
            f"{name}.end = add i64 {name}.top, {self.stride(storage)}",
            f"store i64 {name}.end, ptr {length}",
            f"{name} = getelementptr {self.vector}, ptr %scratch, i64 {name}.top",
        ]

    def place(self, name: str, storage: Storage) -> None:
        index = f"%{self.label}.index" if storage.capacity > 1 else 0
        self.lines.append(f"{name} = getelementptr {self.vector}, ptr %scratch, i64 {index}")

    def address(self, name: str, column: Column, place: Node) -> str:
        memory = self.memories[column.storage]
        offset = memory.start + memory.columns[column]
        self.lines.append(
            f"{name}.at = getelementptr {self.vector}, ptr {self.name(place)}, i64 {offset}"
        )
        return f"ptr {name}.at"

    def load(self, name: str, column: Column, place: Node) -> None:
        kind = self.mask if column.is_mask else self.vector
        self.lines.append(f"{name} = load {kind}, {self.address(name, column, place)}")

    def store(self, name: str, column: Column, place: Node, value: Any) -> None:
        kind = self.mask if column.is_mask else self.vector
        self.lines.append(f"store {kind} {self.name(value)}, {self.address(name, column, place)}")

    def region(self, region: Region) -> str:
        """Returns the address of a region, which gets its place when it is first used."""
        if region not in self.regions and region.constants is None:
            self.regions[region] = name = f"%region{len(self.regions)}"
            self.region_addresses.append(
                f"{name} = getelementptr {self.vector}, ptr %scratch, i64 {self.scratch}"
            )
            self.scratch += region.size
        elif region not in self.regions and region.constants is not None:
            self.regions[region] = name = f"@table{len(self.regions)}"
            kind = self.element(region)
            spell = "i32 {}".format if kind == "i32" else self.number
            entries = ", ".join(map(spell, region.constants.tolist()))
            self.definitions[region] = (
                f"{name} = private constant [{region.size} x {kind}] [{entries}]"
            )
        return self.regions[region]

    def element(self, region: Region) -> str:
        if region.constants is None:
            return self.vector
        return "i32" if region.constants.dtype.kind == "i" else float_type(self.bits)

    def index(self, name: str, instruction: str, first: Any, second: Any) -> None:
        self.lines.append(f"{name} = {instruction} i64 {self.name(first)}, {self.name(second)}")

    def counter(self, name: str) -> None:
        self.lines.append(f"{name} = add i64 %{self.label}.index, 0")

    def spread(self, name: str, index: Node) -> None:
        self.lines.append(f"{name}.one = sitofp i64 {self.name(index)} to {float_type(self.bits)}")
        self.broadcast(name)

    def broadcast(self, name: str) -> None:
        vector, number = self.vector, float_type(self.bits)
        self.lines += [
            f"{name}.first = insertelement {vector} poison, {number} {name}.one, i64 0",
            f"{name} = shufflevector {vector} {name}.first, {vector} poison, "
            f"<{self.width} x i32> zeroinitializer",
        ]

    def locate(self, name: str, region: Region, index: Any, offset: int) -> None:
        self.lines += [
            f"{name}.index = add i64 {self.name(index)}, {offset}",
            f"{name}.at = getelementptr {self.element(region)}, ptr {self.region(region)}, "
            f"i64 {name}.index",
        ]

    def read(self, name: str, region: Region, index: Any, offset: int) -> None:
        self.locate(name, region, index, offset)
        kind = self.element(region)
        if region.constants is None:
            self.lines.append(f"{name} = load {kind}, ptr {name}.at")
            return
        self.lines.append(f"{name}.one = load {kind}, ptr {name}.at")
        if kind == "i32":
            self.lines.append(f"{name} = sext i32 {name}.one to i64")
        else:
            self.broadcast(name)

    def write(self, name: str, region: Region, index: Any, offset: int, value: Any) -> None:
        self.locate(name, region, index, offset)
        self.lines.append(f"store {self.vector} {self.name(value)}, ptr {name}.at")

    def gather(self, name: str, region: Region, indices: Node) -> None:
        """Reads another place in each lane."""
        width, in_lanes = self.width, region.constants is None
        kind = float_type(self.bits) if in_lanes else self.element(region)
        whole, loaded, addresses = (f"<{width} x {part}>" for part in ("i32", kind, "ptr"))
        lanes = ", ".join(f"i32 {lane * in_lanes}" for lane in range(width))
        suffix = f"v{width}i32" if kind == "i32" else self.suffix
        gather = f"@llvm.masked.gather.{suffix}.v{width}p0"
        self.definitions[gather] = (
            f"declare {loaded} {gather}({addresses}, i32, {self.mask}, {loaded})"
        )
        self.lines += [
            f"{name}.index = fptosi {self.vector} {self.name(indices)} to {whole}",
            f"{name}.at = getelementptr [{width if in_lanes else 1} x {kind}], "
            f"ptr {self.region(region)}, {whole} {name}.index, {whole} <{lanes}>",
            f"{name}{'.whole' * (kind == 'i32')} = call {loaded} {gather}({addresses} {name}.at, "
            f"i32 4, {self.mask} splat (i1 true), {loaded} poison)",
        ]
        if kind == "i32":
            self.lines.append(f"{name} = sitofp {whole} {name}.whole to {self.vector}")

    def call(self, name: str, region: Region, function: Any) -> None:
        for part in (*function.needs, function):
            self.definitions[part.name] = part.definition(self.width, self.bits)
        self.lines.append(f"call void @{function.name}(ptr {self.region(region)})")

    def arithmetic(self, node: Node) -> None:
        name, vector = self.name(node), self.vector
        arguments = [self.name(argument) for argument in node.arguments]
        if node.operation in _COMPARISONS:
            # This form is one instruction on x86, and passes on a NaN in its second argument.
            first, second = arguments
            self.lines += [
                f"{name}.is = fcmp {_COMPARISONS[node.operation]} {vector} {first}, {second}",
                f"{name} = select {self.mask} {name}.is, {vector} {first}, {vector} {second}",
            ]
            return
        if node.operation == "anywhere":
            reduce = f"@llvm.vector.reduce.or.v{self.width}i1"
            self.lines += [
                f"{name}.any = call i1 {reduce}({self.mask} {arguments[0]})",
                f"{name} = select i1 {name}.any, {self.mask} splat (i1 true), "
                f"{self.mask} zeroinitializer",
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
        self.lines += self.joins(block.results, before, end)

    def loop(self, block: Block) -> None:
        before, (inside, after) = self.label, self.new_labels()
        self.lines.append(f"br label %{inside}")
        self.start(inside)
        head = len(self.lines)
        self.block(block)
        self.lines[head:head] = self.joins(block.joins, before, self.label)
        self.branch(block.condition, inside, after)
        self.start(after)

    def each(self, block: Block) -> None:
        before, (inside, after) = self.label, self.new_labels()
        storage = block.condition
        self.lines += [
            f"%{inside}.end = load i64, ptr {self.memories[storage].length}",
            f"%{inside}.empty = icmp eq i64 %{inside}.end, 0",
            f"br i1 %{inside}.empty, label %{after}, label %{inside}",
        ]
        self.start(inside)
        head = len(self.lines)
        self.block(block)
        end = self.label
        self.lines[head:head] = [
            f"%{inside}.index = phi i64 [0, %{before}], [%{inside}.next, %{end}]",
            *self.joins(block.joins, before, end),
        ]
        more = f"%{inside}.more" if storage.capacity > 1 else "false"
        self.lines += [
            f"%{inside}.next = add i64 %{inside}.index, {self.stride(storage)}",
            f"%{inside}.more = icmp ult i64 %{inside}.next, %{inside}.end",
            f"br i1 {more}, label %{inside}, label %{after}",
        ]
        self.start(after)
        self.lines += self.joins(block.results, before, end)

    def counted(self, block: Block) -> None:
        before, (inside, after) = self.label, self.new_labels()
        start, stop, step = map(self.name, block.condition)
        goes_on = "slt" if block.condition[2] > 0 else "sgt"
        self.lines += [
            f"%{inside}.any = icmp {goes_on} i64 {start}, {stop}",
            f"br i1 %{inside}.any, label %{inside}, label %{after}",
        ]
        self.start(inside)
        head = len(self.lines)
        self.block(block)
        end = self.label
        self.lines[head:head] = [
            f"%{inside}.index = phi i64 [{start}, %{before}], [%{inside}.next, %{end}]",
            *self.joins(block.joins, before, end),
        ]
        self.lines += [
            f"%{inside}.next = add i64 %{inside}.index, {step}",
            f"%{inside}.more = icmp {goes_on} i64 %{inside}.next, {stop}",
            f"br i1 %{inside}.more, label %{inside}, label %{after}",
        ]
        self.start(after)
        self.lines += self.joins(block.results, before, end)

    def joins(self, joins: list[Node], before: str, end: str) -> list[str]:
        return [
            f"{self.name(join)} = phi {self.mask if join.is_mask else self.vector} "
            f"[{self.name(join.arguments[0])}, %{before}], [{self.name(join.arguments[1])}, %{end}]"
            for join in joins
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
