"""How PPO and SAC draw an action from a network's outputs."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.quick_random import quick
from mjxshift.learning.networks.actions import Choices, Continuous

_LOWEST_LOG_STD, _HIGHEST_LOG_STD = -5.0, 1.0


def mean_and_log_std(outputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For a network whose outputs hold both, one after the other."""
    mean, raw = jnp.split(outputs, 2, -1)
    return mean, _LOWEST_LOG_STD + (_HIGHEST_LOG_STD - _LOWEST_LOG_STD) * jax.nn.sigmoid(raw + 1.5)


def squashed_draw(outputs: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns actions from -1 to 1 and their log-densities, for standard normal noise."""
    mean, log_std = mean_and_log_std(outputs)
    x = mean + jnp.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - x - jax.nn.softplus(-2 * x))
    log_density = -(jnp.square(noise) + math.log(2 * math.pi)) / 2 - log_std - log_slope
    return jnp.tanh(x), log_density.sum(-1)


class Gaussian:
    """The outputs are the mean. The deviation is a parameter of its own, `log_std`."""

    def __init__(self, actions: Continuous, initial_std: float) -> None:
        self.size, self.initial_std = actions.size, initial_std

    def params(self) -> dict[str, jax.Array]:
        return {"log_std": jnp.full(self.size, math.log(self.initial_std), float)}

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return quick(jax.random.normal, key, (*shape, self.size))

    def sample(self, params: Any, outputs: jax.Array, noise: jax.Array) -> jax.Array:
        return outputs + jnp.exp(params["log_std"]) * noise

    def log_prob(self, params: Any, outputs: jax.Array, action: jax.Array) -> jax.Array:
        """Leaves out a constant, which cancels in a ratio."""
        noise = (action - outputs) * jnp.exp(-params["log_std"])
        return -0.5 * jnp.square(noise).sum(-1) - params["log_std"].sum()

    def entropy(self, params: Any, outputs: jax.Array) -> jax.Array:
        return params["log_std"].sum() + self.size * math.log(2 * math.pi * math.e) / 2

    def divergence(self, params: Any, outputs: jax.Array, others: jax.Array) -> jax.Array:
        """The Kullback-Leibler divergence between the actions for two outputs, in each row."""
        return 0.5 * jnp.square((others - outputs) * jnp.exp(-params["log_std"])).sum(-1)


class Categorical:
    """The outputs are logits."""

    def __init__(self, actions: Choices) -> None:
        self.actions = actions

    def params(self) -> dict[str, jax.Array]:
        return {}

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return quick(jax.random.gumbel, key, (*shape, self.actions.size, max(self.actions.counts)))

    def sample(self, params: Any, outputs: jax.Array, noise: jax.Array) -> jax.Array:
        return jnp.argmax(self.actions.table(outputs) + noise, -1)

    def log_prob(self, params: Any, outputs: jax.Array, action: jax.Array) -> jax.Array:
        return self.actions.pick(self._log_probs(outputs), action).sum(-1)

    def entropy(self, params: Any, outputs: jax.Array) -> jax.Array:
        log_probs = self._log_probs(outputs)
        return -(jnp.exp(log_probs) * log_probs).sum((-2, -1)).mean()

    def divergence(self, params: Any, outputs: jax.Array, others: jax.Array) -> jax.Array:
        log_probs = self._log_probs(outputs)
        return (jnp.exp(log_probs) * (log_probs - self._log_probs(others))).sum((-2, -1))

    def _log_probs(self, outputs: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(self.actions.table(outputs))
