"""A network as plain data. Its operators are ONNX's, whose meaning in an opset never changes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shifts.pytree import Constant, PyTreeNode, static

OPSET = 18


class GraphNode(NamedTuple):
    """One of ONNX's operators, from named values to named values. `GraphNode.of` makes one.

    An optional input or output that is left out has the name "". An attribute is a number, a
    string or a tuple of them.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(
        cls, op: str, inputs: Iterable[str], outputs: Iterable[str], **attributes: Any
    ) -> "GraphNode":
        plain = {name: np.asarray(value).tolist() for name, value in sorted(attributes.items())}
        pairs = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in plain.items())
        return cls(op, tuple(inputs), tuple(outputs), pairs)


class Port(NamedTuple):
    """An input of a graph. Its shape is fixed, and `dtype` is NumPy's name."""

    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"

    @property
    def example(self) -> np.ndarray:
        return np.zeros(self.shape, self.dtype)


class PolicyGraph(PyTreeNode):
    """Computes `outputs` from `inputs`, for one episode. `PolicyGraph.of` makes one.

    Attributes:
        weights: arrays of floats, by name. They are the only leaves.
        nodes: each comes after those that it reads.
        constants: integers, flags and single floats, by name. They are known while tracing, so
            they can serve as shapes, axes and exponents.
        opset: the version of ONNX's operators that the nodes follow.
    """

    weights: dict[str, Any]
    nodes: tuple[GraphNode, ...] = static()
    inputs: tuple[Port, ...] = static()
    outputs: tuple[str, ...] = static()
    constants: tuple[tuple[str, Constant], ...] = static(default=())
    opset: int = static(default=OPSET)

    @classmethod
    def of(
        cls,
        nodes: Sequence[GraphNode],
        inputs: Iterable[Port],
        outputs: Sequence[str],
        arrays: Mapping[str, Any],
        opset: int = OPSET,
    ) -> "PolicyGraph":
        """Drops what the outputs do not need, and sorts `arrays` into weights and constants."""
        nodes, read = needed(nodes, outputs)
        kept = {name: single(arrays[name]) for name in sorted(read & arrays.keys())}
        weights = {k: v for k, v in kept.items() if v.dtype.kind == "f" and v.size > 1}
        constants = tuple((k, Constant(v)) for k, v in kept.items() if k not in weights)
        return cls(weights, tuple(nodes), tuple(inputs), tuple(outputs), constants, opset)

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: value.array for name, value in self.constants} | self.weights

    def to_json(self) -> dict[str, Any]:
        """Returns all but the weights."""
        constants = {
            name: [value.array.dtype.name, value.array.shape, value.array.ravel().tolist()]
            for name, value in self.constants
        }
        plain = {name: getattr(self, name) for name in ("opset", "inputs", "outputs", "nodes")}
        return plain | {"constants": constants}

    @classmethod
    def from_json(cls, plain: Mapping[str, Any], weights: dict[str, Any]) -> "PolicyGraph":
        nodes = tuple(GraphNode.of(*parts, **dict(pairs)) for *parts, pairs in plain["nodes"])
        inputs = tuple(Port(name, tuple(shape), dtype) for name, shape, dtype in plain["inputs"])
        constants = tuple(
            (name, Constant(np.array(values, dtype).reshape(shape)))
            for name, (dtype, shape, values) in plain["constants"].items()
        )
        return cls(weights, nodes, inputs, tuple(plain["outputs"]), constants, plain["opset"])


def needed(nodes: Sequence[GraphNode], outputs: Iterable[str]) -> tuple[list[GraphNode], set[str]]:
    """Returns the nodes that `outputs` rest on, and the names of all the values that they do."""
    kept, read = [], set(outputs)
    for node in reversed(nodes):
        if read.intersection(node.outputs):
            kept.append(node)
            read.update(filter(None, node.inputs))
    return kept[::-1], read


def single(array: Any) -> np.ndarray:
    """A graph computes in float32, whatever floats its source had."""
    array = np.asarray(array)
    if array.dtype.kind in "biu":
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float32)
