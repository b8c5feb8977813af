"""Soft actor-critic, with twin critics and a temperature that holds the entropy at a target."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.off_policy import (
    Agent,
    OffPolicy,
    OffPolicySettings,
    OffPolicyState,
    ReplayBatch,
)
from mjxshift.learning.learner import Progress, max_plans_of, setting
from mjxshift.learning.networks.actions import Continuous, has_bounded_actions
from mjxshift.learning.networks.distributions import squashed_draw
from mjxshift.learning.networks.settings import apply_gradients
from mjxshift.learning.networks.soap import scale_by_one_sided_soap
from mjxshift.learning.online import Metrics
from mjxshift.policies.policy import Policy

_TEMPERATURE_RATE = 2e-3
_WIDEST_FOR_SOAP = 128
_EARLY_SHARE = 0.1


def temperature_step(entropy: jax.Array, target: float) -> jax.Array:
    """The change of the temperature's logarithm, for entropies in nats for each dimension."""
    return _TEMPERATURE_RATE * jnp.clip(target - entropy, -1, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SacSettings(OffPolicySettings):
    """SAC's hyperparameters.

    Attributes:
        target_entropy: in nats for each dimension of an action that runs from -1 to 1.
        critics: how many there are, of which the lowest value counts; None is 2.
        actor_batch_size: how many samples of a batch the actor learns from; None is all.
        early_episode_steps: in the first tenth of the training, an episode is cut short at the
            first update after so many steps.
    """

    gamma: float = setting(0.995, 0, 1)
    n_step: int = setting(5, 1, 64)
    target_entropy: float = setting(-0.5, -10, math.log(2))
    initial_temperature: float = setting(0.01, 1e-8)
    critics: int | None = setting(None, 1, 16)
    actor_batch_size: int | None = setting(None, 1, 2**20)
    early_episode_steps: int | None = setting(None, 1, 2**30)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.actor_batch_size or 0) > self.batch_size:
            raise UsageError(
                f"'actor_batch_size' ({self.actor_batch_size}) must be at most 'batch_size' "
                f"({self.batch_size}), since the actor learns from a part of the critics' batch."
            )

    def make_optimizer(self) -> optax.GradientTransformation:
        if self.optimizer == "soap" and self.network is None and self.width > _WIDEST_FOR_SOAP:
            return scale_by_one_sided_soap()
        return super().make_optimizer()


class Sac(OffPolicy):
    """`state.agent.params` holds the networks' parameters, and the logarithm of the temperature."""

    settings: SacSettings
    settings_type = SacSettings
    actions: Continuous

    def __init__(self, env: Any, steps: int, settings: SacSettings) -> None:
        super().__init__(env, steps, settings)
        if settings.early_episode_steps and not self.pure:
            raise UsageError(
                "A hosted task's episodes cannot be cut short; leave out 'early_episode_steps'."
            )
        self.actor = settings.memoryless_actor(self.inputs, 2 * self.actions.size, 0.01)
        self.critic = settings.critic(self.inputs, self.draws.size + self.actions.size, 1, 0.1)

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        return None if has_bounded_actions(env) else "needs continuous actions with bounds"

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        is_small = getattr(env, "engine", None) == "analytic" or max_plans_of(env)
        return super().defaults(env) | ({"steps": 100_000} if is_small else {})

    def update(self, state: OffPolicyState) -> tuple[OffPolicyState, Progress]:
        # Where a fall ends nothing, long episodes fill the first memory with the fallen robot, and
        # the policy learns to move like that.
        if limit := self.settings.early_episode_steps:
            lanes, is_early = state.lanes, state.updates < _EARLY_SHARE * self.num_updates
            ended = lanes.ended | (is_early & (lanes.length >= limit))
            state = state.replace(lanes=lanes.replace(ended=ended))
        return super().update(state)

    def new_agent(self, key: jax.Array) -> Agent:
        actor_key, *keys = jax.random.split(key, 1 + (self.settings.critics or 2))
        critics = [self.critic.init_params(key, self.seen + self.actions.size) for key in keys]
        learned = {"actor": self.actor.init_params(actor_key, self.inputs.size), "critics": critics}
        log_temperature = jnp.log(jnp.asarray(self.settings.initial_temperature, float))
        return Agent((learned, log_temperature), self.optimizer.init(learned), critics)

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(key, (*shape, self.actions.size))

    def explore(self, state: OffPolicyState, obs: jax.Array, noise: jax.Array) -> jax.Array:
        return self.draw(state.agent.params[0]["actor"], obs, noise)[0]

    def loss(
        self, state: OffPolicyState, params: Any, batch: ReplayBatch, noise: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        """Returns what a gradient step in `params`, the `actor` and the `critics`, lowers."""
        learned, log_temperature = state.agent.params

        def soft_value(actor: Any, critics: Any, obs: jax.Array, noise: Any) -> tuple[Any, Any]:
            action, log_prob = self.draw(actor, obs, noise)
            value = functools.reduce(jnp.minimum, self.values(critics, obs, action))
            return value - jnp.exp(log_temperature) * log_prob, -log_prob.mean()

        later, _ = soft_value(learned["actor"], state.agent.target, batch.next_obs, noise[::-1])
        target = batch.reward + batch.discount * later
        values = self.values(params["critics"], batch.obs, batch.action)
        value_loss = (batch.weight * jnp.square(jnp.stack(values) - target)).mean()
        rows = slice(self.settings.actor_batch_size)
        obs = batch.obs[rows]
        gain, entropy = soft_value(params["actor"], learned["critics"], obs, noise[rows])
        return value_loss - gain.mean(), {"value_loss": value_loss, "entropy": entropy}

    def improve(self, state: OffPolicyState, batch: ReplayBatch, noise: Any) -> tuple[Agent, Any]:
        agent = state.agent
        learned, log_temperature = agent.params
        temperature = jnp.exp(log_temperature)
        gradients, metrics = jax.grad(self.loss, 1, has_aux=True)(state, learned, batch, noise)
        learned, optimizer = apply_gradients(
            self.optimizer, learned, agent.optimizer, gradients, self.rate(state)
        )
        entropy = metrics["entropy"] / self.actions.size
        log_temperature += temperature_step(entropy, self.settings.target_entropy)
        updated_target = self.updated_target(agent.target, learned["critics"])
        agent = Agent((learned, log_temperature), optimizer, updated_target)
        return agent, metrics | {"temperature": temperature}

    def policy(self, state: OffPolicyState) -> Policy:
        params = state.agent.params[0]["actor"]
        return self.actor.as_policy(
            params, self.inputs, self.actor_moments(state), self.actions, squash=True
        )

    def values(self, critics: Any, obs: jax.Array, action: jax.Array) -> list[jax.Array]:
        """Returns each critic's, (batch,), for scaled observations."""
        inputs = jnp.concatenate([obs, action], -1)
        return [self.critic.run(params, inputs)[:, 0] for params in critics]

    def draw(self, params: Any, obs: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns actions from -1 to 1 and their log-densities."""
        return squashed_draw(self.actor.run(params, obs[:, : self.inputs.size]), noise)
