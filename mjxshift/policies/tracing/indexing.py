"""JAX's primitives that only move numbers, as ONNX operators."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from mjxshift.policies.tracing.builder import Builder, Value, Varying

Call = Callable[..., Any]
"""Takes a JAX function and values, adds the function's nodes, and returns its result."""


def _reshape(graph: Builder, x: Value, new_sizes: Any, dimensions: Any, **_: Any) -> Value:
    return (x if dimensions is None else graph.transposed(x, dimensions)).reshape(new_sizes)


def _squeeze(graph: Builder, x: Value, dimensions: Sequence[int]) -> Value:
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dimensions])


def broadcast(graph: Builder, x: Value, shape: Any, broadcast_dimensions: Any, **_: Any) -> Value:
    """Only adds the axes. They get their lengths from `Builder.expanded`, if any node needs it."""
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return x.reshape([sizes.get(axis, 1) for axis in range(len(shape))])


def _slice(graph: Builder, x: Value, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    steps = strides or [1] * len(x.shape)
    return graph.sliced(x, list(map(slice, start_indices, limit_indices, steps)))


def _split(graph: Builder, x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    parts, start = [], 0
    for size in map(int, sizes):
        cuts = [slice(0, length, 1) for length in x.shape]
        cuts[axis] = slice(start, start + size, 1)
        parts.append(graph.sliced(x, cuts))
        start += size
    return parts


def stack(graph: Builder, *values: Value, axis: int) -> Value:
    shape = values[0].shape
    return graph.joined([x.reshape((*shape[:axis], 1, *shape[axis:])) for x in values], axis)


def unstack(graph: Builder, x: Value, axis: int) -> list[Value]:
    return [_squeeze(graph, part, [axis]) for part in _split(graph, x, [1] * x.shape[axis], axis)]


def _pad(graph: Builder, x: Value, fill: Value, padding_config: Any) -> Value:
    if not np.any(padding_config):
        return x
    return _moved(graph, lambda x, fill: lax.pad(x, fill, padding_config), x, fill)


def _moved(graph: Builder, move: Callable[..., Any], *values: Value) -> Value:
    """Runs `move` on the positions of the values' numbers, to see where each one goes."""
    starts = np.cumsum([0, *(x.size for x in values)], dtype=np.int32)
    positions = [start + _positions(x.shape) for start, x in zip(starts, values, strict=False)]
    source = graph.joined([x.reshape((x.size,)) for x in values], 0)
    return graph.taken(source, np.asarray(move(*positions)))


def _positions(shape: Sequence[int]) -> np.ndarray:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _window(shape: Sequence[int], sizes: Sequence[int], *starts: Any) -> Any:
    """Returns the positions that `dynamic_slice` reads."""
    positions = _positions(shape)[tuple(map(slice, sizes))]
    for axis, start in enumerate(starts):
        start = jnp.clip(start.astype(np.int32), 0, shape[axis] - sizes[axis])
        positions = positions + start * math.prod(shape[axis + 1 :])
    return positions


def _gathered(shape: Sequence[int], numbers: Any, sizes: Any, mode: Any, indices: Any) -> Any:
    """Returns the positions that `gather` reads; one out of bounds is that after the last."""
    axes, indices = list(numbers.start_index_map), indices.astype(np.int32)
    first = lax.gather(_positions(shape), np.zeros(indices.shape, np.int32), numbers, sizes)
    starts = jnp.clip(indices, 0, np.subtract(shape, sizes)[axes])
    offsets = (starts * np.array([math.prod(shape[axis + 1 :]) for axis in axes])).sum(-1)
    positions = first + jnp.expand_dims(offsets, numbers.offset_dims)
    if mode != lax.GatherScatterMode.FILL_OR_DROP:
        return positions
    inside = jnp.expand_dims((starts == indices).all(-1), numbers.offset_dims)
    return jnp.where(inside, positions, math.prod(shape))


def _dynamic_slice(graph: Builder, call: Call, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    return graph.taken(x, call(functools.partial(_window, x.shape, slice_sizes), *starts))


def _dynamic_update(graph: Builder, call: Call, x: Value, new: Value, *starts: Value) -> Value:
    positions = call(functools.partial(_window, x.shape, new.shape), *starts)
    return _written(graph, call, x, positions, new)


def _gather(graph: Builder, call: Call, x: Value, indices: Value, **given: Any) -> Value:
    settings = (given[name] for name in ("dimension_numbers", "slice_sizes", "mode"))
    positions = call(functools.partial(_gathered, x.shape, *settings), indices)
    may_miss = isinstance(positions, Varying) or positions.max() == x.size
    if given["mode"] == lax.GatherScatterMode.FILL_OR_DROP and may_miss:
        x = graph.joined([x.reshape((x.size,)), np.array([given["fill_value"]], x.dtype)], 0)
    return graph.taken(x, positions)


def _scatter(adds: bool, graph: Builder, call: Call, *values: Value, **given: Any) -> Value:
    """Writes where the matching `gather` would read."""
    x, indices, new = values
    own = given["dimension_numbers"]
    single = (*own.inserted_window_dims, *own.operand_batching_dims)
    window = (new.shape[axis] for axis in own.update_window_dims)
    sizes = [1 if axis in single else next(window) for axis in range(len(x.shape))]
    settings = x.shape, lax.GatherDimensionNumbers(*own), sizes, given["mode"]
    positions = call(functools.partial(_gathered, *settings), indices)
    if adds:
        return call(_added, x, positions, new)
    return _written(graph, call, x, positions, new)


def _hits(size: int, positions: Any) -> Any:
    return positions.reshape(-1, 1) == np.arange(size)


def _added(x: Any, positions: Any, new: Any) -> Any:
    return x + jnp.where(_hits(x.size, positions), new.reshape(-1, 1), 0).sum(0).reshape(x.shape)


def _written(graph: Builder, call: Call, x: Value, positions: Value, new: Value) -> Value:
    def sources(positions: Any) -> Any:
        hits = _hits(x.size, positions)
        return jnp.where(hits.any(0), x.size + hits.argmax(0), np.arange(x.size))

    if isinstance(positions, Varying):
        chosen = call(sources, positions)
    else:
        chosen = _positions([x.size + 1])
        chosen[positions] = x.size + _positions(new.shape)
        chosen = chosen[:-1]
    both = graph.joined([x.reshape((x.size,)), new.reshape((new.size,))], 0)
    return graph.taken(both, chosen).reshape(x.shape)


RULES: dict[str, Callable[..., Any]] = {
    "concatenate": lambda graph, *values, dimension: graph.joined(values, dimension),
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda graph, x, dimensions: _moved(graph, lambda x: np.flip(x, dimensions), x),
    "slice": _slice,
    "split": _split,
    "squeeze": _squeeze,
    "stack": stack,
    "tile": lambda graph, x, reps: _moved(graph, lambda x: np.tile(x, reps), x),
    "transpose": lambda graph, x, permutation: graph.transposed(x, permutation),
    "unstack": unstack,
}
"""These work on constants too, and much sooner than JAX has compiled them."""

INDEXED: dict[str, Callable[..., Any]] = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "gather": _gather,
    "scatter": functools.partial(_scatter, False),
    "scatter-add": functools.partial(_scatter, True),
}
"""These compute positions, and take a `Call` for that."""
