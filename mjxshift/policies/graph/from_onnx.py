"""Turns an ONNX model into a policy, and checks that against ONNX Runtime."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.policies.graph.checking import batch_axis, check_policy
from mjxshift.policies.graph.folding import FoldedModel, input_ports
from mjxshift.policies.graph.graph import GraphNode, PolicyGraph, Port
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.graph.recurrent import RECURRENT
from mjxshift.policies.graph.roles import find_action, find_memory
from mjxshift.policies.provenance import Provenance, with_provenance

_FORGETS = (
    "The model's {} begins afresh at every step, because its state is not among the inputs and "
    "outputs. If it had a memory in training, export it with names such as h_in and h_out."
)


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
    compares the policy with ONNX Runtime, as is always done for a fixed batch of several rows.
    Several inputs that are observations get the entries of their names. What is doubtful about the
    model is in the policy's provenance, as caveats.
    """
    import onnx.inliner

    if not (
        model.graph.output and any(one.domain in ("", "ai.onnx") for one in model.opset_import)
    ):
        raise UsageError("It is not a whole ONNX model. Export or copy it again.")
    model = onnx.inliner.inline_local_functions(model) if model.functions else model
    folded = FoldedModel(model, input_ports(model))
    if action is not None and action not in folded.outputs:
        raise UsageError(unknown_name("output", action, folded.outputs))
    others = [name for name in folded.outputs if name != action]
    pairs, caveats = find_memory(folded, others) if memory is None else (dict(memory), [])
    shapes = [port.shape for port in folded.ports if port.name not in pairs]
    rows = shapes[0][0] if shapes and len(shapes[0]) > 1 else 1
    if action is None:
        # A network that is nothing but a recurrent layer acts by its state.
        left = [name for name in others if name not in pairs.values()]
        action = find_action(folded, left or others[:1], rows)
    outputs = [action, *pairs.values()]
    graph = folded.graph(outputs)
    # A state that nothing reads still has its place in the memory.
    kept = {*pairs, *(port.name for port in graph.inputs)}
    graph = graph.replace(inputs=tuple(port for port in folded.ports if port.name in kept))
    if len(graph.inputs) == len(pairs):
        raise UsageError(f"Its output {action!r} does not depend on any observation.")
    if not pairs:
        layers = [node for node in graph.nodes if node.op in RECURRENT]
        short = [node.op for node in layers if folded.shapes[node.inputs[0]].shape[0] == 1]
        caveats += [_FORGETS.format(op) for op in short[:1]]
    # The best of scores that are NaN is a legal action, so no episode would show it.
    is_whole = folded.shapes[action].dtype.kind != "f"
    if is_whole and any(np.isnan(part).any() for part in graph.weights.values()):
        raise UsageError("Its weights hold NaN, so its choices mean nothing. Export it again.")
    policy = _one_row(model, folded, graph, pairs, rows)
    if policy is None:
        policy = _policy(graph, pairs, folded.shapes[action])
        if check:
            check_policy(policy, model, outputs)
    return with_provenance(policy, Provenance(caveats=tuple(caveats)))


def _policy(graph: PolicyGraph, memory: Mapping[str, str], action: Any) -> GraphPolicy:
    """`action` has the shape and the type of the graph's first output."""
    shape = action.shape
    while shape[:1] == (1,) and (len(shape) > 1 or action.dtype.kind != "f"):
        shape = shape[1:]
    names = tuple(port.name for port in graph.inputs if port.name not in memory)
    pairs = tuple(zip(memory, graph.outputs[1:], strict=True))
    return GraphPolicy(graph, shape, pairs, names if len(names) > 1 else ())


def _one_row(
    model: Any, folded: FoldedModel, graph: PolicyGraph, memory: Mapping[str, str], rows: int
) -> GraphPolicy | None:
    """Returns the policy of one row of a fixed batch. None if the first axis is no batch.

    Only ONNX Runtime's answers on different rows show that: a history has such a shape too.
    """
    action = folded.shapes[graph.outputs[0]]
    if rows == 1 or action.shape[:1] != (rows,):
        return None

    def narrowed(port: Port) -> Port:
        shape = list(port.shape)
        shape[batch_axis(port.shape, rows, port.name in memory)] = 1
        return port._replace(shape=tuple(shape))

    def alone(ports: list[Port]) -> PolicyGraph:
        return FoldedModel(model, ports, (folded, rows)).graph(graph.outputs)

    def repeated(ports: list[Port]) -> PolicyGraph:
        axes = [
            batch_axis(folded.shapes[name].shape, rows, index > 0)
            for index, name in enumerate(graph.outputs)
        ]
        return _in_every_row(graph, ports, axes)

    for make in (alone, repeated):
        with contextlib.suppress(UsageError):
            made = make([narrowed(port) for port in graph.inputs])
            policy = _policy(made, memory, np.empty((1, *action.shape[1:]), action.dtype))
            check_policy(policy, model, list(graph.outputs), rows)
            return policy
    return None


def _in_every_row(graph: PolicyGraph, ports: list[Port], axes: list[int]) -> PolicyGraph:
    """For a graph whose constants have the batch's size: it computes one episode in all rows."""
    arrays = graph.arrays | {":row": np.zeros(1, np.int64)}
    whole = {port.name: f"{port.name}:batch" for port in graph.inputs}
    nodes = []
    for port in graph.inputs:
        arrays[f"{port.name}:shape"] = np.array(port.shape, np.int64)
        nodes.append(GraphNode.of("Expand", [port.name, f"{port.name}:shape"], [whole[port.name]]))
    for node in graph.nodes:
        nodes.append(node._replace(inputs=tuple(whole.get(name, name) for name in node.inputs)))
    outputs = [f"{name}:row" for name in graph.outputs]
    for name, row, axis in zip(graph.outputs, outputs, axes, strict=True):
        nodes.append(GraphNode.of("Gather", [name, ":row"], [row], axis=axis))
    return PolicyGraph.of(nodes, ports, outputs, arrays, graph.opset)
