"""Where the agent can stand, from where it sees an object, and how far it is from there.

A pose is four integers: the tilt of the head, the heading, and the cell along x and along y.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.tasks.objectnav.flats import BOXES, CELL, CELLS, EYE_HEIGHT, FIELD_OF_VIEW, Flat

RADIUS = 0.15
TILTS = np.radians(np.array([-30, 0, 30, 60], np.float32))
"""Downwards is positive."""
LEVEL = 1
HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
UNREACHABLE = 250

_MIDDLES = (np.arange(CELLS, dtype=np.float32) + 0.5) * CELL


def free_cells(flat: Flat) -> jax.Array:
    """(CELLS, CELLS): inside the flat, and the agent's radius clear of every solid."""
    near = abs(_MIDDLES - flat.centres[:, :2, None]) < flat.extents[:, :2, None] + RADIUS
    inside = flat.sides[:, None] > _MIDDLES
    return inside[0, :, None] & inside[1] & ~jnp.any(near[:, 0, :, None] & near[:, 1, None], 0)


def sightings(flat: Flat, goal: Any, reach: float) -> jax.Array:
    """(tilts, headings, CELLS, CELLS): the poses from which the object `goal` counts as visible.

    Its centre is within `reach` along the floor and in the picture, with no other solid before it.
    """
    target = flat.centres[BOXES + goal]
    x, y = jnp.broadcast_arrays(target[0] - _MIDDLES[:, None], target[1] - _MIDDLES)
    z = target[2] - EYE_HEIGHT
    enters, leaves = jnp.zeros(()), jnp.ones(())
    for axis, length in enumerate((x, y, z)):
        # The line runs from the object, at 0, to the eye, at 1.
        pace = -1 / jnp.where(abs(length) < 1e-6, 1e-6, length)
        middle = (flat.centres[:, axis] - target[axis])[:, None, None] * pace
        half = flat.extents[:, axis, None, None] * abs(pace)
        enters, leaves = jnp.maximum(enters, middle - half), jnp.minimum(leaves, middle + half)
    others = np.arange(len(flat.centres)) != BOXES + goal
    hidden = jnp.any((enters < leaves) & others[:, None, None], 0)

    along, across = HEADINGS.T[:, :, None, None]
    ahead, aside = along * x + across * y, along * y - across * x
    cos, sin = np.cos(TILTS)[:, None, None, None], np.sin(TILTS)[:, None, None, None]
    depth, up = cos * ahead - sin * z, sin * ahead + cos * z
    framed = jnp.maximum(abs(aside), abs(up)) < depth * np.tan(np.radians(FIELD_OF_VIEW / 2))
    return framed & ~hidden & (x**2 + y**2 <= reach**2)


def actions_to_go(visible: jax.Array, free: jax.Array) -> jax.Array:
    """Returns, for every pose, the fewest actions that lead to one of the `visible` ones."""

    def best_neighbour(table: jax.Array) -> jax.Array:
        moved = jnp.stack([_next_cell(table[:, h], way) for h, way in enumerate(HEADINGS)], 1)
        turned = jnp.minimum(jnp.roll(table, 1, 1), jnp.roll(table, -1, 1))
        return jnp.minimum(moved, turned)

    # Tilting is the same anywhere on the way, so it need not be part of the search.
    table = _search(visible, free, best_neighbour)
    tilts = np.arange(len(TILTS))
    tilting = abs(tilts[:, None] - tilts)[:, :, None, None, None]
    return jnp.minimum(jnp.min(table + tilting, 1), UNREACHABLE).astype(jnp.uint8)


def cells_to_go(visible: jax.Array, free: jax.Array) -> jax.Array:
    """Returns, for every cell, the fewest moves to one from which the object can be seen."""

    def best_neighbour(table: jax.Array) -> jax.Array:
        return jnp.min(jnp.stack([_next_cell(table, way) for way in HEADINGS]), 0)

    return _search(visible.any((0, 1)), free, best_neighbour)


def _search(ends: jax.Array, free: jax.Array, best: Callable[[jax.Array], jax.Array]) -> jax.Array:
    """Breadth first, over all poses at once, until nothing changes."""

    def widen(tables: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table = tables[0]
        return jnp.where(free, jnp.minimum(table, best(table) + 1), table), table

    first = jnp.where(ends & free, np.uint8(0), np.uint8(UNREACHABLE))
    return jax.lax.while_loop(lambda t: (t[0] != t[1]).any(), widen, (first, first + 1))[0]


def _next_cell(table: jax.Array, way: np.ndarray) -> jax.Array:
    """Returns the value of the cell that lies `way` from each."""
    edges = [(0, 0, 0)] * (table.ndim - 2) + [(-int(step), int(step), 0) for step in way]
    return jax.lax.pad(table, np.uint8(UNREACHABLE), edges)
