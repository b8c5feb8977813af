"""Implicit Q-learning (Kostrikov et al., 2022), which values only the actions in the data."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.learning.learner import setting
from mjxshift.learning.offline.learner import Offline, OfflineSettings, OfflineState, Transitions
from mjxshift.learning.online import Metrics


@dataclasses.dataclass(frozen=True, kw_only=True)
class IqlSettings(OfflineSettings):
    """Implicit Q-learning (Kostrikov et al., 2022) imitates the data's better actions more.

    It values only actions that are in the data. The policy is fitted by squared error, which is the
    paper's Gaussian with a fixed deviation. Unlike in the paper, a value that is looked up is
    capped at that of earning the data's best reward for ever.

    Attributes:
        expectile: The expectile of a state's action values that counts as the state's value. With
            0.5 it is their mean, and towards 1 it nears the highest.
        beta: An action is imitated with the weight `exp(beta * advantage)`.
        max_weight: The limit of that weight.
    """

    expectile: float = setting(0.7, 0.5, 1)
    beta: float = setting(3.0)
    max_weight: float = setting(100.0, 1)


class Iql(Offline):
    """IQL, as a base class. `mjxshift/learning/offline/atla_iql.py` is an example of a variant."""

    settings: IqlSettings
    settings_type = IqlSettings
    trailing = ("critics",)

    def __init__(self, env: Any, steps: int, settings: IqlSettings) -> None:
        super().__init__(env, steps, settings)
        self.value = settings.critic(self.inputs, 0, 1, 0.1)

    def new_params(self, key: jax.Array) -> dict[str, Any]:
        key, critics_key, value_key = jax.random.split(key, 3)
        value = self.value.init_params(value_key, self.inputs.size)
        return super().new_params(key) | {"critics": self.new_critics(critics_key), "value": value}

    def improve(
        self, state: OfflineState, batch: Transitions, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        settings = self.settings
        taken = self.values(state.target["critics"], batch.obs, batch.action).min(0)

        def expectile_loss(value: Any) -> tuple[jax.Array, jax.Array]:
            advantage = taken - self.state_value(value, batch.obs)
            side = jnp.where(advantage > 0, settings.expectile, 1 - settings.expectile)
            return (side * jnp.square(advantage)).mean(), advantage

        state, advantage = self.descend(state, "value", expectile_loss)
        later = self.state_value(state.params["value"], batch.next_obs)
        state, metrics = self.fit_critics(state, batch, later)
        weight = jnp.exp(jnp.minimum(settings.beta * advantage, math.log(settings.max_weight)))
        state, more = self.imitate(state, batch, weight, key)
        return state, metrics | more

    def imitate(
        self, state: OfflineState, batch: Transitions, weight: jax.Array, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        """Takes a gradient step of the policy, and returns `state, metrics`.

        `weight` says how much each of the batch's actions is to be imitated.
        """

        def loss(actor: Any) -> tuple[jax.Array, Metrics]:
            error = jnp.square(self.act(actor, batch.obs) - batch.action).mean(-1)
            return (weight * error).mean(), {"action_error": error.mean()}

        return self.descend(state, "actor", loss)

    def state_value(self, value: Any, obs: jax.Array) -> jax.Array:
        return self.value_scale * self.value.run(value, obs)[:, 0]
