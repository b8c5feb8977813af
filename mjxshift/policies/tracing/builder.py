"""Collects the nodes of a graph.

A function is traced for one observation, and the graph takes a batch. So a value is either a
constant, which is a NumPy array, or `Varying`, whose tensor has the batch as a further first axis.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mjxshift.policies.graph.elementwise import DTYPES
from mjxshift.policies.graph.graph import GraphNode, PolicyGraph, Port, needed

Shape = tuple[int, ...]

OPSET = 13
"""From 2020, so that the runtime on a robot knows it."""

TYPE_CODES = {name: code for code, name in sorted(DTYPES.items(), reverse=True)}
"""ONNX's number for each type that a graph computes in."""

_NARROWER = {f"{kind}64": np.dtype(f"{kind}32") for kind in ("float", "int", "uint")}
_ANY_INPUT = " any input"


class NoOperator(Exception):
    """Its text names what no graph can hold."""


@dataclasses.dataclass(frozen=True)
class Varying:
    """A value that depends on the inputs. Shapes leave out the batch.

    Attributes:
        stored: the shape of the tensor `name`.
        shape: the shape that it stands for. It is reshaped only once a node needs that.
    """

    name: str
    stored: Shape
    shape: Shape
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reshape(self, shape: Sequence[int]) -> "Varying":
        return dataclasses.replace(self, shape=tuple(shape))


Value = Varying | np.ndarray


