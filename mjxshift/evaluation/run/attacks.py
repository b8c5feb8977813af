"""Aims a grid's attacks at the entry of a dict observation that the policy reads."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium

from mjxshift.envs.spec import TaskSpec
from mjxshift.grids.conditions import Condition
from mjxshift.policies.entries import entry_of, with_entry
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.policy import Policy
from mjxshift.policies.task_spaces import spaces_of
from shifts.spec import is_attack


def aimed_attacks(
    spec: TaskSpec, policy: Policy, conditions: Sequence[Condition]
) -> tuple[Policy, Sequence[Condition]]:
    """An attack is built before the policy is fitted, so the entry is settled here already."""
    if not any(is_attack(shift) for condition in conditions for shift in condition.shifts):
        return policy, conditions
    inner = spec.context().observation_space
    if not isinstance(inner, gymnasium.spaces.Dict):
        return policy, conditions
    # The fitting proper repeats the warnings.
    with warnings.catch_warnings(action="ignore"):
        entry = entry_of(fitted_policy(policy, *spaces_of(spec)))
    if not entry:
        return policy, conditions

    def aimed(shift: Mapping[str, Any]) -> Mapping[str, Any]:
        params = shift.get("params") or {}
        if is_attack(shift) and entry in inner.spaces and not params.keys() & {"keys", "actor"}:
            return {**shift, "params": {**params, "keys": [entry]}}
        return shift

    return with_entry(policy, entry), [
        dataclasses.replace(condition, shifts=tuple(map(aimed, condition.shifts)))
        for condition in conditions
    ]
