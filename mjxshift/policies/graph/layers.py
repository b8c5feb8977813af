"""ONNX's products, normalisations and reductions."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.policies.graph.arranging import known
from mjxshift.policies.graph.elementwise import cast

# A GPU's default would round the inputs to 10 bits, and so change the policy.
PRECISION = "highest"


def product(x: Any, y: Any) -> Any:
    return jnp.matmul(x, y, precision=PRECISION)


def _gemm(
    xp: Any,
    x: Any,
    y: Any,
    bias: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    result = alpha * product(x.T if transA else x, y.T if transB else y)
    return result if bias is None else result + beta * bias


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def operator(
        xp: Any, x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Any:
        chosen = () if axes is None else tuple(known(axes))
        axis = chosen if chosen or noop_with_empty_axes else None
        return cast(xp, reduce(xp, x, axis=axis, keepdims=bool(keepdims)), x.dtype)

    return operator


def _best(name: str) -> Callable[..., Any]:
    def operator(
        xp: Any, x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Any:
        x = xp.flip(x, axis) if select_last_index else x
        index = getattr(xp, name)(x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - index if select_last_index else index

    return operator


def _top(
    xp: Any, x: Any, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Any, Any]:
    order = jnp.argsort(x, axis, descending=bool(largest))
    best = jax.lax.slice_in_dim(order, 0, known(k)[0], axis=axis % x.ndim)
    return jnp.take_along_axis(x, best, axis), best


def _running_sum(xp: Any, x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    along = known(axis)[0]
    sums = xp.flip(xp.cumsum(xp.flip(x, along), along), along) if reverse else xp.cumsum(x, along)
    return sums - x if exclusive else sums


def _over_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    def operator(xp: Any, x: Any, axis: int | None = None, *, opset: int) -> Any:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        rows = math.prod(x.shape[: 1 if axis is None else axis])
        return function(x.reshape(rows, -1), -1).reshape(x.shape)

    return operator


def _hardmax(x: Any, axis: int) -> Any:
    return jax.nn.one_hot(jnp.argmax(x, axis), x.shape[axis], dtype=x.dtype, axis=axis)


def _standardized(x: Any, first_axis: int, epsilon: float) -> tuple[Any, Any, Any]:
    axes = tuple(range(first_axis % x.ndim, x.ndim))
    mean = jnp.mean(x, axes, keepdims=True)
    factor = jax.lax.rsqrt(jnp.mean((x - mean) ** 2, axes, keepdims=True) + epsilon)
    return (x - mean) * factor, mean, factor


def _layer_norm(
    xp: Any,
    x: Any,
    scale: Any,
    bias: Any = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Any, Any, Any]:
    y, mean, factor = _standardized(x, axis, epsilon)
    return y * scale if bias is None else y * scale + bias, mean, factor


def _rms_norm(
    xp: Any, x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x * jax.lax.rsqrt(jnp.mean(x**2, axes, keepdims=True) + epsilon) * scale


def _by_channel(x: Any, *vectors: Any) -> list[Any]:
    return [vector.reshape(-1, *[1] * (x.ndim - 2)) for vector in vectors]


def _batch_norm(
    xp: Any,
    x: Any,
    *statistics: Any,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
) -> Any:
    if training_mode or outputs > 1:
        raise NotImplementedError("training mode; export the network after `eval()`")
    scale, bias, mean, variance = _by_channel(x, *statistics)
    return (x - mean) * (scale / xp.sqrt(variance + epsilon)) + bias


def _group_norm(
    xp: Any,
    x: Any,
    scale: Any,
    bias: Any,
    num_groups: int | None = None,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    """Without `num_groups` it is `InstanceNormalization`. Opset 18 has a scale for each group."""
    groups = x.reshape(len(x), num_groups or x.shape[1], -1)
    scale, bias = _by_channel(x, *(xp.repeat(v, x.shape[1] // len(v)) for v in (scale, bias)))
    return _standardized(groups, 2, epsilon)[0].reshape(x.shape) * scale + bias


def _lp_norm(xp: Any, x: Any, axis: int = -1, p: int = 2) -> Any:
    norm = xp.linalg.norm(x, p, axis, keepdims=True)
    return x / xp.where(norm == 0, 1, norm)


def _dropout(xp: Any, x: Any, ratio: Any = None, training_mode: Any = None, seed: int = 0) -> Any:
    if training_mode is not None and known(training_mode)[0] and ratio != 0:
        raise NotImplementedError("training mode, which is random; export it after `eval()`")
    return x, xp.ones(x.shape, bool)


def _attention(
    xp: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    *past: Any,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 1,
) -> Any:
    if softcap or any(part is not None for part in past):
        raise NotImplementedError("a cache or `softcap`")
    is_joined = query.ndim == 3
    if is_joined:
        query, key, value = (
            x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
            for x, heads in ((query, q_num_heads), (key, kv_num_heads), (value, kv_num_heads))
        )
    key, value = (xp.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = product(query, key.swapaxes(2, 3))
    scores *= query.shape[-1] ** -0.5 if scale is None else scale
    if mask is not None:
        scores = jnp.where(mask, scores, -jnp.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = jnp.where(jnp.tril(jnp.ones(scores.shape[2:], bool)), scores, -jnp.inf)
    result = product(jax.nn.softmax(scores, where=scores != -jnp.inf), value)
    return result.swapaxes(1, 2).reshape(len(result), result.shape[2], -1) if is_joined else result


LAYERS: dict[str, Callable[..., Any]] = {
    "ArgMax": _best("argmax"),
    "ArgMin": _best("argmin"),
    "Attention": _attention,
    "BatchNormalization": _batch_norm,
    "CumSum": _running_sum,
    "Dropout": _dropout,
    "Einsum": lambda xp, *inputs, equation: jnp.einsum(equation, *inputs, precision=PRECISION),
    "Gemm": _gemm,
    "GroupNormalization": _group_norm,
    "Hardmax": _over_axis(_hardmax),
    "InstanceNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _over_axis(jax.nn.log_softmax),
    "LpNormalization": _lp_norm,
    "MatMul": lambda xp, x, y: product(x, y),
    "ReduceL1": _reduction(lambda xp, x, **over: xp.sum(xp.abs(x), **over)),
    "ReduceL2": _reduction(lambda xp, x, **over: xp.sqrt(xp.sum(x * x, **over))),
    "ReduceLogSum": _reduction(lambda xp, x, **over: xp.log(xp.sum(x, **over))),
    "ReduceLogSumExp": _reduction(lambda xp, x, **over: jax.nn.logsumexp(x, **over)),
    "ReduceMax": _reduction(lambda xp, x, **over: xp.max(x, **over)),
    "ReduceMean": _reduction(lambda xp, x, **over: xp.mean(x, **over)),
    "ReduceMin": _reduction(lambda xp, x, **over: xp.min(x, **over)),
    "ReduceProd": _reduction(lambda xp, x, **over: xp.prod(x, **over)),
    "ReduceSum": _reduction(lambda xp, x, **over: xp.sum(x, **over)),
    "ReduceSumSquare": _reduction(lambda xp, x, **over: xp.sum(x * x, **over)),
    "RMSNormalization": _rms_norm,
    "Softmax": _over_axis(jax.nn.softmax),
    "TopK": _top,
}
