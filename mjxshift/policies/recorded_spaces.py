"""Compares the spaces that a policy was trained in with those of a task."""

import warnings
from typing import Any

import gymnasium
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.actions import choice_counts

SAME_TASK = "Use a policy that was trained on this task, with the same arguments and transforms."


def check_actions(trained: gymnasium.Space, given: gymnasium.Space) -> None:
    """Refuses actions of another shape, kind or number, and warns of other bounds."""
    if trained.shape != given.shape or choice_counts(trained) != choice_counts(given):
        raise UsageError(
            f"The policy's actions are {trained}; this task takes {given}. {SAME_TASK}"
        )
    if isinstance(trained, gymnasium.spaces.Box):
        check_action_bounds(trained.low, trained.high, given)


def check_action_bounds(low: Any, high: Any, given: gymnasium.Space) -> None:
    """Warns if a policy with these bounds was trained on another scale than the task's."""
    if not (isinstance(given, gymnasium.spaces.Box) and given.is_bounded()):
        return
    own = np.array([low, high], float)
    if np.isfinite(own).all() and not np.allclose(own, [given.low, given.high]):
        warnings.warn(
            f"The policy was trained to act from {_short(low)} to {_short(high)}, but this task's "
            f"actions go from {_short(given.low)} to {_short(given.high)}. If its actions were "
            "rescaled in training, give the task "
            f"transforms=[mjxshift.RescaleAction({_short(low)}, {_short(high)})].",
            stacklevel=2,
        )


def check_observations(trained: Any, given: Any) -> None:
    """Takes two spaces of one shape. Refuses other discrete values, and warns of other bounds."""
    if isinstance(given, gymnasium.spaces.Dict):
        for name, part in given.items():
            check_observations(trained[name], part)
        return
    problem = f"The policy was trained on observations in {trained}, but this task's are {given}."
    counts = choice_counts(trained), choice_counts(given)
    if all(counts) and counts[0] != counts[1]:
        raise UsageError(f"{problem} {SAME_TASK}")
    if isinstance(trained, gymnasium.spaces.Box) and np.issubdtype(given.dtype, np.floating):
        own, bounds = np.array([trained.low, trained.high]), np.array([given.low, given.high])
        # A task without bounds may only have left them unsaid.
        stated = np.abs(bounds) < np.finfo(np.float32).max
        if not np.allclose(own[stated], bounds[stated]):
            warnings.warn(f"{problem} {SAME_TASK}", stacklevel=2)


def _short(bound: Any) -> str:
    values = [f"{value:.7g}" for value in np.ravel(bound).tolist()]
    return values[0] if len(set(values)) == 1 else f"[{', '.join(values)}]"
