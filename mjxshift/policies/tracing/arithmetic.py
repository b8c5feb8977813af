"""JAX's primitives that compute, as ONNX operators."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from mjxshift.policies.tracing.builder import (
    Builder,
    NoOperator,
    Value,
    Varying,
    after_batch,
    integers,
    narrowed,
)

_SAME_NAME = "abs acos acosh add asin asinh atan atanh ceil cos cosh div erf exp floor log max min"
_SAME_NAME += " mul neg pow sign sin sinh sqrt sub tanh"
_OPERATORS = {name: name.capitalize() for name in _SAME_NAME.split()} | {
    "add_any": "Add",
    "logistic": "Sigmoid",
}
_TESTS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}
_LOGIC = {"and": "And", "not": "Not", "or": "Or", "xor": "Xor"}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Max": -np.inf, "Min": np.inf}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_prod": "ReduceProd"}


def _arithmetic(operator: str, graph: Builder, *values: Value, **_: Any) -> Value:
    if operator in _NEUTRAL:
        first, second = values
        if operator not in ("Sub", "Div") and isinstance(second, Varying):
            first, second = second, first
        is_constant = not isinstance(second, Varying) and second.ndim <= len(first.shape)
        if is_constant and np.all(second == _NEUTRAL[operator]):
            return first
        if is_constant and operator == "Max" and first.dtype.kind == "f" and np.all(second == 0):
            return graph.elementwise("Relu", [first], first.dtype)
    return graph.elementwise(operator, values, values[0].dtype)


def _test(operator: str, graph: Builder, *values: Value) -> Value:
    if operator in _LOGIC.values() and values[0].dtype != bool:
        raise NoOperator(f"the bitwise `{operator.lower()}` of integers")
    return graph.elementwise(operator, values, bool)


def select(graph: Builder, which: Value, *cases: Value) -> Value:
    dtype = cases[0].dtype
    # ONNX Runtime has no `Where` for truth values.
    chosen, *others = (graph.cast(one, np.int32 if dtype == np.bool_ else dtype) for one in cases)
    for number, case in enumerate(others, 1):
        applies = which
        if which.dtype != bool:
            index = np.array(number, which.dtype)
            varies = isinstance(which, Varying)
            applies = _test("Equal", graph, which, index) if varies else np.asarray(which == index)
        if any(isinstance(one, Varying) for one in (applies, case, chosen)):
            chosen = graph.elementwise("Where", [applies, case, chosen], case.dtype)
        else:
            chosen = np.where(applies, case, chosen)  # type: ignore[arg-type]
    return graph.cast(chosen, dtype)


def _round(graph: Builder, x: Value, rounding_method: lax.RoundingMethod) -> Value:
    if rounding_method != lax.RoundingMethod.TO_NEAREST_EVEN:
        raise NoOperator("`round` away from zero")
    return graph.elementwise("Round", [x], x.dtype)


def _reduce(operator: str, graph: Builder, x: Value, axes: tuple[int, ...], **_: Any) -> Value:
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    # The axes are kept because most results are broadcast back, as in a softmax.
    if tuple(kept) == x.shape:
        result = x
    elif operator == "ReduceSum":
        result = graph.node(operator, [x, integers(*after_batch(axes))], kept, x.dtype, keepdims=1)
    else:
        result = graph.node(operator, [x], kept, x.dtype, axes=after_batch(axes), keepdims=1)
    return result.reshape([size for axis, size in enumerate(x.shape) if axis not in axes])


def _best(operator: str, graph: Builder, x: Value, axes: tuple[int], index_dtype: Any) -> Value:
    x = graph.cast(x, np.int32) if x.dtype == bool else x
    shape = [size for axis, size in enumerate(x.shape) if axis != axes[0]]
    best = graph.node(operator, [x], shape, np.int64, axis=axes[0] + 1, keepdims=0)
    return graph.cast(best, index_dtype)


def _dot(graph: Builder, left: Value, right: Value, dimension_numbers: Any, **given: Any) -> Value:
    dtype = narrowed(given["preferred_element_type"] or left.dtype)
    sides = []
    for x, summed, shared in zip((left, right), *dimension_numbers, strict=True):
        free = [axis for axis in range(len(x.shape)) if axis not in (*summed, *shared)]
        sizes = [[x.shape[axis] for axis in axes] for axes in (shared, free, summed)]
        sides.append((graph.cast(x, dtype), shared, free, summed, sizes))
    # Weights go on the right, where a whole batch is one matrix product.
    swap = not isinstance(left, Varying)
    (a, *a_axes, a_sizes), (b, b_shared, b_free, b_summed, b_sizes) = sides[:: -1 if swap else 1]
    groups, rows, inner = map(math.prod, a_sizes)
    columns = math.prod(b_sizes[1])
    a = graph.transposed(a, [axis for axes in a_axes for axis in axes])
    b = graph.transposed(b, [*b_shared, *b_summed, *b_free])
    factors: tuple[Value, Value]
    if groups == 1 and not isinstance(b, Varying):
        lead = a_sizes[1] if rows > 1 else []
        factors = a.reshape([*lead, inner]), b.reshape([inner, columns])
    else:
        lead = [groups, rows]
        factors = a.reshape([*lead, inner]), b.reshape([groups, inner, columns])
    product: Value = graph.node("MatMul", factors, [*lead, columns], dtype)
    if swap:
        product = graph.transposed(product.reshape([groups, rows, columns]), [0, 2, 1])
    return product.reshape([*a_sizes[0], *sides[0][-1][1], *sides[1][-1][1]])


def _convolve(graph: Builder, x: Value, kernel: Value, **given: Any) -> Value:
    x_order, kernel_order, out_order = given["dimension_numbers"]
    strides, padding, dilations = given["window_strides"], given["padding"], given["rhs_dilation"]
    if isinstance(kernel, Varying):
        raise NoOperator("a convolution whose kernel depends on the observation")
    if max(*given["lhs_dilation"], given["batch_group_count"]) > 1 or np.min(padding) < 0:
        raise NoOperator("a transposed convolution")
    x, kernel = graph.transposed(x, x_order), kernel.transpose(kernel_order)
    count, *picture = x.shape
    reach = (np.array(kernel.shape[2:]) - 1) * dilations + 1
    shape = len(kernel), *_windows(picture[1:], reach, strides, padding)
    # The function's own batch joins that of the graph, and leaves it again when next needed.
    pictures = (
        x.reshape(picture) if count == 1 else graph.emit("Reshape", x, integers(-1, *picture))
    )
    result = graph.node(
        "Conv",
        [pictures, kernel],
        shape,
        x.dtype,
        dilations=tuple(map(int, dilations)),
        group=given["feature_group_count"],
        **_window_attributes(kernel.shape[2:], strides, padding),
    )
    return graph.transposed(result.reshape((count, *shape)), np.argsort(out_order).tolist())


def _pool(operator: str, graph: Builder, x: Value, **given: Any) -> Value:
    if max(*given["base_dilation"], *given["window_dilation"]) > 1 or x.dtype.kind != "f":
        raise NoOperator("pooling that is dilated, or of integers")
    settings = [given[name] for name in ("window_dimensions", "window_strides", "padding")]
    axes = list(zip(*settings, strict=True))
    pooled = [axis for axis, setting in enumerate(axes) if setting != (1, 1, (0, 0))]
    if not pooled:
        return x
    order = [axis for axis in range(len(axes)) if axis not in pooled] + pooled
    window, strides, padding = zip(*(axes[axis] for axis in pooled), strict=True)
    x = graph.transposed(x, order)
    channels, picture = x.shape[: -len(pooled)], x.shape[-len(pooled) :]
    shape = _windows(picture, window, strides, padding)
    attributes = _window_attributes(window, strides, padding)
    if operator == "AveragePool":
        attributes["count_include_pad"] = 1
    planes = x.reshape((math.prod(channels), *picture))
    result = graph.node(operator, [planes], (planes.shape[0], *shape), x.dtype, **attributes)
    if operator == "AveragePool":
        result = graph.elementwise("Mul", [result, np.array(math.prod(window), x.dtype)], x.dtype)
    return graph.transposed(result.reshape((*channels, *shape)), np.argsort(order).tolist())


def _windows(picture: Any, reach: Any, strides: Any, padding: Any) -> list[int]:
    """Returns how many windows fit along each axis."""
    return ((np.add(picture, np.sum(padding, 1)) - reach) // strides + 1).tolist()


def _window_attributes(window: Any, strides: Any, padding: Any) -> dict[str, Any]:
    lists = {"kernel_shape": window, "strides": strides, "pads": np.transpose(padding).ravel()}
    return {name: tuple(map(int, values)) for name, values in lists.items()}


def _power(x: Any, y: int) -> Any:
    product = functools.reduce(jnp.multiply, [x] * abs(y), jnp.ones_like(x))
    return product if y >= 0 else 1 / product


def _angle(y: Any, x: Any) -> Any:
    turn = jnp.where(x < 0, jnp.where(y < 0, -np.pi, np.pi), 0)
    return jnp.where(x == 0, jnp.sign(y) * np.pi / 2, jnp.arctan(y / jnp.where(x, x, 1)) + turn)


def _running_sum(x: Any, axis: int, reverse: bool) -> Any:
    counted = np.tri(x.shape[axis], dtype=x.dtype)
    return jnp.moveaxis(jnp.moveaxis(x, axis, -1) @ (counted if reverse else counted.T), -1, axis)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_arithmetic, operator) for name, operator in _OPERATORS.items()},
    **{name: functools.partial(_test, operator) for name, operator in (_TESTS | _LOGIC).items()},
    "convert_element_type": lambda graph, x, new_dtype, **_: graph.cast(x, new_dtype),
    "rem": lambda graph, x, y: graph.elementwise("Mod", [x, y], x.dtype, fmod=1),
    "round": _round,
    "select_n": select,
}
"""These take values whose broadcast has not been carried out."""

RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_reduce, operator) for name, operator in _REDUCTIONS.items()},
    "argmax": functools.partial(_best, "ArgMax"),
    "argmin": functools.partial(_best, "ArgMin"),
    "conv_general_dilated": _convolve,
    "dot_general": _dot,
    "reduce_sum": functools.partial(_reduce, "ReduceSum"),
    "reduce_window_max": functools.partial(_pool, "MaxPool"),
    "reduce_window_sum": functools.partial(_pool, "AveragePool"),
}

REWRITES: dict[str, Callable[..., Any]] = {
    "atan2": _angle,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "cumsum": _running_sum,
    "erfc": lambda x: 1 - lax.erf(x),
    "exp2": lambda x, **_: jnp.exp(x * math.log(2)),
    "expm1": lambda x, **_: jnp.exp(x) - 1,
    "integer_pow": _power,
    "is_finite": lambda x: abs(x) < np.inf,
    "log1p": lambda x, **_: jnp.log(1 + x),
    "ne": lambda x, y: ~(x == y),
    "reduce_and": lambda x, axes, **_: x.astype(int).min(axes) > 0,
    "reduce_or": lambda x, axes, **_: x.astype(int).max(axes) > 0,
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "square": lambda x: x * x,
    "tan": lambda x, **_: jnp.sin(x) / jnp.cos(x),
}
"""Primitives that ONNX lacks, as JAX functions of those that it has."""
