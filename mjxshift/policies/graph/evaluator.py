"""An imported network is a graph of ONNX's operators, which is computed in JAX.

These operators are covered:

- The layers `Gemm`, `MatMul`, `Einsum`, `Conv`, `LSTM`, `GRU` and `RNN`, maximum and average
  pooling, and `Attention` without a cache.
- Batch, layer, group, instance, RMS and Lp normalisation.
- ONNX's activations, `Softmax`, arithmetic, comparisons, logic, trigonometry, `Cast`, `Clip` and
  `Where`.
- The `Reduce` family, `ArgMax`, `ArgMin`, `TopK` and `CumSum`.
- Reshaping, slicing, joining, padding, gathering and scattering, `If` on a shape, and a model's own
  functions.

Any other operator that the action depends on is refused by name. Among them are `Loop`, `Scan`,
`Resize`, `ConvTranspose`, quantised operators and those of other domains. Random operators are
refused too, and so are dropout and batch normalisation in training mode. `host_policy` can still
call such a model through ONNX Runtime.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.graph.arranging import ARRANGING
from mjxshift.policies.graph.elementwise import ELEMENTWISE
from mjxshift.policies.graph.graph import GraphNode, PolicyGraph
from mjxshift.policies.graph.layers import LAYERS
from mjxshift.policies.graph.recurrent import RECURRENT
from mjxshift.policies.graph.windows import WINDOWS

OPERATORS: dict[str, Callable[..., Any]] = ELEMENTWISE | ARRANGING | LAYERS | WINDOWS | RECURRENT
"""Each is `operator(xp, *inputs, **attributes)`, and returns an array or a tuple of outputs.

`xp` is `numpy` if all inputs are constants, and else `jax.numpy`. An input that is left out is
None. One with the parameter `opset` gets the graph's, and one with `outputs` their number. For a
case that it does not cover, it raises `NotImplementedError` with words that follow "with".
"""


def run_graph(graph: PolicyGraph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the outputs by name. `inputs` have the shapes and types of the graph's ports."""
    values: dict[str, Any] = {name: constant.array for name, constant in graph.constants}
    values |= {name: jnp.asarray(value) for name, value in {**graph.weights, **inputs}.items()}
    for node in graph.nodes:
        values |= run_node(node, values, graph.opset)
    return {name: jnp.asarray(values[name]) for name in graph.outputs}


def run_node(node: GraphNode, values: Mapping[str, Any], opset: int) -> dict[str, Any]:
    """Returns the node's outputs. They are NumPy arrays where they rest on constants alone."""
    check_operators([node])
    operator = OPERATORS[node.op]
    context = {"opset": opset, "outputs": len(node.outputs)}
    asked = {k: v for k, v in context.items() if k in inspect.signature(operator).parameters}
    try:
        inputs = [values[name] if name else None for name in node.inputs]
        arguments = dict(node.attributes) | asked
        if all(isinstance(one, np.ndarray) for one in jax.tree.leaves(inputs)):
            with jax.ensure_compile_time_eval(), np.errstate(all="ignore"):
                results = jax.tree.map(np.asarray, operator(np, *inputs, **arguments))
        else:
            results = operator(jnp, *inputs, **arguments)
    except NotImplementedError as error:
        raise UsageError(f"The operator {node.op} is not supported with {error}.") from error
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        raise UsageError(
            f"The operator {node.op} that gives {node.outputs[0]!r} cannot be computed: {error}"
        ) from error
    # Outputs beyond those returned are missed only if something reads them.
    results = results if isinstance(results, tuple) else (results,)
    return {name: value for name, value in zip(node.outputs, results, strict=False) if name}


def check_operators(nodes: Sequence[GraphNode]) -> None:
    """Refuses, by name, all the operators that are not in the table."""
    unknown = sorted({node.op for node in nodes} - OPERATORS.keys())
    if random := [op for op in unknown if op.startswith(("Random", "Multinomial", "Bernoulli"))]:
        raise UsageError(
            f"The action is drawn at random ({', '.join(random)}), so the import cannot be "
            "checked. Export the deterministic action, such as the distribution's mean."
        )
    if unknown:
        raise UsageError(
            f"The network has operators that mjxshift does not compute: {', '.join(unknown)}. "
            "mjxshift.host_policy can call it in its own library."
        )
