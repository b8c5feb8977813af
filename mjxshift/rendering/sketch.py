"""Flat pictures, for tasks without a MuJoCo model. A point is the complex number x + iy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Colour = tuple[int, int, int]
GROUND, BODY, JOINT, GOAL = (120, 120, 120), (25, 100, 180), (30, 30, 30), (30, 160, 60)


class Sketch:
    """Shows at least `span` units around `centre`, on white. Later marks cover earlier ones.

    Attributes:
        points: (height, width), where each pixel lies.
        picture: (height, width, 3) uint8.
    """

    def __init__(self, width: int, height: int, centre: complex, span: float) -> None:
        self._pixel = span / min(width, height)
        rows, columns = np.ogrid[:height, :width]
        offsets = columns - (width - 1) / 2 - 1j * (rows - (height - 1) / 2)
        self.points: jax.Array = jnp.asarray(centre + self._pixel * offsets)
        self.picture = jnp.full((height, width, 3), 255, jnp.uint8)

    def fill(self, covered: Any, colour: Colour) -> None:
        self.picture = jnp.where(covered[..., None], np.array(colour, np.uint8), self.picture)

    def line(self, start: Any, end: Any, radius: float, colour: Colour) -> None:
        """It has round ends, and is never so thin that it falls between the pixels."""
        way, offset = end - start, self.points - start
        along = jnp.clip((offset * jnp.conj(way)).real / (abs(way) ** 2 + 1e-12), 0, 1)
        self.fill(abs(offset - along * way) < max(radius, 0.71 * self._pixel), colour)

    def dot(self, centre: Any, radius: float, colour: Colour) -> None:
        self.line(centre, centre, radius, colour)
