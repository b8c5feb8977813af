"""A network that acts on the last few observations, which the policy itself remembers."""

from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.policy import Policy
from mjxshift.policies.recorded_spaces import SAME_TASK
from shifts.modes.attack import RecurrentActor
from shifts.pytree import static
from shifts.spaces import shapes_in


class FrameStackPolicy(Policy):
    """Joins `count` observations along `axis`, oldest first, as `VecFrameStack` does.

    Attributes:
        blank: the observation that stands for those before an episode's first.
    """

    network: MlpPolicy
    blank: Any
    count: int = static()
    axis: int = static(default=-1)

    def start(self, key: Any) -> Any:
        return jax.tree.map(lambda part: jnp.stack([jnp.asarray(part)] * self.count), self.blank)

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        frames = jax.tree.map(
            lambda old, new: jnp.concatenate([old[1:], jnp.asarray(new, old.dtype)[None]]),
            memory,
            self._read(obs),
        )
        stacked = jax.tree.map(lambda part: jnp.concatenate(list(part), self.axis), frames)
        return self.network(stacked), frames

    @property
    def actor(self) -> RecurrentActor:
        return RecurrentActor(self)

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> Policy:
        """On a task that stacks its observations itself, this is the network alone."""
        frame = jax.tree.map(np.shape, self.blank)
        stacked = jax.tree.map(self._stacked_space, self.blank)
        given = jax.tree.map(np.shape, self._read(shapes_in(observations)))
        if given == jax.tree.map(lambda space: space.shape, stacked):
            return self.network.fitted(observations, actions)
        if given != frame:
            raise UsageError(
                f"The policy stacks {self.count} observations of the shape {frame}; this task's "
                f"have the shape {given}. {SAME_TASK}"
            )
        space = gymnasium.spaces.Dict(stacked) if isinstance(stacked, dict) else stacked
        return self.replace(network=self.network.fitted(space, actions))

    def _read(self, obs: Any) -> Any:
        if isinstance(self.blank, dict) and isinstance(obs, dict):
            return {name: part for name, part in obs.items() if name in self.blank}
        return obs

    def _stacked_space(self, part: Any) -> gymnasium.Space:
        shape = list(np.shape(part))
        shape[self.axis] *= self.count
        return gymnasium.spaces.Box(-np.inf, np.inf, shape)
