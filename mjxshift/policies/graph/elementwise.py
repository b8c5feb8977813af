"""ONNX's operators that act on each number alone."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# By the numbers of `onnx.TensorProto`. Floats of 16 and of 64 bits are computed with 32.
DTYPES = dict.fromkeys((1, 10, 11, 16), "float32") | {
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    12: "uint32",
    13: "uint64",
}
_SAME_NAME = "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Exp Floor Greater IsNaN"
_SAME_NAME += " Less Log Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh Where"
_IN_NUMPY = {name: name.lower() for name in _SAME_NAME.split()} | {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_not",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Sub": "subtract",
    "Xor": "logical_xor",
}


def cast(xp: Any, x: Any, dtype: Any) -> Any:
    return xp.asarray(x).astype(dtype if xp is np else jax.dtypes.canonicalize_dtype(dtype))


def _cast_to(xp: Any, x: Any, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    if to not in DTYPES:
        raise NotImplementedError(f"the element type {to}")
    return cast(xp, x, DTYPES[to])


def _divide(xp: Any, x: Any, y: Any) -> Any:
    if x.dtype.kind == "f":
        return xp.divide(x, y)
    return xp.sign(x) * xp.sign(y) * (xp.abs(x) // xp.abs(y))


def _power(xp: Any, x: Any, y: Any) -> Any:
    # Products are quicker than `pow`, and have a gradient at zero.
    if isinstance(y, np.ndarray) and y.size == 1 and y.ndim <= x.ndim and y.item() in (1, 2, 3, 4):
        return xp.asarray(x) ** int(y.item())
    return cast(xp, xp.power(x, y), x.dtype)


def _clip(xp: Any, x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else xp.maximum(x, min)
    return x if max is None else xp.minimum(x, max)


def _elu(xp: Any, x: Any, alpha: float = 1.0) -> Any:
    # `expm1` takes several times as long, for 6e-8 at most.
    return xp.where(x > 0, x, alpha * (xp.exp(xp.where(x > 0, 0, x)) - 1))


def _selu(xp: Any, x: Any, alpha: float = 1.6732632, gamma: float = 1.050701) -> Any:
    return gamma * _elu(xp, x, alpha)


def _hard_sigmoid(xp: Any, x: Any, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return xp.clip(alpha * x + beta, 0, 1)


def _is_inf(xp: Any, x: Any, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return (x == math.inf) & bool(detect_positive) | (x == -math.inf) & bool(detect_negative)


def _shrink(xp: Any, x: Any, bias: float = 0.0, lambd: float = 0.5) -> Any:
    return xp.where(xp.abs(x) > lambd, x - xp.sign(x) * bias, 0)


def _from_numpy(name: str) -> Callable[..., Any]:
    return lambda xp, *inputs: getattr(xp, name)(*inputs)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{op: _from_numpy(name) for op, name in _IN_NUMPY.items()},
    "Cast": _cast_to,
    "CastLike": lambda xp, x, like, saturate=1, round_mode="up": cast(xp, x, like.dtype),
    "Celu": lambda xp, x, alpha=1.0: alpha * _elu(xp, x / alpha),
    "Clip": _clip,
    "Div": _divide,
    "Elu": _elu,
    "Erf": lambda xp, x: jax.lax.erf(x),
    "Gelu": lambda xp, x, approximate="none": jax.nn.gelu(x, approximate == "tanh"),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda xp, x: x * _hard_sigmoid(xp, x, 1 / 6),
    "Identity": lambda xp, x: x,
    "IsInf": _is_inf,
    "LeakyRelu": lambda xp, x, alpha=0.01: xp.where(x >= 0, x, alpha * x),
    "Max": lambda xp, *inputs: functools.reduce(xp.maximum, inputs),
    "Mean": lambda xp, *inputs: functools.reduce(xp.add, inputs) / len(inputs),
    "Min": lambda xp, *inputs: functools.reduce(xp.minimum, inputs),
    "Mish": lambda xp, x: jax.nn.mish(x),
    "Mod": lambda xp, x, y, fmod=0: xp.fmod(x, y) if fmod else xp.mod(x, y),
    "Pow": _power,
    "PRelu": lambda xp, x, slope: xp.where(x >= 0, x, slope * x),
    "Relu": lambda xp, x: jax.nn.relu(x),
    "Selu": _selu,
    "Shrink": _shrink,
    "Sigmoid": lambda xp, x: jax.nn.sigmoid(x),
    "Softplus": lambda xp, x: jax.nn.softplus(x),
    "Softsign": lambda xp, x: x / (1 + xp.abs(x)),
    "Sum": lambda xp, *inputs: functools.reduce(xp.add, inputs),
    "Swish": lambda xp, x, alpha=1.0: x * jax.nn.sigmoid(alpha * x),
    "ThresholdedRelu": lambda xp, x, alpha=1.0: xp.where(x > alpha, x, 0),
}
