"""Meta-World's own scripted policies, as policies that `evaluate` and `rollout` take."""

import dataclasses
import functools
import warnings
from typing import Any

import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.policies.host import host_policy
from mjxshift.policies.policy import Policy
from mjxshift.tasks.metaworld.ids import NAMES
from mjxshift.tasks.originals.ids import PREFIX
from mjxshift.tasks.registry import require_extra


def has_script(task_id: str) -> bool:
    return task_id.removeprefix(PREFIX) in NAMES


def scripted_policy(task_id: str) -> Policy:
    """Returns the hand-written policy that Meta-World ships for one of its tasks.

    It needs the extra `metaworld` and runs as a `host_policy`. Its actions are clipped to the range
    from -1 to 1.

    Args:
        task_id: the id of a Meta-World task, as `mjxshift list` shows it.
    """
    if not has_script(task_id):
        remedy = "Only Meta-World's tasks have scripted policies."
        raise UsageError(unknown_name("Meta-World task", task_id, NAMES, remedy))
    require_extra("metaworld", "A scripted policy")
    return host_policy(_Script(NAMES[task_id.removeprefix(PREFIX)]))


@dataclasses.dataclass(frozen=True)
class _Script:
    name: str

    @functools.cached_property
    def _policy(self) -> Any:
        from metaworld.policies import ENV_POLICY_MAP

        return ENV_POLICY_MAP[f"{self.name}-v3"]()

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        # Some scripts write into the observation, and all warn that the task will clip them.
        rows = np.array(observations, float)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Constant\(s\) may be too high")
            return np.clip([self._policy.get_action(obs) for obs in rows], -1.0, 1.0)
