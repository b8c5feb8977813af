"""Double deep Q-learning, with a head for each dimension of the action.

An action's value is the mean of its heads' values (Seyde et al., 2023), so each picks its own best.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mjxshift.errors import UsageError
from mjxshift.learning.algorithms.off_policy import (
    Agent,
    OffPolicy,
    OffPolicySettings,
    OffPolicyState,
    ReplayBatch,
)
from mjxshift.learning.learner import setting
from mjxshift.learning.networks.actions import Choices, actions_of
from mjxshift.learning.networks.settings import apply_gradients
from mjxshift.policies.policy import Policy


@dataclasses.dataclass(frozen=True, kw_only=True)
class DqnSettings(OffPolicySettings):
    """Deep Q-learning (DQN) learns the value of each discrete action, and takes the best one.

    This is double DQN with a dueling network. It has a head for each dimension of the action, and
    an action's value is the mean of its heads' values (Seyde et al., 2023), so each head can pick
    its own best choice.

    Attributes:
        epsilon: The chance of a random choice, once it has fallen from 1.
        exploration: The share of the training over which that chance falls.
    """

    epsilon: float = setting(0.03, 0, 1)
    exploration: float = setting(0.3, 1e-6, 1)
    batch_size: int = setting(128, 1, 2**20)


class Dqn(OffPolicy):
    settings: DqnSettings
    settings_type = DqnSettings
    actions: Choices

    def __init__(self, env: Any, steps: int, settings: DqnSettings) -> None:
        if settings.critic_draws:
            raise UsageError("DQN's policy is its critic, so it cannot take 'critic_draws'.")
        super().__init__(env, steps, settings)
        # The last output is the state's value, to which each head adds its advantages.
        self.network = settings.memoryless_actor(self.inputs, self.actions.outputs + 1, 0.1)

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        return None if isinstance(actions_of(env), Choices) else "needs discrete actions"

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """By default it takes 1,000,000 `steps`, or 200,000 on a native task without MuJoCo.

        On a hosted task it takes 200,000, with `num_envs=8` and `unroll=32`.
        """
        is_small = getattr(env, "engine", None) == "analytic"
        return super().defaults(env) | ({"steps": 200_000} if is_small else {})

    def new_agent(self, key: jax.Array) -> Agent:
        params = self.network.init_params(key, self.inputs.size)
        return Agent(params, self.optimizer.init(params), params)

    def noise(self, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.uniform(key, (*shape, self.actions.size))

    def explore(self, state: OffPolicyState, obs: jax.Array, noise: jax.Array) -> jax.Array:
        left = 1 - (1 - self.remaining(state.updates)) / self.settings.exploration
        chance, counts = jnp.maximum(left, self.settings.epsilon), np.array(self.actions.counts)
        # A uniform number that fell below `chance` is uniform up to it, so it can choose too.
        random = jnp.minimum((noise / chance * counts).astype(int), counts - 1)
        return jnp.where(noise < chance, random, self._values(state.agent.params, obs).argmax(-1))

    def improve(self, state: OffPolicyState, batch: ReplayBatch, noise: Any) -> tuple[Agent, Any]:
        agent = state.agent
        best = self._values(agent.params, batch.next_obs).argmax(-1)
        later = self.actions.pick(self._values(agent.target, batch.next_obs), best).mean(-1)
        target = batch.reward + batch.discount * later

        def loss(params: Any) -> jax.Array:
            values = self.actions.pick(self._values(params, batch.obs), batch.action)
            # Fitted one by one, a head would take the credit for what the others chose with it.
            return (batch.weight * optax.huber_loss(values.mean(-1) - target)).mean()

        value_loss, gradients = jax.value_and_grad(loss)(agent.params)
        params, optimizer = apply_gradients(
            self.optimizer, agent.params, agent.optimizer, gradients, self.rate(state)
        )
        agent = Agent(params, optimizer, self.updated_target(agent.target, params))
        return agent, {"value_loss": value_loss}

    def policy(self, state: OffPolicyState) -> Policy:
        params = state.agent.params
        return self.network.as_policy(params, self.inputs, state.obs_moments, self.actions)

    def _values(self, params: Any, obs: jax.Array) -> jax.Array:
        """Returns (batch, heads, the most choices of a head)."""
        outputs = self.network.run(params, obs)
        advantages, counts = outputs[:, :-1], np.array(self.actions.counts)
        means = self.actions.table(advantages, 0.0).sum(-1) / counts
        return self.actions.table(advantages) + (outputs[:, -1:] - means)[..., None]
