"""Episodes side by side, each in a lane of a batch."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

_Tree = TypeVar("_Tree")

# A batch is reset a sixteenth at a time, but never in fewer lanes than fill a vector register.
_PARTS = 16
_FEWEST_LANES = 16


def update_lanes(update: Callable[[_Tree], _Tree], batch: _Tree, chosen: jax.Array) -> _Tree:
    """Applies `update`, a function of one lane, to the lanes that the bool vector `chosen` marks.

    The cost follows the number of chosen lanes, not the size of the batch.
    """
    size = len(chosen)
    width = min(size, max(_FEWEST_LANES, size // _PARTS))
    rank = jnp.cumsum(chosen) - 1

    def update_part(part: jax.Array, batch: _Tree) -> _Tree:
        # Past the last chosen lane this gives `size`, whose writes are dropped.
        lanes = jnp.searchsorted(rank, part * width + jnp.arange(width))
        updated = jax.vmap(update)(jax.tree.map(lambda x: x.at[lanes].get(mode="clip"), batch))
        return jax.tree.map(lambda x, new: x.at[lanes].set(new, mode="drop"), batch, updated)

    return jax.lax.fori_loop(0, (rank[-1] + width) // width, update_part, batch)
