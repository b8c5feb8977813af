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
    """TD3+BC (Fujimoto and Gu, 2021) climbs the critic's value, but stays near the data's actions.

    Data without action noise cannot show a critic what another action would have done, and on such
    data the paper's method diverged. So this one measures the `spread` of the data's actions around
    their best fit, for actions from -1 to 1, and comes close to cloning where that is small. As in
    `iql`, a value that is looked up is also capped.

    Attributes:
        alpha: The weight of the value, as a share of its mean size, beside the squared distance
            from the data's action.
        target_noise: The standard deviation of the noise on the next action. The paper has twice as
            much.
        noise_clip: The limit of that noise. The paper has twice as much.
        actor_every: The policy learns at one gradient step in this many.
        least_spread: Below this spread, the noise shrinks in proportion, and `alpha` by the square.
            With 0 they never shrink, as in the paper.
    """

    alpha: float = setting(2.5)
    target_noise: float = setting(0.1)
    noise_clip: float = setting(0.25)
    actor_every: int = setting(2, 1, 2**16)
    least_spread: float = setting(0.1)


class Td3Bc(Offline):
    """The actor's later outputs only clone. Their error, `state.extra`, is the actions' spread."""

    settings: Td3BcSettings
    settings_type = Td3BcSettings
    trailing = ("actor", "critics")
    outputs_per_action = 2

    def new_params(self, key: jax.Array) -> dict[str, Any]:
        key, critics_key = jax.random.split(key)
        return super().new_params(key) | {"critics": self.new_critics(critics_key)}

    def init(self, key: jax.Array) -> OfflineState:
        return super().init(key).replace(extra=jnp.ones(()))

    def improve(
        self, state: OfflineState, batch: Transitions, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        settings = self.settings
        # Where the data has tried no other action, the critics' opinion of one is arbitrary.
        trust = jnp.minimum(state.extra / settings.least_spread, 1) if settings.least_spread else 1
        noise = settings.target_noise * jax.random.normal(key, batch.action.shape)
        noise = trust * jnp.clip(noise, -settings.noise_clip, settings.noise_clip)
        action = jnp.clip(self.act(state.target["actor"], batch.next_obs) + noise, -1, 1)
        later = self.values(state.target["critics"], batch.next_obs, action).min(0)
        state, metrics = self.fit_critics(state, batch, later)

        def loss(actor: Any) -> tuple[jax.Array, jax.Array]:
            action, cloned = jnp.split(jnp.tanh(self.actor.run(actor, batch.obs)), 2, -1)
            error, variance = (jnp.square(one - batch.action).mean() for one in (action, cloned))
            value = self.values(state.params["critics"][:1], batch.obs, action)
            weight = settings.alpha * trust**2 / jax.lax.stop_gradient(jnp.abs(value).mean() + 1e-6)
            return error - weight * value.mean() + variance, jnp.sqrt(variance)

        state, spread = jax.lax.cond(
            state.steps % settings.actor_every == 0,
            lambda: self.descend(state, "actor", loss),
            lambda: (state, state.extra),
        )
        return state.replace(extra=spread), metrics | {"spread": spread}
