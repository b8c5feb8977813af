"""The samples that PPO learns from, and their advantages."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.devices import on_accelerator
from mjxshift.learning.collector import Experience
from mjxshift.learning.networks.moments import mean_over
from shifts.pytree import PyTreeNode


class Choice(PyTreeNode):
    """What the actor has read, scaled; what it has drawn, unclipped; and its memory afterwards."""

    obs: jax.Array
    action: jax.Array
    log_prob: jax.Array
    memory: Any


class Samples(PyTreeNode):
    """Every array is (steps, lanes, ...), and in a minibatch (samples, ...).

    Attributes:
        obs, critic_obs, target: scaled, as the networks read and give them.
        memory, is_first: the actor's before the step, and whether that begins an episode.
        advantage: in the reward's unit, until `fit` standardises it.
        weight: how much each sample counts; None for all alike.
        extra: a method's own arrays, which reach `loss` in the same minibatches.
    """

    obs: jax.Array
    critic_obs: jax.Array
    memory: Any
    is_first: jax.Array
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array
    weight: jax.Array | None = None
    extra: Any = None

    def mean(self, values: jax.Array) -> jax.Array:
        """Averages one value for each sample, by their weights."""
        if self.weight is None:
            return values.mean()
        return (self.weight * values).sum() / jnp.maximum(self.weight.sum(), 1e-9)


def next_values(
    value: Callable[[jax.Array], jax.Array],
    before: jax.Array,
    values: jax.Array,
    after: jax.Array,
    terminated: jax.Array,
) -> jax.Array:
    """Returns `value(after)` where a step has not `terminated`, given `values`, those of `before`.

    All arrays begin with (steps, lanes). A step mostly leads to what the next one begins with, so
    only the steps at which that fails in some lane, as at a time limit, need the critic again.
    """
    # A card values all steps in the time of one.
    if on_accelerator():
        return value(after)
    is_new = ((after != jnp.roll(before, -1, 0)).any(-1) & ~terminated).any(1)

    def of_step(step: jax.Array, later: jax.Array) -> jax.Array:
        def anew() -> jax.Array:
            return value(after[step][None])[0]

        return jax.lax.cond(is_new[step], anew, lambda: later)

    return jax.lax.map(lambda x: of_step(*x), (jnp.arange(len(after)), jnp.roll(values, -1, 0)))


def advantages(
    steps: Experience, values: jax.Array, later_values: jax.Array, gamma: float, gae_lambda: float
) -> jax.Array:
    """Generalised advantage estimates, shaped as the rewards, which bootstrap at a time limit."""
    terminated, diverged, ended = (
        jnp.expand_dims(flags, range(2, values.ndim))
        for flags in (steps.terminated, steps.diverged, steps.ended)
    )
    errors = steps.reward + gamma * jnp.where(terminated, 0, later_values) - values
    # A blow-up is the simulator's failure. Taken as an end, it would reward or punish the policy.
    errors = jnp.where(diverged, 0, errors)

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, ended = step
        advantage = error + gamma * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]


def standardised(samples: Samples, axis_name: str | None) -> jax.Array:
    """Returns the advantages with a mean of 0 and a deviation of 1."""
    centred = samples.advantage - mean_over(samples.mean(samples.advantage), axis_name)
    return centred * jax.lax.rsqrt(mean_over(samples.mean(jnp.square(centred)), axis_name) + 1e-12)
