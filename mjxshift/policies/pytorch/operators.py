"""PyTorch's operators in terms of ONNX's, or of other ones of its own.

Both tables are by an operator's name in `torch.ops.aten`. A function in them gets the arguments in
the order of the operator's schema, with the defaults filled in. One that PyTorch itself composes of
others, such as `lstm`, needs no entry.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mjxshift.policies.pytorch.tape import Tape, type_name

Rule = Callable[..., Any]


class Writer:
    """Adds nodes, whose tensors and plain numbers it brings to `dtype`."""

    def __init__(self, tape: Tape, dtype: torch.dtype) -> None:
        self.tape, self.dtype = tape, dtype

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.tape.add(op, *map(self._input, inputs), **attributes)

    def of(self, dtype: torch.dtype) -> "Writer":
        return Writer(self.tape, dtype)

    def _input(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.tape.read(value, self.dtype)
        if isinstance(value, bool | int | float):
            with np.errstate(over="ignore"):
                return np.array(value, type_name(self.dtype))
        return "" if value is None else value


def _same(op: str) -> Rule:
    return lambda add, *inputs: add(op, *inputs)


def _comparison(op: str) -> Rule:
    return lambda add, x, y: add.of(torch.result_type(x, y))(op, x, y)


def _logical(op: str) -> Rule:
    def rule(add: Writer, *inputs: Any) -> str:
        if add.dtype != torch.bool:
            raise NotImplementedError("computes with the bits of whole numbers")
        return add(op, *inputs)

    return rule


def _sum(op: str) -> Rule:
    return lambda add, x, y, alpha=1: add(op, x, y if alpha == 1 else add("Mul", y, alpha))


def _divide(add: Writer, x: Any, y: Any, rounding: str | None = None) -> str:
    if rounding is None:
        return add("Div", x, y)
    if not add.dtype.is_floating_point:
        return add("Div", x if rounding == "trunc" else add("Sub", x, add("Mod", x, y)), y)
    ratio = add("Div", x, y)
    whole = add("Floor", add("Abs", ratio) if rounding == "trunc" else ratio)
    return add("Mul", add("Sign", ratio), whole) if rounding == "trunc" else whole


def _clamp(add: Writer, x: Any, low: Any = None, high: Any = None) -> str:
    x = x if low is None else add("Max", x, low)
    return x if high is None else add("Min", x, high)


def _elu(add: Writer, x: Any, alpha: float, scale: float, input_scale: float) -> str:
    if (scale, input_scale) == (1, 1):
        return add("Elu", x, alpha=float(alpha))
    below = add("Elu", add("Mul", add("Min", x, 0), input_scale), alpha=float(alpha))
    return add("Mul", add("Add", add("Relu", x), below), scale)


def _axes(x: torch.Tensor, dim: Any) -> np.ndarray:
    every = dim is None or dim == [] or not x.ndim
    return np.arange(x.ndim) if every else np.atleast_1d(dim)


def _reduction(op: str) -> Rule:
    def rule(add: Writer, x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> str:
        axes = _axes(x, None if isinstance(dim, torch.dtype) else dim)
        return add(op, x, axes, keepdims=int(keepdim))

    return rule


def _best(op: str) -> Rule:
    def rule(add: Writer, x: Any, dim: int | None = None, keepdim: bool = False) -> str:
        if dim is not None:
            return add.of(x.dtype)(op, x, axis=dim, keepdims=int(keepdim))
        index = add(op, add.of(x.dtype)("Reshape", x, [-1]), keepdims=0)
        return add("Reshape", index, np.ones(x.ndim * keepdim, np.int64))

    return rule


def _linear(add: Writer, x: Any, weight: Any, bias: Any) -> str:
    product = add("MatMul", x, weight.t())
    return product if bias is None else add("Add", product, bias)


def _convolution(add: Writer, x: Any, kernel: Any, bias: Any, *settings: Any) -> str:
    strides, pads, dilations, transposed, _, groups = settings[:6]
    if transposed:
        raise NotImplementedError("has a transposed convolution")
    strides, pads, dilations = (_each(x.ndim - 2, one) for one in (strides, pads, dilations))
    inputs = [x, kernel] if bias is None else [x, kernel, bias]
    return add("Conv", *inputs, strides=strides, pads=pads * 2, dilations=dilations, group=groups)


def _each(axes: int, setting: Any) -> list[int]:
    return np.broadcast_to(setting, axes).tolist()


def _window(axes: int, size: Any, strides: Any, pads: Any, ceil: bool) -> dict[str, Any]:
    window = {"kernel_shape": _each(axes, size), "strides": _each(axes, strides or size)}
    return window | {"pads": _each(axes, pads) * 2, "ceil_mode": int(ceil)}


def _max_pool(axes: int) -> Rule:
    return lambda add, x, size, strides, pads, dilations, ceil: add(
        "MaxPool", x, dilations=_each(axes, dilations), **_window(axes, size, strides, pads, ceil)
    )


def _average_pool(add: Writer, x: Any, *settings: Any) -> str:
    *window, counts_pads, divisor = settings
    if divisor is not None:
        raise NotImplementedError("pools with `divisor_override`")
    return add("AveragePool", x, count_include_pad=int(counts_pads), **_window(2, *window))


def _concatenate(add: Writer, parts: Any, dim: int) -> str:
    return add("Concat", *(part for part in parts if part.numel()), axis=dim)


_UNARY = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Mish Neg Reciprocal"
_UNARY += " Relu Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh HardSwish"

RULES: dict[str, Rule] = {
    **{op.lower(): (lambda add, x, op=op: add(op, x)) for op in _UNARY.split()},
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "matmul"), _same("MatMul")),
    **dict.fromkeys(("clamp", "clamp_min", "hardtanh"), _clamp),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **{f"{k}_{op.lower()}": _logical(op) for k in ("logical", "bitwise") for op in ("And", "Or")},
    **{f"{k}_{op.lower()}": _logical(op) for k in ("logical", "bitwise") for op in ("Not", "Xor")},
    "add": _sum("Add"),
    "amax": _reduction("ReduceMax"),
    "amin": _reduction("ReduceMin"),
    "argmax": _best("ArgMax"),
    "argmin": _best("ArgMin"),
    "avg_pool2d": _average_pool,
    "cat": _concatenate,
    "celu": lambda add, x, alpha: add("Celu", x, alpha=float(alpha)),
    "clamp_max": _same("Min"),
    "cumsum": lambda add, x, dim, dtype: add("CumSum", x, np.array(dim)),
    "div": _divide,
    "elu": _elu,
    "embedding": lambda add, table, index, *_: add("Gather", table, add.tape.read(index)),
    "eq": _comparison("Equal"),
    "fmod": lambda add, x, y: add("Mod", x, y, fmod=1),
    "gather": lambda add, x, dim, index, _: add(
        "GatherElements", x, add.tape.read(index), axis=dim
    ),
    "ge": _comparison("GreaterOrEqual"),
    "gt": _comparison("Greater"),
    "hardsigmoid": lambda add, x: add("HardSigmoid", x, alpha=1 / 6),
    "isnan": lambda add, x: add.of(torch.float32)("IsNaN", x),
    "le": _comparison("LessOrEqual"),
    "leaky_relu": lambda add, x, slope: add("LeakyRelu", x, alpha=float(slope)),
    "linear": _linear,
    "lt": _comparison("Less"),
    "max_pool1d": _max_pool(1),
    "max_pool2d": _max_pool(2),
    "maximum": _same("Max"),
    "mean": _reduction("ReduceMean"),
    "minimum": _same("Min"),
    "mul": _same("Mul"),
    "pow": _same("Pow"),
    "prod": _reduction("ReduceProd"),
    "sub": _sum("Sub"),
    "sum": _reduction("ReduceSum"),
    "where": lambda add, flag, x, y: add("Where", add.tape.read(flag, torch.bool), x, y),
    "logsumexp": _reduction("ReduceLogSumExp"),
    "_log_softmax": lambda add, x, dim, _: add("LogSoftmax", x, axis=dim),
    "_softmax": lambda add, x, dim, _: add("Softmax", x, axis=dim),
}
"""Each is `rule(writer, *arguments)`, and returns the name of the result."""


def _extreme(values: Rule, places: Rule, pairwise: Rule) -> Rule:
    def rewrite(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, torch.Tensor):
            return pairwise(x, dim)
        return values(x) if dim is None else (values(x, dim, keepdim), places(x, dim, keepdim))

    return rewrite


def _gelu(x: Any, approximate: str) -> Any:
    if approximate == "tanh":
        return x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + torch.erf(x * math.sqrt(0.5))) / 2


def _softplus(x: Any, beta: float, threshold: float) -> Any:
    pair = torch.stack([x * beta, torch.zeros_like(x)])
    return torch.where(x * beta > threshold, x, pair.logsumexp(0) / beta)


def _atan2(y: Any, x: Any) -> Any:
    is_steep = y.abs() > x.abs()
    above, below = torch.where(is_steep, x, y), torch.where(is_steep, y, x)
    angle = torch.atan(above / torch.where(below == 0, 1, below))
    half_turn = torch.where(y < 0, -math.pi, math.pi)
    return torch.where(is_steep, half_turn / 2 - angle, angle + half_turn * (x < 0))


def _variance(x: Any, dim: Any, correction: Any, keepdim: bool) -> Any:
    squares = ((x - x.mean(dim, keepdim=True)) ** 2).sum(dim, keepdim=keepdim)
    return squares / (x.numel() // squares.numel() - (1 if correction is None else correction))


def _norm(x: Any, order: float, dim: Any, keepdim: bool, dtype: Any) -> Any:
    if order == math.inf:
        return x.abs().amax(dim or (), keepdim)
    if order <= 0:
        raise NotImplementedError(f"takes a norm of the order {order}")
    return (x.abs() ** order).sum(dim, keepdim=keepdim) ** (1 / order)


def _standardized(x: Any, axes: Any, eps: float) -> Any:
    centred = x - x.mean(axes, keepdim=True)
    return centred / ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()


def _scaled(x: Any, weight: Any, bias: Any) -> Any:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _by_channel(x: Any, *vectors: Any) -> list[Any]:
    return [None if one is None else one.reshape(-1, *[1] * (x.ndim - 2)) for one in vectors]


def _batch_norm(x: Any, *arguments: Any) -> Any:
    weight, bias, mean, variance = _by_channel(x, *arguments[:4])
    training, _, eps = arguments[4:7]
    if training:
        raise NotImplementedError("normalises by the statistics of the batch")
    return _scaled((x - mean) / (variance + eps).sqrt(), weight, bias)


def _group_norm(x: Any, groups: int, weight: Any, bias: Any, eps: float, _: bool) -> Any:
    standard = _standardized(x.reshape(len(x), groups, -1), 2, eps).reshape(x.shape)
    return _scaled(standard, *_by_channel(x, weight, bias))


def _rms_norm(x: Any, shape: Any, weight: Any, eps: float | None) -> Any:
    squares = (x * x).mean(list(range(-len(shape), 0)), keepdim=True)
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    return _scaled(x / (squares + eps).sqrt(), weight, None)


def _attention(query: Any, key: Any, value: Any, mask: Any, *settings: Any) -> Any:
    dropout, is_causal, scale, is_grouped = settings
    if dropout or is_grouped:
        raise NotImplementedError("has attention with dropout or grouped queries")
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril()
    if mask is not None:
        scores = scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    return scores.softmax(-1) @ value


def _nan_to_num(x: Any, nan: Any, high: Any, low: Any) -> Any:
    largest = torch.finfo(torch.float32).max
    x = torch.where(x == math.inf, largest if high is None else high, x)
    x = torch.where(x == -math.inf, -largest if low is None else low, x)
    return torch.where(x.isnan(), nan or 0.0, x)


def _cross(x: Any, y: Any, dim: int) -> Any:
    return x.roll(-1, dim) * y.roll(1, dim) - x.roll(1, dim) * y.roll(-1, dim)


def _one_hot(index: Any, count: int) -> Any:
    if count < 0:
        raise NotImplementedError("calls `one_hot` without `num_classes`")
    return (index[..., None] == torch.arange(count, device=index.device)).long()


REWRITES: dict[str, Rule] = {
    "addcmul": lambda x, y, z, value: x + value * y * z,
    "addmm": lambda bias, x, y, beta, alpha: beta * bias + alpha * (x @ y),
    "all": lambda x, dim=None, keepdim=False: (x == 0).sum(dim, keepdim=keepdim) == 0,
    "any": lambda x, dim=None, keepdim=False: (x != 0).sum(dim, keepdim=keepdim) > 0,
    "atan2": _atan2,
    "baddbmm": lambda bias, x, y, beta, alpha: beta * bias + alpha * (x @ y),
    "batch_norm": _batch_norm,
    "expm1": lambda x: x.exp() - 1,
    "floor_divide": lambda x, y: torch.div(x, y, rounding_mode="floor"),
    "gelu": _gelu,
    "glu": lambda x, dim: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
    "group_norm": _group_norm,
    "isinf": lambda x: x.abs() == math.inf,
    "layer_norm": lambda x, shape, weight, bias, eps, _: _scaled(
        _standardized(x, list(range(-len(shape), 0)), eps), weight, bias
    ),
    "lerp": lambda x, y, share: x + share * (y - x),
    "linalg_cross": _cross,
    "linalg_vector_norm": _norm,
    "log1p": lambda x: (1 + x).log(),
    "log_sigmoid": lambda x: -_softplus(-x, 1, math.inf),
    "masked_fill": lambda x, mask, value: torch.where(mask, value, x).to(x.dtype),
    "max": _extreme(torch.amax, torch.argmax, torch.maximum),
    "min": _extreme(torch.amin, torch.argmin, torch.minimum),
    "nan_to_num": _nan_to_num,
    "ne": lambda x, y: ~(x == y),
    "one_hot": _one_hot,
    "remainder": lambda x, y: x - y * torch.div(x, y, rounding_mode="floor"),
    "rms_norm": _rms_norm,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "rsub": lambda x, y, alpha: x * -alpha + y,
    "scaled_dot_product_attention": _attention,
    "silu": lambda x: x * x.sigmoid(),
    "softplus": _softplus,
    "std.correction": lambda *arguments: _variance(*arguments).sqrt(),
    "threshold": lambda x, level, value: torch.where(x <= level, value, x),
    "var.correction": _variance,
    "_prelu_kernel": lambda x, slope: torch.where(x > 0, x, slope * x),
}
"""Each is a PyTorch function, whose own operators are then recorded. A name with an overload
leaves the others to PyTorch, which composes them of this one."""


def _look_up(table: Any, index: Any) -> Any:
    if len(index) != 1 or index[0].dtype == torch.bool:
        raise NotImplementedError("selects with a mask or several indices that it has computed")
    rows = torch.embedding(table.reshape(len(table), -1), index[0] % len(table))
    return rows.reshape((*index[0].shape, *table.shape[1:]))


def _put_masked(x: Any, index: Any, value: Any, accumulate: bool) -> Any:
    is_mask = len(index) == 1 and index[0].dtype == torch.bool and index[0].shape == x.shape
    if accumulate or value.numel() != 1 or not is_mask:
        raise NotImplementedError("writes at indices that it has computed; use torch.where")
    return x.copy_(torch.where(index[0], value.reshape(()), x))


WITH_VARYING_INDEX: dict[str, Rule] = {"index": _look_up, "index_put_": _put_masked}
"""Rewrites for an index that rests on the observation."""

MOVES = {
    *("clone", "flip", "index", "index_select", "repeat", "roll", "stack", "tril", "triu"),
    "_to_copy",
}
"""They only copy the numbers of their first argument, so running them on serials shows whither."""

BLIND = {
    *("empty_like", "full_like", "ones_like", "zeros_like", "zero"),
    *("new_empty", "new_empty_strided", "new_full", "new_ones", "new_zeros"),
    # With these, `torch.distributions` and `torch.export` raise errors, and do nothing else.
    *("_is_all_true", "_assert_async", "_assert_tensor_metadata"),
}
"""Their results count as constants."""
