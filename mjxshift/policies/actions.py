"""These rules say what happens when a policy returns an action that the task cannot take.

- A discrete action out of range, or a one-hot action that is not one-hot, ends the run with a
  `UsageError`, unless `ClipAction` is the first transform to take the action.
- After NaN or infinity the episode counts as diverged, and that step earns 0. An episode of a
  hosted task has also diverged if its reward or observation is not finite.
- A fraction for a discrete action gives a warning, and acts as its whole part.
- A continuous action beyond its bounds is treated as the task's original treats it.

Under `jit` or `vmap`, `rollout` cannot raise an error, so there an action out of range makes the
episode diverge. `rollout` leaves a transform such as `ActionDiscretizer` to its own rule.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.wrappers.discretizer import OneHot
from mjxshift.wrappers.filter import Filter, filters_in
from mjxshift.wrappers.standard_filters import ClipAction

FRACTIONS = (
    "The policy returns fractions, and this task's actions are whole numbers: 0.9 acts as 0. "
    "Round them, or take an argmax."
)


def discrete_range(space: gymnasium.Space) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the first and the last value of each entry; None unless the space is discrete."""
    if isinstance(space, gymnasium.spaces.Discrete):
        start, counts = space.start, space.n
    elif isinstance(space, gymnasium.spaces.MultiDiscrete):
        start, counts = space.start, space.nvec
    elif isinstance(space, gymnasium.spaces.MultiBinary):
        start, counts = np.zeros(space.shape), 2
    else:
        return None
    return np.asarray(start, int), np.asarray(start, int) + np.asarray(counts, int) - 1


def choice_counts(space: gymnasium.Space) -> tuple[int, ...]:
    """Returns how many values each entry of a discrete space has; none for another space."""
    bounds = discrete_range(space)
    return () if bounds is None else tuple(np.ravel(bounds[1] - bounds[0] + 1).tolist())


def best_choices(scores: jax.Array, counts: Sequence[int]) -> jax.Array:
    """Returns the place of the best score in each run of `counts` scores."""
    return jnp.stack([jnp.argmax(part) for part in jnp.split(scores, np.cumsum(counts)[:-1])])


class LegalActions:
    """The members of a discrete action space."""

    def __init__(self, space: gymnasium.Space) -> None:
        bounds = discrete_range(space)
        assert bounds is not None
        self.space, (self.first, self.last) = space, bounds

    def excludes(self, action: Any, xp: Any = np) -> Any:
        """Whether one action is finite and yet no member. `xp` is `numpy` or `jax.numpy`.

        A fraction counts as its whole part, which is what the task would make of it.
        """
        action = xp.asarray(action)
        is_float = xp.issubdtype(action.dtype, xp.floating)
        # JAX would bring the bounds to a narrow type of the action's, in which they may not fit.
        whole = xp.trunc(action.astype(float)) if is_float else action.astype(int)
        outside = ((whole < self.first) | (whole > self.last)).any()
        if isinstance(self.space, OneHot):
            blocks = xp.split(whole, np.cumsum(self.space.blocks)[:-1], axis=-1)
            outside |= xp.stack([block.sum(-1) != 1 for block in blocks]).any()
        return outside & xp.isfinite(action).all() if is_float else outside

    def holds(self, action: np.ndarray) -> bool:
        """Whether a finite action is a member. A single number is spared NumPy's overhead."""
        if action.ndim:
            return not self.excludes(action)
        return int(self.first) <= int(action) <= int(self.last)

    def refusal(self, action: Any, step: int) -> UsageError:
        """`step` counts from 1."""
        action = np.asarray(action, float)
        shown = action.astype(int) if (action % 1 == 0).all() else action
        takes = f"whole numbers from {self.first.tolist()} to {self.last.tolist()}"
        if isinstance(self.space, OneHot):
            takes = "a single 1 in each block, and 0 elsewhere"
        return UsageError(
            f"At step {step} of an episode the policy returns the action {shown.tolist()}, which "
            f"is out of range: the action space {self.space} takes {takes}. Use a policy that was "
            "trained with these actions."
        )


def legal_actions(env: Any) -> LegalActions | None:
    """Returns what a policy must keep to; None if the actions are continuous, or get clipped."""
    if discrete_range(env.action_space) is None or isinstance(action_filter(env), ClipAction):
        return None
    return LegalActions(env.action_space)


def action_filter(env: Any) -> Filter | None:
    """Returns the filter that is first to take an action, in a pure or a hosted environment."""
    return next((hooks for hooks in filters_in(env) if hooks.filters_actions), None)
