"""RORL (Yang et al., 2022): SAC with many critics, smooth and cautious around the data's states."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.learning.algorithms.sac import temperature_step
from mjxshift.learning.learner import setting
from mjxshift.learning.networks.distributions import mean_and_log_std, squashed_draw
from mjxshift.learning.offline.learner import Offline, OfflineSettings, OfflineState, Transitions
from mjxshift.learning.online import Metrics

# The weights of a value that rises near a state, and of one that falls.
_RISE, _FALL = 0.8, 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class RorlSettings(OfflineSettings):
    """RORL (Yang et al., 2022) is an offline SAC that takes the lowest value of many critics.

    It keeps the values and the policy smooth near the data's states. There it also pulls down the
    values of its own actions, by how much the critics disagree.

    Attributes:
        critics: The number of critics.
        eps: How far a nearby state may lie, in standard deviations of each number. The paper has a
            separate radius for each of the three terms.
        samples: The number of nearby states that are tried. The paper tries 10 to 20.
        smoothed: The number of states in a batch for which they are tried. The paper takes all.
        value_smoothing: The weight of the largest change of the value among the nearby states.
        policy_smoothing: The weight of the largest change of the action's distribution among them.
        ood_weight: The weight of the pull on the values of the policy's own actions.
        uncertainty: How far those values are pulled down at the first step, in standard deviations
            of the critics.
        final_uncertainty: How far they are pulled down at the last step.
        cloning: The weight of the squared distance from the data's action. It is not in the paper,
            and is meant for data with little noise.
        target_entropy: The entropy to aim for, in nats for each dimension of the action.
        initial_temperature: The weight of the entropy at the start.
        actor_batch_size: The number of states in a batch that the policy learns from. The pull uses
            the same states, with one nearby state each.
    """

    # The caution is charged at every step, so over a longer horizon it outweighs the rewards.
    gamma: float = setting(0.99, 0, 1)
    n_step: int = setting(1, 1, 64)
    critics: int = setting(10, 2, 64)
    eps: float = setting(0.01)
    samples: int = setting(8, 1, 2**10)
    smoothed: int = setting(8, 1, 2**20)
    value_smoothing: float = setting(1e-4)
    policy_smoothing: float = setting(0.1)
    ood_weight: float = setting(0.5)
    uncertainty: float = setting(2.0)
    final_uncertainty: float = setting(0.1)
    cloning: float = setting(0.0)
    target_entropy: float = setting(-1.0, -10, math.log(2))
    initial_temperature: float = setting(0.1, 1e-8)
    actor_batch_size: int = setting(64, 1)


class Rorl(Offline):
    """`state.extra` is the logarithm of the temperature."""

    settings: RorlSettings
    settings_type = RorlSettings
    trailing = ("critics",)
    outputs_per_action = 2

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """By default it takes 20,000 gradient `steps`. On a hosted task it has `trials=0`."""
        return super().defaults(env) | {"steps": 20_000}

    def new_params(self, key: jax.Array) -> dict[str, Any]:
        key, critics_key = jax.random.split(key)
        critics = self.new_critics(critics_key, self.settings.critics)
        return super().new_params(key) | {"critics": critics}

    def init(self, key: jax.Array) -> OfflineState:
        return super().init(key).replace(extra=jnp.log(self.settings.initial_temperature))

    def improve(
        self, state: OfflineState, batch: Transitions, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        critics_key, actor_key = jax.random.split(key)
        loss = functools.partial(self.critics_loss, state, batch, critics_key)
        state, metrics = self.descend(state, "critics", loss)
        loss = functools.partial(self.actor_loss, state, batch, actor_key)
        state, more = self.descend(state, "actor", loss)
        entropy = more["entropy"] / self.actions.size
        log_temperature = state.extra + temperature_step(entropy, self.settings.target_entropy)
        return state.replace(extra=log_temperature), metrics | more

    def critics_loss(
        self, state: OfflineState, batch: Transitions, key: jax.Array, critics: Any
    ) -> tuple[jax.Array, Metrics]:
        settings, keys, actor = self.settings, jax.random.split(key, 4), state.params["actor"]
        action, log_prob = self.draw(actor, batch.next_obs, keys[0])
        later = self.values(state.target["critics"], batch.next_obs, action).min(0)
        values = self.values(critics, batch.obs, batch.action)
        loss, metrics = batch.bellman_loss(values, later - jnp.exp(state.extra) * log_prob)

        def change_of_value(nearby: jax.Array) -> jax.Array:
            rows = slice(len(nearby))
            change = self.values(critics, nearby, batch.action[rows]) - values[:, rows]
            return jnp.where(change > 0, _RISE, _FALL) * jnp.square(change)

        roughness = self.worst_nearby(change_of_value, batch.obs, keys[1])
        nearby = self.nearby(batch.obs[: settings.actor_batch_size], keys[2])
        unseen = self.values(critics, nearby, self.draw(actor, nearby, keys[3])[0])
        deviation, done = jax.lax.stop_gradient(unseen).std(0), state.steps / self.steps
        caution = (1 - done) * settings.uncertainty + done * settings.final_uncertainty
        ood_loss = jnp.square(unseen - jax.lax.stop_gradient(unseen) + caution * deviation).mean()
        loss += settings.value_smoothing * roughness + settings.ood_weight * ood_loss
        return loss, metrics | {"uncertainty": deviation.mean()}

    def actor_loss(
        self, state: OfflineState, batch: Transitions, key: jax.Array, actor: Any
    ) -> tuple[jax.Array, Metrics]:
        settings, (draw_key, nearby_key) = self.settings, jax.random.split(key)
        obs = batch.obs[: settings.actor_batch_size]
        action, log_prob = self.draw(actor, obs, draw_key)
        value = self.values(state.params["critics"], obs, action).min(0)
        mean, log_std = mean_and_log_std(self.actor.run(actor, batch.obs))

        def divergence(nearby: jax.Array) -> jax.Array:
            """Jeffrey's: the mean of the Kullback-Leibler divergences in both directions."""
            rows = slice(len(nearby))
            other, other_log_std = mean_and_log_std(self.actor.run(actor, nearby))
            precisions = jnp.exp(-2 * log_std[rows]) + jnp.exp(-2 * other_log_std)
            spread = jnp.square(jnp.sinh(log_std[rows] - other_log_std))
            return (spread + jnp.square(mean[rows] - other) * precisions / 4).sum(-1)

        error = jnp.square(jnp.tanh(mean) - batch.action).mean()
        loss = (jnp.exp(state.extra) * log_prob - value).mean() + settings.cloning * error
        loss += settings.policy_smoothing * self.worst_nearby(divergence, batch.obs, nearby_key)
        return loss, {"entropy": -log_prob.mean(), "action_error": error}

    def draw(self, actor: Any, obs: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        noise = jax.random.normal(key, (len(obs), self.actions.size))
        return squashed_draw(self.actor.run(actor, obs), noise)

    def nearby(self, obs: jax.Array, key: jax.Array) -> jax.Array:
        return obs + self.settings.eps * jax.random.uniform(key, obs.shape, minval=-1)

    def worst_nearby(
        self, change: Callable[[jax.Array], jax.Array], obs: jax.Array, key: jax.Array
    ) -> jax.Array:
        """The mean, over the first states of a batch, of the largest change among samples."""
        obs = obs[: self.settings.smoothed]
        samples = self.nearby(jnp.broadcast_to(obs, (self.settings.samples, *obs.shape)), key)
        return jax.vmap(change)(samples).max(0).mean()
