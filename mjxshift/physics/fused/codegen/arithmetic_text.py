"""The LLVM text of names, constants and arithmetic on vectors of lanes."""

import struct
from typing import Any

import numpy as np

from mjxshift.physics.fused.codegen.tracer import Node

# `contract` allows fused multiply-adds and `nsz` either sign of zero. NaN travels as it should.
_INSTRUCTIONS = {
    "add": "fadd contract nsz {T} {0}, {1}",
    "sub": "fsub contract nsz {T} {0}, {1}",
    "mul": "fmul contract nsz {T} {0}, {1}",
    "div": "fdiv {T} {0}, {1}",
    "variable": "bitcast {T} {0} to {T}",
    "neg": "fneg nsz {T} {0}",
    "abs": "call {T} @llvm.fabs.{S}({T} {0})",
    "sqrt": "call {T} @llvm.sqrt.{S}({T} {0})",
    "round": "call {T} @llvm.rint.{S}({T} {0})",
    "multiply_add": "call nsz {T} @llvm.fmuladd.{S}({T} {0}, {T} {1}, {T} {2})",
    "and": "and {M} {0}, {1}",
    "or": "or {M} {0}, {1}",
    "not": "xor {M} {0}, {TRUE}",
}
_COMPARISONS = {"min": "olt", "max": "ogt"}


def float_type(bits: int) -> str:
    return {32: "float", 64: "double"}[bits]


class ArithmeticText:
    """Collects the `lines` of a function, and the `definitions` that they need before it."""

    def __init__(self, bits: int, width: int) -> None:
        self.bits, self.width = bits, width
        self.vector, self.flags = f"<{width} x {float_type(bits)}>", f"<{width} x i1>"
        # Without AVX-512's mask registers, LLVM would pack and unpack flags at every branch.
        self.mask_element = f"i{bits}" if width * bits == 256 else "i1"
        self.mask, self.suffix = f"<{width} x {self.mask_element}>", f"v{width}f{bits}"
        self.lines: list[str] = []
        self.definitions: dict[Any, str] = {
            name: f"declare {self.vector} @llvm.{name}.{self.suffix}"
            f"({', '.join([self.vector] * count)})"
            for name, count in {"fabs": 1, "sqrt": 1, "rint": 1, "fmuladd": 3}.items()
        }
        self.definitions["or"] = f"declare i1 @llvm.vector.reduce.or.v{width}i1({self.flags})"

    def name(self, argument: Any) -> str:
        if isinstance(argument, Node):
            return f"%v{argument.serial}"
        if argument is None:
            return "undef"
        if isinstance(argument, bool):
            return f"splat ({self.mask_element} {-int(argument)})"
        if isinstance(argument, int):
            return str(argument)
        return f"splat ({self.number(argument)})"

    def number(self, constant: float) -> str:
        # LLVM spells every float as the bits of the double that equals it.
        with np.errstate(over="ignore"):
            rounded = float(np.array(constant, f"float{self.bits}"))
        return f"{float_type(self.bits)} 0x{struct.pack('>d', rounded).hex()}"

    def arithmetic(self, node: Node) -> None:
        name, vector = self.name(node), self.vector
        arguments = [self.name(argument) for argument in node.arguments]
        if node.operation in ("select", *_COMPARISONS):
            # A minimum in this form is one instruction on x86, and passes on a NaN in its second.
            first, second = arguments[-2:]
            test = f"icmp slt {self.mask} {arguments[0]}, zeroinitializer"
            if node.operation in _COMPARISONS:
                test = f"fcmp {_COMPARISONS[node.operation]} {vector} {first}, {second}"
            self.lines += [
                f"{name}.is = {test}",
                f"{name} = select {self.flags} {name}.is, {vector} {first}, {vector} {second}",
            ]
        elif node.operation == "less":
            widen = "bitcast" if self.mask == self.flags else "sext"
            self.lines += [
                f"{name}.is = fcmp olt {vector} {arguments[0]}, {arguments[1]}",
                f"{name} = {widen} {self.flags} {name}.is to {self.mask}",
            ]
        elif node.operation == "anywhere":
            self.any_lane(f"{name}.any", node.arguments[0])
            both = (f"{self.mask} {self.name(constant)}" for constant in (True, False))
            self.lines.append(f"{name} = select i1 {name}.any, {', '.join(both)}")
        else:
            words = {"T": vector, "M": self.mask, "S": self.suffix, "TRUE": self.name(True)}
            self.lines.append(
                f"{name} = {_INSTRUCTIONS[node.operation].format(*arguments, **words)}"
            )

    def any_lane(self, name: str, mask: Any) -> None:
        self.lines += [
            f"{name}.is = icmp slt {self.mask} {self.name(mask)}, zeroinitializer",
            f"{name} = call i1 @llvm.vector.reduce.or.v{self.width}i1({self.flags} {name}.is)",
        ]
