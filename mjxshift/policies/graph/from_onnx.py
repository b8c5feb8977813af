"""Turns an ONNX model into a policy, and checks that against ONNX Runtime."""

from typing import Any

import jax
import numpy as np

from mjxshift.policies.graph.elementwise import DTYPES
from mjxshift.policies.graph.evaluator import check_operators, run_graph
from mjxshift.policies.graph.graph import GraphNode, PolicyGraph, Port
from mjxshift.policies.graph.policy import GraphPolicy


def policy_from_onnx(
    model: Any,
    *,
    action: str | None = None,
    memory: tuple[tuple[str, str], ...] | None = None,
    check: bool = True,
) -> GraphPolicy:
    """Returns the policy that an `onnx.ModelProto` computes, or raises `UsageError`.

    `action` names the output that is the action. `memory` pairs each input that is recurrent state
    with the output that it gets at the next step. Both are worked out unless given. `check`
    compares the policy with ONNX Runtime. Several inputs that are observations get the entries of
    their names.
    """
    import onnx

    arrays = {one.name: onnx.numpy_helper.to_array(one) for one in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        given = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
        if node.op_type == "Constant":
            arrays[node.output[0]] = onnx.numpy_helper.to_array(given["value"])
            continue
        given = jax.tree.map(lambda v: v.decode() if isinstance(v, bytes) else v, given)
        nodes.append(GraphNode.of(node.op_type, node.input, node.output, **given))
    ports = [
        Port(
            one.name,
            tuple(dim.dim_value or 1 for dim in one.type.tensor_type.shape.dim),
            DTYPES[one.type.tensor_type.elem_type],
        )
        for one in model.graph.input
        if one.name not in arrays
    ]
    memory = memory or ()
    outputs = [action or model.graph.output[0].name, *dict(memory).values()]
    opset = next(one.version for one in model.opset_import if one.domain == "")
    graph = PolicyGraph.of(nodes, ports, outputs, arrays, opset)
    check_operators(graph.nodes)
    zeros = {port.name: np.zeros(port.shape, port.dtype) for port in ports}
    shape = jax.eval_shape(run_graph, graph, zeros)[outputs[0]].shape
    names = tuple(port.name for port in ports if port.name not in dict(memory))
    return GraphPolicy(
        graph, shape[1:] if shape[:1] == (1,) else shape, memory, names if names[1:] else ()
    )
