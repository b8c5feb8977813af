"""The graph that is being recorded, and which of its numbers each tensor holds.

Every number that rests on an input has a serial, and 0 stands for any other. The serials lie in a
twin of each tensor's storage. So views, and writes through them, need no rules of their own.
"""

import bisect
import math
from typing import Any

import numpy as np
import torch

from mjxshift.policies.graph.graph import GraphNode
from mjxshift.policies.torch_modules import as_numpy

# With more pieces than this, one `Gather` is quicker than slices.
_MAX_SLICES = 16
_ELEMENT_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
}


def type_name(dtype: torch.dtype) -> str:
    """Returns NumPy's name for the type that a graph computes with."""
    return "float32" if dtype.is_floating_point else str(dtype).removeprefix("torch.")


class Tape:
    def __init__(self) -> None:
        self.nodes: list[GraphNode] = []
        self.arrays: dict[str, np.ndarray] = {}
        # The tensor is kept so that no other can take over its storage's address.
        self._twins: dict[int, tuple[torch.Tensor, np.ndarray]] = {}
        self._values: list[tuple[str, tuple[int, ...]]] = [("", ())]
        self._firsts = [0, 1]

    def add(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Returns the name of a new node's output. An input is a name or a constant array."""
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(GraphNode.of(op, names, [output], **attributes))
        return output

    def constant(self, array: Any) -> str:
        name = f"constant{len(self.arrays)}"
        self.arrays[name] = np.array(array, order="C")
        return name

    def serials(self, tensor: torch.Tensor) -> np.ndarray:
        """Returns the serials in the tensor's shape. Writing to them marks the tensor."""
        storage = tensor.untyped_storage()
        if storage._cdata not in self._twins:
            size = storage.nbytes() // tensor.element_size()
            self._twins[storage._cdata] = tensor, np.zeros(size, np.int64)
        owner, twin = self._twins[storage._cdata]
        if owner.dtype != tensor.dtype:
            raise NotImplementedError("reads a tensor's bits as another type")
        if twin.size != storage.nbytes() // tensor.element_size():
            raise NotImplementedError("resizes a tensor in place")
        strides = [twin.itemsize * stride for stride in tensor.stride()]
        return np.lib.stride_tricks.as_strided(
            twin[tensor.storage_offset() :], tuple(tensor.shape), strides
        )

    def varies(self, tensor: Any) -> bool:
        """Whether any of its numbers rests on an input."""
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            return False
        return tensor.untyped_storage()._cdata in self._twins and bool(self.serials(tensor).any())

    def numbered(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Returns new serials for the value of that name."""
        first = self._firsts[-1]
        self._values.append((name, tuple(shape)))
        self._firsts.append(first + math.prod(shape))
        return np.arange(first, self._firsts[-1]).reshape(shape)

    def bind(self, tensor: torch.Tensor, name: str) -> None:
        self.serials(tensor)[...] = self.numbered(name, tensor.shape)

    def serials_as(self, tensor: torch.Tensor, dtype: torch.dtype) -> np.ndarray:
        if not self.varies(tensor):
            return np.zeros(tuple(tensor.shape), np.int64)
        if type_name(dtype) == type_name(tensor.dtype):
            return self.serials(tensor).copy()
        return self.numbered(self.read(tensor, dtype), tensor.shape)

    def read(self, tensor: torch.Tensor, dtype: torch.dtype | None = None) -> str:
        """Returns the name of a value that equals the tensor, in `dtype` if that is given."""
        own, wanted = type_name(tensor.dtype), type_name(dtype or tensor.dtype)
        if not self.varies(tensor):
            return self.constant(as_numpy(tensor).astype(wanted))
        name = self._assembled(self.serials(tensor), as_numpy(tensor).astype(own))
        return name if own == wanted else self.add("Cast", name, to=_ELEMENT_TYPES[wanted])

    def _assembled(self, serials: np.ndarray, numbers: np.ndarray) -> str:
        if (whole := self._transposed(serials)) is not None:
            return whole
        flat, numbers = serials.ravel(), numbers.ravel()
        owners = np.searchsorted(self._firsts, flat, "right") - 1
        breaks = np.flatnonzero((np.diff(owners) != 0) | (np.diff(flat) != 1) & (owners[1:] != 0))
        if len(breaks) < _MAX_SLICES:
            pieces = [
                self._slice(owners[run[0]], flat[run]) if owners[run[0]] else numbers[run]
                for run in np.split(np.arange(len(flat)), breaks + 1)
            ]
            return self.add("Reshape", self._joined(pieces), np.array(serials.shape, np.int64))
        pieces, places, count = [], np.zeros_like(flat), 0
        for owner in np.unique(owners):
            own = owners == owner
            if owner:
                pieces.append(self.add("Reshape", self._values[owner][0], [-1]))
                places[own] = count + flat[own] - self._firsts[owner]
                count += self._firsts[owner + 1] - self._firsts[owner]
            else:
                pieces.append(numbers[own])
                places[own] = count + np.arange(own.sum())
                count += own.sum()
        return self.add("Gather", self._joined(pieces), places.reshape(serials.shape))

    def _transposed(self, serials: np.ndarray) -> str | None:
        """Covers one whole value, in any shape and any order of the axes."""
        owner = bisect.bisect_right(self._firsts, serials.flat[0]) - 1
        first, end = self._firsts[owner : owner + 2]
        if not owner or serials.size != end - first:
            return None
        name, shape = self._values[owner]
        if np.array_equal(serials.ravel(), np.arange(first, end)):
            is_same = shape == serials.shape
            return name if is_same else self.add("Reshape", name, np.array(serials.shape, np.int64))
        last_along = [serials.take(-1, axis).flat[0] for axis in range(serials.ndim)]
        order = np.argsort(last_along)[::-1]
        ordered = serials.transpose(order)
        if not np.array_equal(ordered.ravel(), np.arange(first, end)):
            return None
        name = self.add("Reshape", name, ordered.shape)
        return self.add("Transpose", name, perm=np.argsort(order))

    def _slice(self, owner: int, run: np.ndarray) -> str:
        start, flat = (
            run[0] - self._firsts[owner],
            self.add("Reshape", self._values[owner][0], [-1]),
        )
        return self.add("Slice", flat, [start], [start + len(run)])

    def _joined(self, pieces: list[Any]) -> Any:
        return pieces[0] if len(pieces) == 1 else self.add("Concat", *pieces, axis=0)
