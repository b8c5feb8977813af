"""Checks that stored results are still current, and that results of one name are of one task."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from mjxshift.envs.identity import WORDS, differing_parts
from mjxshift.errors import UsageError
from mjxshift.evaluation.results.result import Result, RunInfo
from mjxshift.json_values import meaning
from mjxshift.policies.entries import entries_of, with_entry
from mjxshift.policies.files import load_policy
from mjxshift.policies.identity import has_digest


def is_of_policy(result: Result, path: Path) -> bool:
    """Whether the policy that is now in the file earned the result."""
    policy, entry = load_policy(path), result.run.observation
    if entry and len(entries_of(policy)) < 2:
        policy = with_entry(policy, entry)
    return has_digest(policy, result.run.policy_digest)


def check_same_tasks(methods: Mapping[str, Sequence[RunInfo]]) -> None:
    """Refuses runs whose tasks differ, and warns where they may."""
    seen: dict[str, tuple[str, RunInfo]] = {}
    for method, runs in methods.items():
        for run in (run for run in runs if run.task_digests):
            label = f"{method} ({run.policy})"
            first_label, first = seen.setdefault(run.task, (label, run))
            if not first.has_arguments_of(run):
                continue  # `Comparison` refuses them, and shows the arguments.
            parts = differing_parts(first.task_digests, run.task_digests)
            if meaning(first.task_args) != meaning(run.task_args):
                parts = [part for part in parts if part != "additions"]
            certain = [part for part in parts if not _may_be_harmless(part, first, run)]
            found = ", ".join(WORDS[part] for part in certain or parts)
            remedy = "Evaluate them alike, or give `compare` the policies."
            if certain:
                raise UsageError(
                    f"{first_label} and {label} cannot be compared on {run.task}: they differ in "
                    f"the {found}. {remedy}"
                )
            if parts:
                warnings.warn(
                    f"{first_label} and {label} may not have met the same {run.task}: they differ "
                    f"in the {found}, which need not change a number. {remedy}",
                    stacklevel=3,
                )


def _may_be_harmless(part: str, one: RunInfo, other: RunInfo) -> bool:
    """Another MuJoCo compiles a model differently, and another Python the code. Code that traces
    to the same program may differ in no more than a path."""
    if part == "model":
        return one.versions.get("mujoco") != other.versions.get("mujoco")
    traced = [run.task_digests.get("program") for run in (one, other)]
    if part == "code" and traced[0] is not None and traced[0] == traced[1]:
        return True
    if part in ("code", "additions"):
        first, second = (run.versions.get("python", "").split(".")[:2] for run in (one, other))
        return first != second
    return part == "attributes"
