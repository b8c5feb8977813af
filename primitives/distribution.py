"""A Gaussian over a ProMP's weights, and so over its trajectories."""

from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from primitives.arrays import Values, as_floats, known_value, matmul
from primitives.errors import PrimitiveError
from primitives.fitting import fit
from primitives.generator import Generator
from primitives.options import is_number
from primitives.promp import ProMP


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProMPDistribution:
    """A Gaussian over a ProMP's weights at fixed timing, and so over its trajectories.

    It is a pytree. Build it with `from_demonstrations` or `from_moments`.

    Attributes:
        generator: The ProMP. With D dimensions and K basis functions it has W = D * K weights.
        timing: (num_timing,), the values of its learned timing entries.
        init_pos: (D,), which a `zero_rbf` basis adds to every position.
        mean: (W,), the mean weights, dimension by dimension.
        factor: (W, R), a square root of the covariance. Conditioning the covariance itself would
            leave it with negative variances in float32.
    """

    generator: ProMP = field(metadata={"static": True})
    timing: jax.Array
    init_pos: jax.Array
    mean: jax.Array
    factor: jax.Array

    @classmethod
    def from_moments(
        cls,
        generator: Generator,
        mean: Values,
        covariance: Values,
        init_pos: Values,
        *,
        timing: Values | None = None,
    ) -> Self:
        """Builds the distribution from (W,) mean weights and their (W, W) covariance.

        A covariance that is traced must be positive definite. `timing` is as in `fit`.
        """
        promp = _require_promp(generator)
        size = promp.num_params - promp.num_timing
        return cls(
            promp,
            promp.timing_entries(timing),
            _checked_init_pos(promp, init_pos),
            as_floats("mean", mean, (size,), "one value per weight, without timing entries"),
            _square_root(covariance, size),
        )

    @classmethod
    def from_demonstrations(
        cls,
        generator: Generator,
        demonstrations: Values,
        init_pos: Values,
        *,
        timing: Values | None = None,
        ridge: float = 0.0,
        extra_variance: float = 1e-6,
    ) -> Self:
        """Fits weights to each of (N, T, D) demonstrations, and takes their mean and covariance.

        All are fitted relative to the same `init_pos`; `timing` and `ridge` are as in `fit`.
        `extra_variance` is added to every weight, so that few demonstrations still leave room to
        reach any via point.
        """
        promp = _require_promp(generator)
        start = _checked_init_pos(promp, init_pos)
        positions = jnp.asarray(demonstrations, float)
        if positions.ndim != 3 or len(positions) < 2:
            raise PrimitiveError(
                f"demonstrations has shape {positions.shape}, but needs shape "
                f"(N, {promp.num_steps}, {promp.action_dim}) with N >= 2. For one, use fit."
            )
        if not is_number(extra_variance) or extra_variance < 0:
            raise PrimitiveError(
                f"extra_variance is {extra_variance!r}, but must be a number, 0 or more."
            )

        def fit_weights(demonstration: jax.Array) -> jax.Array:
            rest = jnp.zeros_like(start)
            params = fit(promp, demonstration, start, rest, timing=timing, ridge=ridge)
            return params[promp.num_timing :]

        weights = jax.vmap(fit_weights)(positions)
        mean = weights.mean(axis=0)
        spread = (weights - mean).T / (len(weights) - 1) ** 0.5
        factor = jnp.hstack([spread, extra_variance**0.5 * jnp.eye(mean.size)])
        return cls(promp, promp.timing_entries(timing), start, mean, factor)

    @property
    def covariance(self) -> jax.Array:
        """The (W, W) covariance of the weights."""
        return matmul(self.factor, self.factor.T)

    @property
    def mean_params(self) -> jax.Array:
        """(num_params,), the parameter vector of the mean trajectory."""
        return jnp.concatenate([self.timing, self.mean])

    def sample(self, key: jax.Array) -> jax.Array:
        """Draws one (num_params,) parameter vector for the generator."""
        noise = jax.random.normal(key, self.factor.shape[1:])
        return jnp.concatenate([self.timing, self.mean + matmul(self.factor, noise)])

    def position_mean(self, time: Values | None = None) -> jax.Array:
        """Returns the (..., D) mean positions at times of shape (...), in seconds.

        Without `time` it returns (T, D), the mean at each row of the plan.
        """
        offset = self.generator.position_offset(self.init_pos)
        return offset + matmul(self._weights_to_position(time), self.mean)

    def position_covariance(self, time: Values | None = None) -> jax.Array:
        """Returns the (..., D, D) covariance of the positions; `time` is as in `position_mean`."""
        factor = matmul(self._weights_to_position(time), self.factor)
        return matmul(factor, factor.mT)

    def condition(self, time: Values, position: Values, variance: Values = 1e-8) -> Self:
        """Returns the distribution of the trajectories that pass (D,) `position` at `time` seconds.

        `variance`, a scalar or (D,), is the squared tolerance of the via point. An infinite one
        leaves that dimension free.
        """
        shape = (self.generator.action_dim,)
        time = as_floats("time", time, (), "one time in seconds")
        target = as_floats("position", position, shape, "one value per dimension")
        known = known_value(variance)
        if known is not None and not np.all(known > 0):
            raise PrimitiveError(f"variance is {variance!r}, but must be above 0, such as 1e-8.")
        variances = jnp.asarray(variance, float)
        if variances.ndim == 0:
            variances = jnp.full(shape, variances)
        variances = as_floats("variance", variances, shape, "one value, or one per dimension")

        target = target - self.generator.position_offset(self.init_pos)
        observations = (self._weights_to_position(time), target, variances)
        (mean, factor), _ = jax.lax.scan(_observe, (self.mean, self.factor), observations)
        return replace(self, mean=mean, factor=factor)

    def _weights_to_position(self, time: Values | None) -> jax.Array:
        """(..., D, W): each dimension sees the same basis, on its own block of weights."""
        promp = self.generator
        times = promp.times() if time is None else jnp.asarray(time, float)
        basis = promp.position_basis(jnp, promp.phase.timing(self.timing), times)
        blocks = jnp.eye(promp.action_dim)[:, :, None] * basis[..., None, None, :]
        return blocks.reshape(*times.shape, promp.action_dim, self.mean.size)


