"""ONNX's convolution and pooling, on arrays of (batch, channels, *space)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.policies.graph.layers import PRECISION


class _Window(NamedTuple):
    """`beyond` is the further padding at each axis's end that `ceil_mode` needs."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: list[tuple[int, int]]
    beyond: list[int]


def _window(
    space: Sequence[int],
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> _Window:
    ones = (1,) * len(space)
    strides, dilations = tuple(strides or ones), tuple(dilations or ones)
    size, stride = np.array(space), np.array(strides)
    reach = (np.array(kernel_shape) - 1) * dilations + 1
    first, last = np.reshape(pads or (0, 0) * len(space), (2, -1))
    if auto_pad.startswith("SAME"):
        total = np.maximum((-(-size // stride) - 1) * stride + reach - size, 0)
        first = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        last = total - first
    beyond = -(size + first + last - reach) % stride * ceil_mode
    # No window begins in the padding at the end.
    beyond *= last + beyond < reach
    padding = list(zip(first.tolist(), last.tolist(), strict=True))
    return _Window(tuple(kernel_shape), strides, dilations, padding, beyond.tolist())


def _convolve(
    xp: Any, x: Any, kernel: Any, bias: Any = None, group: int = 1, **attributes: Any
) -> Any:
    window = _window(x.shape[2:], **attributes | {"kernel_shape": kernel.shape[2:]})
    y = jax.lax.conv_general_dilated(
        x,
        kernel,
        window.strides,
        window.pads,
        rhs_dilation=window.dilations,
        feature_group_count=group,
        precision=PRECISION,
    )
    return y if bias is None else y + bias.reshape(-1, *[1] * (x.ndim - 2))


def _pooled(x: Any, neutral: float, combine: Callable[..., Any], window: _Window) -> Any:
    """Combines strided slices: `reduce_window` has no gradient for a dilated maximum."""
    pads = [(a, b + more) for (a, b), more in zip(window.pads, window.beyond, strict=True)]
    x = jnp.pad(x, [(0, 0), (0, 0), *pads], constant_values=neutral)
    for axis, (size, stride, gap) in enumerate(zip(*window[:3], strict=True), 2):
        starts = x.shape[axis] - (size - 1) * gap
        parts = [
            jax.lax.slice_in_dim(x, i * gap, i * gap + starts, stride, axis) for i in range(size)
        ]
        x = functools.reduce(combine, parts)
    return x


def _max_pool(xp: Any, x: Any, storage_order: int = 0, **attributes: Any) -> Any:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _pooled(x, lowest, jnp.maximum, _window(x.shape[2:], **attributes))


def _average_pool(xp: Any, x: Any, count_include_pad: int = 0, **attributes: Any) -> Any:
    window = _window(x.shape[2:], **attributes)
    ones = np.ones((1, 1, *x.shape[2:]), x.dtype)
    counted = np.pad(ones, [(0, 0), (0, 0), *window.pads], constant_values=count_include_pad)
    counts = _pooled(counted, 0, jnp.add, window._replace(pads=[(0, 0)] * len(window.pads)))
    return _pooled(x, 0, jnp.add, window) / counts


WINDOWS: dict[str, Callable[..., Any]] = {
    "AveragePool": _average_pool,
    "Conv": _convolve,
    "GlobalAveragePool": lambda xp, x: xp.mean(x, tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda xp, x: xp.max(x, tuple(range(2, x.ndim)), keepdims=True),
    "MaxPool": _max_pool,
}
