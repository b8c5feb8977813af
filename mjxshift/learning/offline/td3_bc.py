"""TD3+BC (Fujimoto and Gu, 2021): TD3, whose policy is also pulled towards the data's actions."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.learning.learner import setting
from mjxshift.learning.offline.learner import Offline, OfflineSettings, OfflineState, Transitions
from mjxshift.learning.online import Metrics


@dataclasses.dataclass(frozen=True, kw_only=True)
class Td3BcSettings(OfflineSettings):
    """TD3+BC's hyperparameters.

    Attributes:
        alpha: the weight of the value, as a share of its mean size, beside the squared error.
        target_noise, noise_clip: the deviation and the limit of the noise on the next action.
        actor_every: the policy learns at one gradient step in so many.
    """

    alpha: float = setting(2.5)
    target_noise: float = setting(0.2)
    noise_clip: float = setting(0.5)
    actor_every: int = setting(2, 1, 2**16)


class Td3Bc(Offline):
    settings: Td3BcSettings
    settings_type = Td3BcSettings
    trailing = ("actor", "critics")

    def new_params(self, key: jax.Array) -> dict[str, Any]:
        key, critics_key = jax.random.split(key)
        return super().new_params(key) | {"critics": self.new_critics(critics_key)}

    def improve(
        self, state: OfflineState, batch: Transitions, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        settings = self.settings
        noise = settings.target_noise * jax.random.normal(key, batch.action.shape)
        noise = jnp.clip(noise, -settings.noise_clip, settings.noise_clip)
        action = jnp.clip(self.act(state.target["actor"], batch.next_obs) + noise, -1, 1)
        later = self.values(state.target["critics"], batch.next_obs, action).min(0)
        state, metrics = self.fit_critics(state, batch, later)

        def loss(actor: Any) -> tuple[jax.Array, None]:
            action = self.act(actor, batch.obs)
            value = self.values(state.params["critics"][:1], batch.obs, action)
            weight = settings.alpha / jax.lax.stop_gradient(jnp.abs(value).mean() + 1e-6)
            return jnp.square(action - batch.action).mean() - weight * value.mean(), None

        is_due = state.steps % settings.actor_every == 0
        return jax.lax.cond(
            is_due, lambda: self.descend(state, "actor", loss)[0], lambda: state
        ), metrics