def _observe(
    belief: tuple[jax.Array, jax.Array], observation: tuple[jax.Array, jax.Array, jax.Array]
) -> tuple[tuple[jax.Array, jax.Array], None]:
    """Potter's square-root form of the Kalman update, for one scalar observation."""
    mean, factor = belief
    row, target, variance = observation
    projected = matmul(row, factor)
    explained = matmul(projected, projected)
    gain = matmul(factor, projected) / (explained + variance)
    # Written so that an infinite variance never gives infinity over infinity.
    shrinkage = 1 / (1 + jax.lax.rsqrt(1 + explained / variance))
    mean = mean + gain * (target - matmul(row, mean))
    return (mean, factor - shrinkage * jnp.outer(gain, projected)), None


def _square_root(covariance: Values, size: int) -> jax.Array:
    matrix = as_floats("covariance", covariance, (size, size), "one row and column per weight")
    known = known_value(covariance)
    if known is None:
        # Unlike the eigenvectors below, this has a gradient where variances are equal.
        return jnp.linalg.cholesky(matrix)
    rounding = 1e-5 * np.abs(known).max()
    if np.isfinite(rounding) and np.abs(known - known.T).max() <= rounding:
        variances, axes = np.linalg.eigh(known)
        if variances.min() >= -rounding:
            return jnp.asarray(axes * np.sqrt(np.maximum(variances, 0.0)), float)
    raise PrimitiveError(
        "covariance is not a finite, symmetric, positive semi-definite matrix. If it is a square "
        "root L of one, pass L @ L.T."
    )


def _require_promp(generator: Generator) -> ProMP:
    if not isinstance(generator, ProMP):
        raise PrimitiveError(
            f"A ProMPDistribution needs a ProMP, not a {type(generator).__name__}. Build the "
            "generator with trajectory_generator_type='promp'."
        )
    return generator


def _checked_init_pos(promp: ProMP, init_pos: Values) -> jax.Array:
    return as_floats("init_pos", init_pos, (promp.action_dim,), "one value per dimension")
