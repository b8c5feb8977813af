"""A direction or an axis, as a shift takes it: three numbers, or a word for a random one."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shifts import draws
from shifts.errors import ShiftError, unknown_name
from shifts.pytree import PyTreeNode, static

_RANDOM_AXES = {
    "random_xy": (1, 1, 0),
    "random_x": (1, 0, 0),
    "random_y": (0, 1, 0),
    "random_z": (0, 0, 1),
    "random_xyz": (1, 1, 1),
}


class Direction(PyTreeNode):
    """A unit `vector` or, without one, a draw that is uniform in the span of `axes`."""

    vector: Any
    axes: tuple[int, ...] = static()

    @property
    def is_drawn(self) -> bool:
        return self.vector is None

    @property
    def span(self) -> np.ndarray:
        """(n, 3), vectors of which every draw is a combination."""
        return np.diag(self.axes) if self.is_drawn else self.vector[None]

    def draw(self, key: jax.Array) -> jax.Array:
        if not self.is_drawn:
            return jnp.asarray(self.vector)
        drawn = draws.normal(key, (3,))
        vector = jnp.where(drawn == 0, 1, drawn) * np.array(self.axes)
        if sum(self.axes) == 1:
            return jnp.sign(vector)
        return vector / jnp.sqrt(jnp.sum(vector**2))


def read_direction(name: str, given: np.ndarray | str) -> Direction:
    """`name` is that of the param."""
    if isinstance(given, str):
        if given not in _RANDOM_AXES:
            raise ShiftError(unknown_name(name, given, _RANDOM_AXES) + " Or give 3 numbers.")
        return Direction(None, _RANDOM_AXES[given])
    if given.shape != (3,) or not np.linalg.norm(given) > 0:
        raise ShiftError(f"{name!r} must be 3 numbers, not all 0; it is {given.tolist()}.")
    return Direction(given / np.linalg.norm(given), tuple((given != 0).tolist()))
