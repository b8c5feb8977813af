"""Reads an ONNX model's nodes for inputs of fixed shapes, and computes what is then constant."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.graph.arranging import known
from mjxshift.policies.graph.elementwise import DTYPES
from mjxshift.policies.graph.evaluator import check_operators, run_node
from mjxshift.policies.graph.graph import GraphNode, PolicyGraph, Port, needed, single

_STANDARD = ("", "ai.onnx")
_RESOLVED = ("Constant", "ConstantOfShape", "If")


class FoldedModel:
    """What an `onnx.ModelProto` leaves to be computed at each step.

    A node that cannot be computed is refused only by `graph`, if the outputs asked for rest on it.

    Args:
        batched: the same model with a batch, where `ports` have one row of it, and its size.

    Attributes:
        nodes: those that depend on the inputs.
        arrays: the values that do not.
        shapes: the shape and the type of each array that could be computed.
    """

    def __init__(
        self, model: Any, ports: Sequence[Port], batched: tuple["FoldedModel", int] | None = None
    ) -> None:
        self.ports, self._batched = ports, batched
        self.opset = next(one.version for one in model.opset_import if one.domain in _STANDARD)
        self.outputs = [one.name for one in model.graph.output]
        self.nodes: list[GraphNode] = []
        self.arrays: dict[str, np.ndarray] = {}
        self.shapes: dict[str, jax.ShapeDtypeStruct] = {}
        self._failures: dict[str, UsageError] = {}

        def read(values: dict[str, Any]) -> None:
            self._read(model.graph, values)
            self.arrays = {k: v for k, v in values.items() if isinstance(v, np.ndarray)}
            self.shapes = {
                name: jax.ShapeDtypeStruct(value.shape, value.dtype)
                for name, value in values.items()
                if not isinstance(value, list)
            }

        jax.eval_shape(read, {port.name: port.example for port in ports})

    def sources(self, *outputs: str) -> set[str]:
        """Returns the names of all the values that `outputs` rest on."""
        return needed(self.nodes, outputs)[1]

    def graph(self, outputs: Sequence[str]) -> PolicyGraph:
        """Returns the graph of `outputs`, with only the inputs that they need."""
        nodes, read = needed(self.nodes, outputs)
        check_operators(nodes)
        for name, failure in self._failures.items():
            if name in read:
                raise failure
        if missing := [name for name in outputs if name not in self.shapes]:
            raise UsageError(f"Its output {missing[0]!r} is no array that its nodes compute.")
        ports = [port for port in self.ports if port.name in read]
        return PolicyGraph.of(nodes, ports, outputs, self.arrays, self.opset)

    def _read(self, graph: Any, values: dict[str, Any]) -> None:
        values |= {one.name: _array(one) for one in graph.initializer}
        for proto in graph.node:
            op = proto.op_type if proto.domain in _STANDARD else f"{proto.domain}.{proto.op_type}"
            node = GraphNode(op, tuple(proto.input), tuple(proto.output))
            try:
                if missing := [name for name in node.inputs if name and name not in values]:
                    raise UsageError(f"Nothing gives {missing[0]!r}, which its {op} reads.")
                self._take(node, dict(_attributes(proto)), values)
            except UsageError as failure:
                self._failures |= dict.fromkeys(filter(None, node.outputs), failure)
                # The table lacks those that only the import knows, whose own failure is told.
                self.nodes.append(node._replace(op="Identity") if op in _RESOLVED else node)

    def _take(self, node: GraphNode, attributes: dict[str, Any], values: dict[str, Any]) -> None:
        first = values[node.inputs[0]] if node.inputs and node.inputs[0] else None
        if node.op in ("If", "ConstantOfShape") and not isinstance(first, np.ndarray):
            raise UsageError(
                f"The operator {node.op} is not supported where it depends on the observation."
            )
        if node.op == "Constant":
            (value,) = attributes.values()
            values[node.outputs[0]] = single(value)
        elif node.op == "ConstantOfShape":
            fill = attributes.get("value", np.float32(0))
            values[node.outputs[0]] = np.full(known(first), fill.reshape(()))
        elif node.op == "If":
            branch = attributes["then_branch" if np.all(first) else "else_branch"]
            self._read(branch, values)
            for inner, outer in zip(branch.output, node.outputs, strict=True):
                if inner.name in self._failures:
                    raise self._failures[inner.name]
                self._add(GraphNode("Identity", (inner.name,), (outer,)), values)
        else:
            check_operators([node])
            self._add(self._adapted(GraphNode.of(*node[:3], **attributes), values), values)

    def _adapted(self, node: GraphNode, values: dict[str, Any]) -> GraphNode:
        attributes, name = dict(node.attributes), f"{node.outputs[0]}:operand"
        if node.op == "Gemm" and isinstance(values[node.inputs[1]], np.ndarray):
            # The layout in which a native policy keeps its weights.
            matrix = values[node.inputs[1]]
            values[name] = matrix.T.copy() if attributes.pop("transB", 0) else matrix
        elif node.op == "Reshape" and self._batched:
            # The shape that the model states has the batch's size written into it.
            whole, rows = self._batched
            if node.outputs[0] not in whole.shapes:
                return node
            shape = np.array(whole.shapes[node.outputs[0]].shape, np.int64)
            if shape.prod() == rows * values[node.inputs[0]].size:
                shape[np.argmax(shape == rows if rows in shape else shape % rows == 0)] //= rows
            values[name] = shape
        else:
            return node
        inputs = (node.inputs[0], name, *node.inputs[2:])
        return GraphNode.of(node.op, inputs, node.outputs, **attributes)

    def _add(self, node: GraphNode, values: dict[str, Any]) -> None:
        results = run_node(node, values, self.opset)
        if all(isinstance(value, np.ndarray) for value in results.values()):
            results = {name: single(value) for name, value in results.items()}
        else:
            self.nodes.append(node)
        values |= results


def input_ports(model: Any) -> list[Port]:
    """Returns the model's inputs, with the length 1 for each axis that it leaves open."""
    weights, ports = {one.name for one in model.graph.initializer}, []
    for one in model.graph.input:
        tensor = one.type.tensor_type
        if one.name in weights:
            continue
        if tensor.elem_type not in DTYPES or not tensor.HasField("shape"):
            raise UsageError(f"Its input {one.name!r} is not an array of numbers with a shape.")
        shape = tuple(max(axis.dim_value, 1) for axis in tensor.shape.dim)
        ports.append(Port(one.name, shape, DTYPES[tensor.elem_type]))
    return ports


def pruned(model: Any, outputs: Sequence[str]) -> Any:
    """Returns a copy of the model that computes only these of its outputs."""
    import onnx

    graph, copy = model.graph, onnx.ModelProto()
    outlines = [
        GraphNode(str(index), tuple(_names_read([node])), tuple(node.output))
        for index, node in enumerate(graph.node)
    ]
    copy.CopyFrom(model)
    del copy.graph.node[:], copy.graph.output[:], copy.functions[:]
    copy.graph.node.extend(graph.node[int(node.op)] for node in needed(outlines, outputs)[0])
    copy.graph.output.extend(one for one in graph.output if one.name in outputs)
    return copy


def _names_read(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_read(attribute.g.node)


def _attributes(node: Any) -> Iterator[tuple[str, Any]]:
    import onnx

    for attribute in node.attribute:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            value = _array(value)
        elif attribute.type in (attribute.STRING, attribute.STRINGS):
            value = np.char.decode(value, errors="replace").tolist()
        yield attribute.name, value


def _array(tensor: Any) -> np.ndarray:
    import onnx

    if onnx.external_data_helper.uses_external_data(tensor):
        raise UsageError("Its weights are in a file of their own. Give the model's path instead.")
    return single(onnx.numpy_helper.to_array(tensor))
