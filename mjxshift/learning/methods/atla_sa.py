"""ATLA with an LSTM, and the state-adversarial regulariser of Zhang et al., 2020."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp

from mjxshift.learning.algorithms.ppo import PpoState
from mjxshift.learning.learner import setting
from mjxshift.learning.methods.atla import Atla, AtlaSettings
from mjxshift.learning.networks.moments import CLIP
from mjxshift.learning.on_policy import Samples
from mjxshift.learning.online import Metrics


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtlaSaSettings(AtlaSettings):
    """ATLA-SA is ATLA with an LSTM, and with a penalty that steadies the policy's action.

    The penalty (Zhang et al., 2020) is the largest Kullback-Leibler divergence of the action that a
    change of the observation within `eps` can cause. The progress shows it as `sa_kl`. A run takes
    about twice as long as one of `atla`.

    The paper searches for that change by Langevin dynamics, or bounds the divergence by a convex
    relaxation. Here signed gradient steps search for a change to one observation, given the memory
    that the policy had then. The penalty does not act on the deviation of the exploration.

    Attributes:
        sa_weight: The weight of the penalty in the loss.
        sa_steps: The number of signed gradient steps in the search, which has a random start.
        sa_samples: The number of samples in each minibatch that the penalty is averaged over.
    """

    recurrent: Literal["gru", "lstm"] | None = "lstm"
    entropy: float = setting(0.015)
    sa_weight: float = setting(0.05)
    sa_steps: int = setting(2, 1, 1000)
    sa_samples: int = setting(128, 1, 2**20)


class AtlaSa(Atla):
    settings: AtlaSaSettings
    settings_type = AtlaSaSettings

    def loss(
        self, state: PpoState, params: Any, batch: Samples, key: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        loss, metrics = super().loss(state, params, batch, key)
        settings, (rows_key, start_key) = self.settings, jax.random.split(key)
        rows = jax.random.randint(rows_key, (settings.sa_samples,), 0, len(batch.obs))
        obs, memory = jax.tree.map(lambda x: x[rows], (batch.obs, batch.memory))
        radius = self.strength(state).max() * self.radius(state) / state.obs_moments.std
        # The regulariser is to steady the mean, not to hide its changes under more noise.
        fixed = jax.lax.stop_gradient(params)
        clean = self.actor.step(params["actor"], obs, memory)[0]

        def divergence(change: jax.Array, actor: Any) -> jax.Array:
            attacked = self.actor.step(actor, jnp.clip(obs + change, -CLIP, CLIP), memory)[0]
            return self.distribution.divergence(fixed, clean, attacked).mean()

        def climb(_: Any, change: jax.Array) -> jax.Array:
            direction = jnp.sign(jax.grad(divergence)(change, fixed["actor"]))
            # Together the steps can cross the box.
            return jnp.clip(change + 2 * radius / settings.sa_steps * direction, -radius, radius)

        start = radius * jax.random.uniform(start_key, obs.shape, minval=-1)
        worst = jax.lax.stop_gradient(jax.lax.fori_loop(0, settings.sa_steps, climb, start))
        sa_kl = divergence(worst, params["actor"])
        return loss + settings.sa_weight * sa_kl, metrics | {"sa_kl": sa_kl}
