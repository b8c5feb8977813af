"""Checks an imported policy against ONNX Runtime."""

from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.graph.evaluator import run_graph, run_node
from mjxshift.policies.graph.folding import input_ports, pruned
from mjxshift.policies.graph.graph import PolicyGraph, Port
from mjxshift.policies.graph.policy import GraphPolicy

_EPISODES, _RECURRENT_STEPS = 64, 6
# Float32 sums in another order differ by about 1e-6; a wrong operator is off by order one.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 3e-2
_HALVES = (10, 16)
# Rounding may tip a choice between two scores that are all but equal.
_AGREEING = 0.95
_AFFINE = {"Add", "Sub", "Mul", "Div", "BatchNormalization", "Cast", "Identity", "Expand"}
_AFFINE |= {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_NEWEST_IR = 10
"""Later versions add types and annotations that policies lack, and older runtimes refuse them."""

Arrays = dict[str, np.ndarray]


def check_policy(policy: GraphPolicy, model: Any, outputs: list[str], rows: int = 1) -> None:
    """Plays the same random observations to both, each with its own memory.

    `outputs` are the model's names for the graph's. With more `rows` than 1, the model takes a
    batch of that size, of which the policy computes one row.
    """
    graph, random = policy.graph, np.random.default_rng(0)
    source = _on_episodes(pruned(model, outputs), outputs, rows, dict(policy.memory))
    ours = jax.jit(jax.vmap(run_graph, (None, 0)))
    episodes = -(-_EPISODES // rows) * rows
    types = [one.data_type for one in model.graph.initializer]
    types += [one.type.tensor_type.elem_type for one in model.graph.input]
    tolerance = _HALF_TOLERANCE if set(types) & set(_HALVES) else _TOLERANCE
    first = zip(dict(policy.memory), policy.start(None), strict=True)
    own: Arrays = {name: np.zeros((episodes, *part.shape), part.dtype) for name, part in first}
    theirs, errors = dict(own), []
    for _ in range(_RECURRENT_STEPS if policy.memory else 1):
        obs = {port.name: _probes(graph, port, episodes, random) for port in policy.observed}
        results, expected = jax.device_get(ours(graph, obs | own)), source(obs | theirs)
        found = [results[name] for name in graph.outputs]
        errors += [_errors(*pair) for pair in zip(found, expected, strict=True)]
        own = {k: v.reshape(own[k].shape) for k, v in zip(own, found[1:], strict=True)}
        theirs = dict(zip(own, expected[1:], strict=True))
    for error in errors:
        if np.isnan(error).mean() > 0.9:
            raise UsageError(
                "It gives NaN or infinity for nearly all observations. Export it again."
            )
        if not (worst := np.nanquantile(error, _AGREEING, method="higher")) < tolerance:
            raise UsageError(
                f"Computed in JAX, its outputs differ from ONNX Runtime's by {worst:.2g} of their "
                "size. mjxshift.host_policy can call it in its own library."
            )


def _errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns each episode's relative error; NaN where neither result is finite."""
    if found.size != expected.size:
        return np.ones(len(found))
    found, expected = (np.asarray(x, float).reshape(len(x), -1) for x in (found, expected))
    is_finite = [np.isfinite(x).all(1) for x in (found, expected)]
    found, expected = (np.where(np.isfinite(x), x, 0) for x in (found, expected))
    size = np.abs(expected).max(1)
    error = np.abs(found - expected).max(1) / (size + np.median(size) + 1e-6)
    return np.select([is_finite[0] & is_finite[1], is_finite[0] | is_finite[1]], [error, 1], np.nan)


def _probes(graph: PolicyGraph, port: Port, count: int, random: np.random.Generator) -> np.ndarray:
    """Returns observations that reach the first layer at sizes from 0.03 to 10."""
    shape = (count, *port.shape)
    if port.dtype != "float32":
        return random.integers(256 if port.dtype == "uint8" else 2, size=shape).astype(port.dtype)
    noise = (random.normal(size=shape).T * np.geomspace(0.03, 10, count)).T
    noise[::4] = np.abs(noise[::4])
    centre, spread = _normalizer(graph, port)
    return (centre + spread * noise).astype(np.float32)


def _normalizer(graph: PolicyGraph, port: Port) -> tuple[Any, Any]:
    """Returns the observation that the graph's first, affine steps map to 0, and their scale."""

    def normalized(level: float) -> np.ndarray:
        name, arrays = port.name, graph.arrays
        value = np.full(port.shape, level)
        for node in graph.nodes:
            if node.op in _AFFINE and set(node.inputs) - arrays.keys() == {name}:
                result = run_node(node, arrays | {name: value}, graph.opset)[node.outputs[0]]
                if result.size == value.size:
                    name, value = node.outputs[0], result
        return value.reshape(port.shape).astype(float)

    with np.errstate(all="ignore"):
        offset = normalized(0)
        spread = 1 / (normalized(1) - offset)
        is_sound = np.isfinite(offset * spread)
        return np.where(is_sound, -offset * spread, 0), np.where(is_sound, np.abs(spread), 1)


def batch_axis(shape: tuple[int, ...], rows: int, is_memory: bool) -> int:
    """A recurrent layer's state has the layers before the batch."""
    axes = [axis for axis, size in enumerate(shape) if size == rows]
    if not axes:
        raise UsageError(f"The shape {shape} has no axis for a batch of {rows}.")
    return 1 if is_memory and len(shape) == 3 and 1 in axes else axes[0]


def _on_episodes(
    model: Any, outputs: list[str], rows: int, memory: Collection[str]
) -> Callable[[Arrays], list[np.ndarray]]:
    """Returns the model as a function of arrays whose first axis counts episodes."""
    import onnx

    run, ports = _runner(model), input_ports(model)
    types = {one.name: one.type.tensor_type.elem_type for one in model.graph.input}

    def fed(port: Port, inputs: Arrays, start: int) -> np.ndarray:
        batch = inputs[port.name][start : start + rows] if port.name in inputs else port.example
        if rows > 1 and port.name in inputs:
            axis = batch_axis(port.shape, rows, port.name in memory)
            batch = np.moveaxis(batch.reshape(rows, *np.delete(port.shape, axis)), 0, axis)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(types[port.name])
        return batch.reshape(port.shape).astype(dtype, order="C")

    def by_row(result: np.ndarray, is_memory: bool) -> np.ndarray:
        if rows == 1:
            return result[None]
        return np.moveaxis(result, batch_axis(result.shape, rows, is_memory), 0)

    def source(inputs: Arrays) -> list[np.ndarray]:
        batches = [
            run(outputs, {port.name: fed(port, inputs, start) for port in ports})
            for start in range(0, len(next(iter(inputs.values()))), rows)
        ]
        return [
            np.concatenate([by_row(np.asarray(batch[index]), index > 0) for batch in batches])
            for index in range(len(outputs))
        ]

    return source


def _runner(model: Any) -> Callable[[list[str], Arrays], Any]:
    import onnxruntime

    model.ir_version = min(model.ir_version, _NEWEST_IR)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        # It has many operators for float32 only.
        import onnx.reference

        session = onnx.reference.ReferenceEvaluator(model)
    except Exception as error:  # Its errors have no common base.
        raise UsageError(f"ONNX Runtime cannot open it: {error}") from error

    def run(outputs: list[str], inputs: Arrays) -> Any:
        try:
            with np.errstate(all="ignore"):
                return session.run(outputs, inputs)
        except Exception as error:
            raise UsageError(f"ONNX Runtime cannot run it: {error}") from error

    return run
