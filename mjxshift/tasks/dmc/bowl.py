"""The terrain of the quadruped's escape: a ring of hills, whose height varies smoothly."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

NODES, BUMPS = 201, 30
LOWEST_BUMP = 0.15


def draw_bumps(key: jax.Array) -> jax.Array:
    return jax.random.uniform(key, (BUMPS, BUMPS), minval=LOWEST_BUMP)


def heights(bumps: jax.Array) -> jax.Array:
    """Returns the (NODES, NODES) data of the height field."""
    spline = _spline()
    return _ring() * jnp.einsum("ri,ij,cj->rc", spline, bumps, spline, precision="highest")


def mean_heights() -> np.ndarray:
    return _ring() * (LOWEST_BUMP + 1) / 2


def _ring() -> np.ndarray:
    along = np.linspace(-1, 1, NODES)
    return np.asarray(np.sin(np.pi * np.clip(np.hypot(along, along[:, None]), 0.04, 1)) ** 2)


@functools.cache
def _spline() -> np.ndarray:
    """Returns the (NODES, BUMPS) weights with which a cubic spline enlarges a row of bumps."""
    from scipy import ndimage

    return np.stack([ndimage.zoom(unit, NODES / BUMPS) for unit in np.eye(BUMPS)], 1)
