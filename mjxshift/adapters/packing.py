"""A pytree as one array per dtype. A call into `jit` costs about a microsecond for each array."""

import collections
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


class Packer:
    """Packs trees that have the structure, shapes and dtypes of `like`."""

    def __init__(self, like: Any) -> None:
        leaves = jax.tree.leaves(like)
        self._tree: Any = jax.tree.structure(like)
        members = collections.defaultdict(list)
        # Scalars lead each block, so that one `tolist` converts them all.
        for position in sorted(range(len(leaves)), key=lambda i: leaves[i].ndim > 0):
            members[leaves[position].dtype].append(position)
        self._members = list(members.values())
        self._scalars = [sum(leaves[i].ndim == 0 for i in block) for block in self._members]
        places = {}
        for number, block in enumerate(self._members):
            start = 0
            for position in block:
                shape = leaves[position].shape
                places[position] = number, start, start + math.prod(shape), shape
                start += math.prod(shape)
        self._places = [places[position] for position in range(len(leaves))]

    def pack(self, tree: Any) -> list[jax.Array]:
        leaves = self._tree.flatten_up_to(tree)
        return [jnp.concatenate([jnp.ravel(leaves[i]) for i in block]) for block in self._members]

    def unpack(self, blocks: Sequence[Any]) -> Any:
        """Takes JAX or NumPy arrays, and gives the same kind."""
        return self._tree.unflatten(
            [blocks[block][start:end].reshape(shape) for block, start, end, shape in self._places]
        )

    def on_host(self, blocks: Sequence[jax.Array]) -> Any:
        """Returns the tree with Python numbers for its scalars, and NumPy arrays of its own."""
        arrays = [np.asarray(block) for block in blocks]
        numbers = [array[:n].tolist() for array, n in zip(arrays, self._scalars, strict=True)]
        return self._tree.unflatten(
            [
                arrays[block][start:end].reshape(shape).copy() if shape else numbers[block][start]
                for block, start, end, shape in self._places
            ]
        )
