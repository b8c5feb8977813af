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
    """Soft actor-critic (SAC) learns from a replay memory, and rewards the policy for its entropy.

    It needs continuous actions with bounds. The weight of the entropy, called the temperature, is
    adapted to hold the entropy at a target. Unlike the usual SAC, it sums `n_step` rewards in each
    target, and takes far fewer gradient steps than steps of the task.

    Physics is cheap here and gradient steps are expensive, so SAC does best with many more steps
    than the usual million, and one gradient step for every 50 to 85 of them. `critics=1` and
    `actor_batch_size=128` together save more than half of a gradient step's matrix products. One
    critic also learnt HalfCheetah much faster than two, but on Walker2d its policy kept falling.
    `examples/robust_methods.yaml` has settings for three tasks.

    A fall does not end HalfCheetah's episode, so the early replay memory mostly shows a cheetah on
    its back. Some seeds learn to run like that, for a return of about 1,850.
    `early_episode_steps=96` with `initial_temperature=0.2` guards against this.

    With a `width` above 128, the optimiser `soap` rotates only the inputs of each layer, and renews
    its eigenbases a quarter as often, because the full method would cost more than the gradient.

    Attributes:
        target_entropy: The entropy to aim for, in nats for each dimension of an action that runs
            from -1 to 1.
        initial_temperature: The weight of the entropy at the start.
        critics: The number of critics, of which the lowest value counts. None means 2.
        actor_batch_size: The number of samples in a batch that the actor learns from. None means
            all of them.
        early_episode_steps: In the first tenth of the training, an episode is cut short at the
            first update after this many steps. The progress has no return for such an episode. This
            needs a native task.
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
    """SAC, as a base class whose hooks a method of your own can override.

    It has the same hooks `init_extra`, `reset`, `step`, `noise`, `act`, `learn` and `summary` as
    `Ppo`. Here `learn` calls `store`, `sample` and `fit`, and `fit` descends `loss`.
    `state.agent.params` is a pair of the networks' parameters and the logarithm of the temperature.
    """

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
        """By default it takes 1,000,000 `steps`.

        On a hosted task it takes 200,000, with `num_envs=8` and `unroll=32`. On a native task
        without MuJoCo, and on any movement-primitive task, it takes 100,000.
        """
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
        """Returns `loss, metrics` for a batch.

        The gradient is taken with respect to `params`, which has the entries `actor` and `critics`.
        `noise` holds draws from the hook of that name, with a row for each sample.
        """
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
        """Returns a list of each critic's values, given `params["critics"]` and scaled inputs."""
        inputs = jnp.concatenate([obs, action], -1)
        return [self.critic.run(params, inputs)[:, 0] for params in critics]

    def draw(self, params: Any, obs: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns actions from -1 to 1 and their log-densities, given the actor's parameters."""
        return squashed_draw(self.actor.run(params, obs[:, : self.inputs.size]), noise)
