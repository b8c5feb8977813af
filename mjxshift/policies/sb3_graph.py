"""The policy of an imported Stable-Baselines3 model that is more than an MLP."""

import gymnasium
import numpy as np

from mjxshift.policies.actions import discrete_range
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.recorded_spaces import check_actions
from shifts.pytree import static


class BoundedGraphPolicy(GraphPolicy):
    """Knows the actions that it was trained with, and compares them with a task's.

    Attributes:
        low, high: the bounds of continuous actions, flat.
        counts: for discrete ones instead, how many values each entry has.
    """

    low: tuple[float, ...] = static(default=())
    high: tuple[float, ...] = static(default=())
    counts: tuple[int, ...] = static(default=())

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> GraphPolicy:
        check_actions(self._actions(), actions)
        return super().fitted(observations, actions)

    def _actions(self) -> gymnasium.Space:
        if not self.counts:
            low, high = (
                np.array(b, np.float32).reshape(self.action_shape) for b in (self.low, self.high)
            )
            return gymnasium.spaces.Box(low, high)
        if not self.action_shape:
            return gymnasium.spaces.Discrete(self.counts[0])
        return gymnasium.spaces.MultiDiscrete(np.reshape(self.counts, self.action_shape))


def with_bounds(policy: GraphPolicy, actions: gymnasium.Space) -> BoundedGraphPolicy:
    bounded = BoundedGraphPolicy(**vars(policy))
    if isinstance(actions, gymnasium.spaces.Box):
        low, high = (tuple(bound.ravel().tolist()) for bound in (actions.low, actions.high))
        return bounded.replace(low=low, high=high)
    bounds = discrete_range(actions)
    assert bounds is not None
    return bounded.replace(counts=tuple(np.ravel(bounds[1] - bounds[0] + 1).tolist()))
