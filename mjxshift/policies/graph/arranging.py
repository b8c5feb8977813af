"""ONNX's operators that move numbers about, or that give shapes.

Later opsets made inputs of many attributes. A parameter has the attribute's name and the input's
place, and so takes either.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def known(value: Any) -> list[int]:
    """Returns integers that decide a shape, and so must not depend on the observation."""
    if isinstance(value, jax.core.Tracer):
        raise NotImplementedError("a shape that depends on the observation")
    return [int(one) for one in np.ravel(value)]


def _reshape(xp: Any, x: Any, shape: Any, allowzero: int = 0) -> Any:
    sizes = [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(known(shape))]
    return xp.reshape(x, sizes)


def _flatten(xp: Any, x: Any, axis: int = 1) -> Any:
    return xp.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def _expand(xp: Any, x: Any, shape: Any) -> Any:
    return xp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(known(shape))))


def _slice(xp: Any, x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = known(starts), known(ends)
    axes = range(len(starts)) if axes is None else known(axes)
    steps = [1] * len(starts) if steps is None else known(steps)
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        start, end, step = slice(max(start, -size), end, step).indices(size)
        index[axis] = slice(max(start, 0), None if end < 0 else end, step)
    return x[tuple(index)]


def _split(
    xp: Any, x: Any, split: Any = None, axis: int = 0, num_outputs: int = 0, *, outputs: int
) -> tuple[Any, ...]:
    sizes = [-(-x.shape[axis] // outputs)] * outputs if split is None else known(split)
    return tuple(xp.split(x, np.cumsum(sizes)[:-1].tolist(), axis))


def _split_to_sequence(
    xp: Any, x: Any, split: Any = None, axis: int = 0, keepdims: int = 1
) -> list[Any]:
    if split is None or split.ndim == 0:
        step = 1 if split is None else known(split)[0]
        ends = list(range(step, x.shape[axis], step))
    else:
        ends = np.cumsum(known(split))[:-1].tolist()
    parts = xp.split(x, ends, axis)
    return [xp.squeeze(part, axis) if split is None and not keepdims else part for part in parts]


def _pad(
    xp: Any, x: Any, pads: Any, value: Any = None, axes: Any = None, mode: str = "constant"
) -> Any:
    pads, axes = known(pads), list(range(x.ndim)) if axes is None else known(axes)
    widths = np.zeros((x.ndim, 2), int)
    widths[axes] = np.reshape(pads, (2, -1)).T
    cuts = np.maximum(-widths, 0).tolist()
    x = x[tuple(slice(first, n - last) for (first, last), n in zip(cuts, x.shape, strict=True))]
    fill = {"constant_values": xp.reshape(value, ())} if value is not None else {}
    return xp.pad(x, np.maximum(widths, 0), mode, **(fill if mode == "constant" else {}))


def _gather_nd(xp: Any, x: Any, indices: Any, batch_dims: int = 0) -> Any:
    leading = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return xp.asarray(x)[(*leading, *xp.moveaxis(indices, -1, 0))]


def _along(indices: Any, axis: int) -> tuple[Any, ...]:
    index = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def _scattered(x: Any, index: Any, updates: Any, reduction: str) -> Any:
    how = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}[reduction]
    return getattr(jnp.asarray(x).at[index], how)(updates)


def _scatter_nd(xp: Any, x: Any, indices: Any, updates: Any, reduction: str = "none") -> Any:
    return _scattered(x, tuple(xp.moveaxis(indices, -1, 0)), updates, reduction)


def _scatter_elements(
    xp: Any, x: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none"
) -> Any:
    return _scattered(x, _along(indices, axis), updates, reduction)


def _one_hot(xp: Any, indices: Any, depth: Any, values: Any, axis: int = -1) -> Any:
    count, indices = known(depth)[0], indices.astype(np.int32)
    hot = xp.where(indices < 0, indices + count, indices)[..., None] == np.arange(count)
    return xp.moveaxis(xp.where(hot, values[1], values[0]), -1, axis)


def _range(xp: Any, start: Any, limit: Any, delta: Any) -> Any:
    if xp is not np:
        raise NotImplementedError("a shape that depends on the observation")
    return np.arange(start.item(), limit.item(), delta.item()).astype(start.dtype)


def _triangle(xp: Any, x: Any, k: Any = None, upper: int = 1) -> Any:
    return (xp.triu if upper else xp.tril)(x, 0 if k is None else known(k)[0])


ARRANGING: dict[str, Callable[..., Any]] = {
    "Concat": lambda xp, *inputs, axis: xp.concatenate(inputs, axis),
    "ConcatFromSequence": lambda xp, parts, axis, new_axis=0: (
        xp.stack(parts, axis) if new_axis else xp.concatenate(parts, axis)
    ),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": lambda xp, x, indices, axis=0: xp.take(x, indices, axis),
    "GatherElements": lambda xp, x, indices, axis=0: xp.asarray(x)[_along(indices, axis)],
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "SequenceAt": lambda xp, parts, position: parts[known(position)[0]],
    "SequenceConstruct": lambda xp, *parts: list(parts),
    "Shape": lambda xp, x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda xp, x: np.array(x.size, np.int64),
    "Slice": _slice,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": lambda xp, x, axes=None: xp.squeeze(x, None if axes is None else tuple(known(axes))),
    "Tile": lambda xp, x, repeats: xp.tile(x, known(repeats)),
    "Transpose": lambda xp, x, perm=None: xp.transpose(x, perm),
    "Trilu": _triangle,
    "Unsqueeze": lambda xp, x, axes: xp.expand_dims(x, tuple(known(axes))),
}
