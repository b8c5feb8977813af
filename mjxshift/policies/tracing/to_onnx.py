"""Writes a traced policy as an ONNX model, and checks that against ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.graph.evaluator import run_graph
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.tracing.builder import TYPE_CODES
from mjxshift.policies.tracing.policy import ONE_ARRAY, actions_on, check_same, probes

_IR_VERSION = 7
"""That of ONNX 1.8, which brought the graph's opset."""


def onnx_model(policy: GraphPolicy, metadata: Mapping[str, str]) -> Any:
    """Takes what `traced_policy` returns. A single observation is the input `obs`."""
    import onnx
    from onnx import helper

    graph = policy.graph
    names = {port.name: port.name for port in graph.inputs}
    if len(policy.observed) == 1:
        names[policy.observed[0].name] = ONE_ARRAY

    def batch_of(name: str, like: Any) -> Any:
        code = TYPE_CODES[np.dtype(like.dtype).name]
        return helper.make_tensor_value_info(name, code, ["batch", *like.shape[1:]])

    nodes = [
        helper.make_node(
            node.op,
            [names.get(name, name) for name in node.inputs],
            node.outputs,
            node.outputs[0],
            **dict(node.attributes),
        )
        for node in graph.nodes
    ]
    shapes = {port.name: jax.ShapeDtypeStruct(port.shape, port.dtype) for port in graph.inputs}
    with jax.enable_x64(False):
        outputs = jax.eval_shape(run_graph, graph, shapes)
    written = helper.make_graph(
        nodes,
        "policy",
        [batch_of(names[port.name], port) for port in graph.inputs],
        [batch_of(name, outputs[name]) for name in graph.outputs],
        [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in graph.arrays.items()],
    )
    opsets = [helper.make_opsetid("", graph.opset)]
    model = helper.make_model(
        written, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="mjxshift"
    )
    helper.set_model_props(model, dict(metadata))
    _check(model, policy, names)
    return model


def _check(model: Any, policy: GraphPolicy, names: Mapping[str, str]) -> None:
    import onnx
    import onnxruntime

    ports = policy.observed
    shapes = [jax.ShapeDtypeStruct(port.shape[1:], port.dtype) for port in ports]
    parts = probes(shapes, bool(policy.memory))
    steps, episodes = parts[0].shape[:2]
    given = {
        port.name: np.zeros((episodes, *port.shape[1:]), port.dtype) for port in policy.graph.inputs
    }
    memory, found = [given[name] for name, _ in policy.memory], []
    try:
        onnx.checker.check_model(model, full_check=True)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), providers=["CPUExecutionProvider"]
        )
        for step in range(steps):
            inputs = zip(names.values(), (*(part[step] for part in parts), *memory), strict=True)
            action, *memory = session.run(None, dict(inputs))
            found.append(action)
    except Exception as error:
        # ONNX Runtime's errors share no narrower base.
        raise UsageError(f"ONNX Runtime cannot run this policy: {error}") from error
    observations = dict(zip(policy.obs_keys, parts, strict=True)) if ports[1:] else parts[0]
    check_same(np.array(found), actions_on(policy, observations), "export")
