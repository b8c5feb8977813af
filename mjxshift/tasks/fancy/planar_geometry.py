"""The geometry of a chain of links in a plane. A chain is its (n + 1, 2) joints, base first."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_POINTS_PER_LINK = 100
_CLOCKWISE_SLACK = 1e-12


def chain(angles: jax.Array, lengths: jax.Array) -> jax.Array:
    """`angles` (n,) are each relative to the link before; the base is the origin."""
    headings = _running_sums(angles)[1:]
    sides = lengths * jnp.cos(headings), lengths * jnp.sin(headings)
    return jnp.stack([_running_sums(side) for side in sides], -1)


def crosses_itself(joints: jax.Array) -> jax.Array:
    """Whether two links that are not neighbours cross."""
    crossed = jnp.bool_(False)
    # Slices by how far apart two links are cost a fraction of gathering the pairs.
    for gap in range(2, len(joints) - 1):
        near, far = joints[:-gap].T, joints[gap:].T
        crossed |= jnp.any(_cross(near[:, :-1], near[:, 1:], far[:, :-1], far[:, 1:]))
    return crossed


def is_in_ground(joints: jax.Array, centre: Any, width: Any, depth: Any) -> jax.Array:
    """Whether one of 100 even points on some link is below height 0 and outside the pit.

    A link's points below the surface are consecutive and in a line, so the outermost two decide.
    """
    (x0, y0), (x1, y1), last = joints[:-1].T, joints[1:].T, _POINTS_PER_LINK - 1
    surface = last * y0 / jnp.where(y0 == y1, 1.0, y0 - y1)
    first_below = jnp.where(y0 < 0, 0, jnp.minimum(jnp.floor(surface) + 1, last))
    last_below = jnp.where(y1 < 0, last, jnp.maximum(jnp.ceil(surface) - 1, 0))
    offsets = [jnp.abs(x0 + (x1 - x0) * at / last - centre) for at in (first_below, last_below)]
    lowest = jnp.minimum(y0, y1)
    return jnp.any((lowest < 0) & (jnp.maximum(*offsets) > width / 2) | (lowest < -depth))


def distance_to(joints: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    """Returns the distance of each of some points from the nearest link."""
    (x0, y0), (dx, dy) = joints[:-1].T, (joints[1:] - joints[:-1]).T
    x, y = x[..., None] - x0, y[..., None] - y0
    along = jnp.clip((x * dx + y * dy) / (dx**2 + dy**2), 0, 1)
    return jnp.hypot(x - along * dx, y - along * dy).min(-1)


def _running_sums(values: jax.Array) -> jax.Array:
    """Returns 0 and then each partial sum. On a CPU `cumsum` is several times slower."""
    counted = np.tri(len(values) + 1, len(values), -1, bool)
    return sum(jnp.where(counted[:, index], value, 0.0) for index, value in enumerate(values))  # type: ignore[return-value]


def _cross(a: jax.Array, b: jax.Array, c: jax.Array, d: jax.Array) -> jax.Array:
    """Whether each segment AB crosses its CD. The points are (2, m)."""
    straddle = (_left(a, c, d) != _left(b, c, d)) & (_left(a, b, c) != _left(a, b, d))
    # For links in one line the four signs are rounding noise, but their boxes lie apart.
    for axis in range(2):
        ours, theirs = (a[axis], b[axis]), (c[axis], d[axis])
        low = jnp.maximum(jnp.minimum(*ours), jnp.minimum(*theirs))
        straddle &= low <= jnp.minimum(jnp.maximum(*ours), jnp.maximum(*theirs))
    return straddle


def _left(a: jax.Array, b: jax.Array, c: jax.Array) -> jax.Array:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]) > _CLOCKWISE_SLACK
