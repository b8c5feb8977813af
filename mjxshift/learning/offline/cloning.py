"""Behaviour cloning from a data set: the baseline that ignores the rewards."""

from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.learning.offline.learner import Offline, OfflineState, Transitions
from mjxshift.learning.online import Metrics


class OfflineCloning(Offline):
    """Behaviour cloning imitates the data's actions, and is the baseline that ignores the rewards.

    The name `bc` selects it too, if a data set is given.
    """

    def improve(
        self, state: OfflineState, batch: Transitions, key: jax.Array
    ) -> tuple[OfflineState, Metrics]:
        def loss(actor: Any) -> tuple[jax.Array, Metrics]:
            error = jnp.square(self.act(actor, batch.obs) - batch.action).mean()
            return error, {"action_error": error}

        return self.descend(state, "actor", loss)
