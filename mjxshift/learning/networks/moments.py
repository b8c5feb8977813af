"""Running means and variances, for the scaling of observations and returns."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from shifts.pytree import PyTreeNode

CLIP = 10.0
"""Scaled values are cut off at so many standard deviations."""

_OUTLIER = 100.0


def mean_over(x: Any, axis_name: str | None) -> Any:
    """Averages over the devices that share a batch, if there are several."""
    return x if axis_name is None else jax.lax.pmean(x, axis_name)


class Moments(PyTreeNode):
    """The mean and the variance of all the batches so far, which count equally."""

    mean: jax.Array
    variance: jax.Array
    batches: jax.Array

    @classmethod
    def unit(cls, shape: tuple[int, ...] = ()) -> "Moments":
        return cls(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(()))

    @property
    def std(self) -> jax.Array:
        return jnp.sqrt(self.variance + 1e-8)

    def scale(self, x: jax.Array) -> jax.Array:
        return jnp.clip((x - self.mean) / self.std, -CLIP, CLIP)

    def unscale(self, x: jax.Array) -> jax.Array:
        return self.mean + self.std * x

    def updated(self, batch: jax.Array, axis_name: str | None = None) -> "Moments":
        """Takes in `batch`, shaped (..., *mean.shape)."""
        rows = batch.reshape(
            math.prod(batch.shape[: batch.ndim - self.mean.ndim]), *self.mean.shape
        )
        # The steps before a divergence hold huge finite numbers, which would never average out.
        reach = _OUTLIER * jnp.maximum(self.std, 1.0)
        offsets = jnp.clip(rows - self.mean, -reach, reach)
        shift = mean_over(offsets.mean(0), axis_name)
        variance = mean_over(jnp.square(offsets - shift).mean(0), axis_name)
        share = 1 / (self.batches + 1)
        return Moments(
            self.mean + share * shift,
            (1 - share) * (self.variance + share * shift**2) + share * variance,
            self.batches + 1,
        )
