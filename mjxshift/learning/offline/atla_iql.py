"""IQL against a learnt adversary that falsifies the observation, after ATLA (Zhang et al., 2021).

Without a simulator the adversary cannot learn from returns, so it descends the critics' value.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.learning.learner import setting
from mjxshift.learning.offline.iql import Iql, IqlSettings
from mjxshift.learning.offline.learner import OfflineState, Transitions
from mjxshift.learning.online import Metrics


@dataclasses.dataclass(frozen=True, kw_only=True)
class AtlaIqlSettings(IqlSettings):
    """ATLA-IQL is RobustRLlib's offline form of ATLA (Zhang et al., 2021).

    An adversary network changes the observation so that the policy's action has the lowest value,
    and the policy learns to imitate the data in spite of it. The critics always get the true
    observation, whereas RobustRLlib's adversary asks them about the changed one.

    Attributes:
        eps: The largest change of each number, in standard deviations of that number.
        attacked: The share of each batch that the policy sees through the adversary.
        adversary_ramp: The share of the training over which `eps` grows from nothing.
    """

    eps: float = setting(0.1)
    attacked: float = setting(0.2, 0, 1)
    adversary_ramp: float = setting(0.2, 0, 1)


class AtlaIql(Iql):
    """The critics get the true observation."""

    settings: AtlaIqlSettings
    settings_type = AtlaIqlSettings

    def __init__(self, env: Any, steps: int, settings: AtlaIqlSettings) -> None:
        super().__init__(env, steps, settings)
        self.adversary = settings.mlp(self.inputs.size, 0.1)

    def new_params(self, key: jax.Array) -> dict[str, Any]:
        key, adversary_key = jax.random.split(key)
        adversary = self.adversary.init_params(adversary_key, self.inputs.size)
        return super().new_params(key) | {"adversary": adversary}

    def imitate(
        self, state: OfflineState, batch: Transitions, weight: jax.Array, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        settings = self.settings
        count = max(round(settings.attacked * settings.batch_size), 1)
        obs, ramp = batch.obs[:count], max(settings.adversary_ramp * self.steps, 1)
        radius = settings.eps * jnp.minimum((state.steps + 1) / ramp, 1)

        def value_under_attack(adversary: Any) -> tuple[jax.Array, jax.Array]:
            # Unlike tanh, this bound keeps a gradient, so that a saturated move can still turn.
            seen = obs + radius * jax.nn.soft_sign(self.adversary.run(adversary, obs))
            action = self.act(state.params["actor"], seen)
            return self.values(state.params["critics"], obs, action).min(0).mean(), seen

        state, seen = self.descend(state, "adversary", value_under_attack)
        batch = batch._replace(obs=batch.obs.at[:count].set(seen))
        return super().imitate(state, batch, weight, key)