class Builder:
    """Equal nodes and equal constants are made once."""

    def __init__(self) -> None:
        self._inputs: list[Varying] = []
        self._nodes: dict[GraphNode, str] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._names: dict[Any, str] = {}

    def input(self, name: str, shape: Shape, dtype: Any) -> Varying:
        self._inputs.append(Varying(name, shape, shape, narrowed(dtype)))
        return self._inputs[-1]

    def finished(self, outputs: Mapping[str, Value], observed: int) -> PolicyGraph:
        """Returns the graph for a batch of one, with only the inputs that it reads.

        The first `observed` inputs are the observation's, of which at least one stays.
        """
        names: dict[str, str] = {}
        for name, value in outputs.items():
            own = self.name(self.batched(value))
            while own in names or own not in self._nodes.values():
                own = self.emit("Identity", own)
            names[own] = name
        nodes = [node._replace(outputs=(name,)) for node, name in self._nodes.items()]
        read = needed(nodes, names)[1]
        seen = [one for one in self._inputs[:observed] if one.name in read] or self._inputs[:1]
        names[_ANY_INPUT] = seen[0].name

        def renamed(old: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(names.get(name, name) for name in old)

        nodes = [n._replace(inputs=renamed(n.inputs), outputs=renamed(n.outputs)) for n in nodes]
        inputs = (*seen, *self._inputs[observed:])
        ports = [Port(one.name, (1, *one.shape), one.dtype.name) for one in inputs]
        return PolicyGraph.of(nodes, ports, list(outputs), self._constants, OPSET)

    def emit(self, operator: str, *inputs: Value | str, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        node = GraphNode.of(operator, map(self.name, inputs), (), **attributes)
        return self._nodes.setdefault(node, f"{operator}_{len(self._nodes)}")

    def node(
        self, operator: str, inputs: Sequence[Any], shape: Sequence[int], dtype: Any, **given: Any
    ) -> Varying:
        """`emit` for an output that has the batch first and then `shape`."""
        name = self.emit(operator, *inputs, **given)
        return Varying(name, tuple(shape), tuple(shape), np.dtype(dtype))

    def name(self, value: Value | str) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Varying):
            if value.stored == value.shape:
                return value.name
            return self.emit("Reshape", value.name, integers(-1, *value.shape))
        content = value.dtype, value.shape, value.tobytes()
        name = self._names.setdefault(content, f"constant_{len(self._names)}")
        self._constants.setdefault(name, np.array(value, order="C"))
        return name

    def batched(self, value: Value) -> Varying:
        """Repeats a constant for each row of the batch."""
        if isinstance(value, Varying):
            return value
        rows = self.emit("Gather", self.emit("Shape", _ANY_INPUT), integers(0), axis=0)
        shape = self.emit("Concat", rows, integers(*value.shape), axis=0) if value.ndim else rows
        return self.node("Expand", [value[None], shape], value.shape, value.dtype)

    def expanded(self, value: Value, shape: Shape) -> Value:
        """Carries out a broadcast, which elementwise operators leave undone."""
        if value.shape == shape:
            return value
        if not isinstance(value, Varying):
            return np.broadcast_to(value, shape)
        return self.node("Expand", [value, integers(1, *shape)], shape, value.dtype)

    def elementwise(self, operator: str, values: Sequence[Value], dtype: Any, **given: Any) -> Any:
        """Some value is `Varying`, and all but single numbers have one rank."""
        values = [one if isinstance(one, Varying) else _compact(one) for one in values]
        shape = np.broadcast_shapes(*(one.shape for one in values))
        forms = {(one.stored, one.shape) for one in values if isinstance(one, Varying)}
        stored, seen = next(iter(forms))
        if len(forms) == 1 and seen == shape and {v.size for v in values} <= {1, math.prod(shape)}:
            parts = [
                one.reshape(stored if isinstance(one, Varying) or one.size > 1 else ())
                for one in values
            ]
            return self.node(operator, parts, stored, dtype, **given).reshape(shape)
        parts = [
            one.reshape((1,) * len(shape)) if isinstance(one, Varying) and not one.shape else one
            for one in values
        ]
        return self.node(operator, parts, shape, dtype, **given)

    def cast(self, value: Value, dtype: Any) -> Value:
        dtype = narrowed(dtype)
        if not isinstance(value, Varying):
            return value.astype(dtype)
        if value.dtype == dtype:
            return value
        return self.elementwise("Cast", [value], dtype, to=TYPE_CODES[np.dtype(dtype).name])

    def transposed(self, value: Value, order: Sequence[int]) -> Value:
        if not isinstance(value, Varying):
            return value.transpose(order)
        shape = [value.shape[axis] for axis in order]
        moved = [axis for axis in order if value.shape[axis] > 1]
        if moved == sorted(moved):
            return value.reshape(shape)
        return self.node("Transpose", [value], shape, value.dtype, perm=(0, *after_batch(order)))

    def joined(self, values: Sequence[Value], axis: int) -> Value:
        parts = [one for one in values if one.size] or values
        if not any(isinstance(one, Varying) for one in parts):
            return np.concatenate(parts, axis)  # type: ignore[arg-type]
        if len(parts) == 1:
            return parts[0]
        shape = list(parts[0].shape)
        shape[axis] = sum(one.shape[axis] for one in parts)
        tensors = [self.batched(one) for one in parts]
        return self.node("Concat", tensors, shape, parts[0].dtype, axis=axis + 1)

    def sliced(self, value: Value, parts: Sequence[slice]) -> Value:
        """Each axis has a slice, whose three numbers are given and not negative."""
        if not isinstance(value, Varying):
            return value[tuple(parts)]
        shape = [len(range(part.start, part.stop, part.step)) for part in parts]
        cut = [axis for axis, size in enumerate(shape) if size != value.shape[axis]]
        if not cut:
            return value
        rows = [(parts[i].start, parts[i].stop, i + 1, parts[i].step) for i in cut]
        bounds = [integers(*column) for column in zip(*rows, strict=True)]
        return self.node("Slice", [value, *bounds], shape, value.dtype)

    def taken(self, value: Value, positions: Value) -> Value:
        """Returns `value.ravel()[positions]`."""
        flat = value.reshape((value.size,))
        if not isinstance(flat, Varying):
            if not isinstance(positions, Varying):
                return np.asarray(flat[positions])
            return self.node("Gather", [flat, positions], positions.shape, flat.dtype, axis=0)
        operator = "GatherElements" if isinstance(positions, Varying) else "Gather"
        wanted = positions.reshape((positions.size,))
        found = self.node(operator, [flat, wanted], wanted.shape, flat.dtype, axis=1)
        return found.reshape(positions.shape)


def narrowed(dtype: Any) -> Any:
    """A graph computes with 32 bits, also for a function that was traced with 64."""
    return _NARROWER.get(str(dtype), dtype)


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def after_batch(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(axis) + 1 for axis in axes)


def _compact(array: np.ndarray) -> np.ndarray:
    """Undoes a broadcast."""
    return np.asarray(array[tuple(slice(None if step else 1) for step in array.strides)])
