"""The policies of a data set, each checked against the one environment that all of them play in."""

import dataclasses
import numbers
import os
import warnings
from pathlib import Path
from typing import Any

from mjxshift.adapters.conversions import check_adaptable, observation_space_of
from mjxshift.collecting.actions import ActionNoise, UniformPolicy
from mjxshift.collecting.environment import stored_shifts
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.transform_texts import text_of
from mjxshift.errors import UsageError, located
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.grids.conditions import Condition, Grid
from mjxshift.learning.run_folder import KEPT, kept_folders
from mjxshift.policies.files import RUN_POLICY
from mjxshift.policies.find import find_policy, is_one_policy
from mjxshift.policies.policy import Policy
from mjxshift.policies.provenance import Provenance, provenance_of, with_provenance
from mjxshift.terminal import printable
from shifts import ShiftWarning, is_attack
from shifts.arguments import convert

RANDOM = "random"
# `auto` chooses the engine for so many episodes, and thus the same for any number of steps.
_MANY = 1024


class Mix:
    """Making one checks everything, and simulates nothing.

    Attributes:
        names, runs: for each policy, where it is from and its plan.
        groups: for each policy, what runs a native task.
        spec: the recorded environment, with the shifts and the policies' transforms.
        blank_result: a result of that environment without episodes.
    """

    def __init__(self, variants: TaskVariants, given: Any, noise: Any) -> None:
        level = convert("noise", noise, float)
        variants.spec.warn_of_unused_shifts()
        found = [_found(source, variants.spec.recipe.name) for source in _sources(given)]
        self.names = [name for _, name in found]
        grid = Grid((Condition("", stored_shifts(variants.shifts)),), _MANY)
        self.runs = _planned(variants, grid, found)
        self._check_alike()
        first = self.runs[0]
        condition = (first.hosted or first.groups)[0].conditions[0]
        self.spec: TaskSpec = first.specs[0].replace(shifts=list(condition.shifts))
        self.blank_result = ConditionResult(condition, {}, self.spec.recipe.score_anchors)
        # An attack has its policy compiled into it. Without one, only the weights differ.
        key = None if any(map(is_attack, condition.shifts)) else object()
        groups = (group for run in self.runs for group in run.groups)
        self.groups = [dataclasses.replace(group, key=group.key or key) for group in groups]
        if self.groups:
            check_adaptable(env := self.groups[0].env)
            self.observation_space, self.action_space = observation_space_of(env), env.action_space
        else:
            runner = first.hosted[0]
            self.observation_space, self.action_space = (
                runner.observation_space,
                runner.action_space,
            )
        self.noise = ActionNoise(self.action_space, level)
        for text in dict.fromkeys(text for run in self.runs for text in run.notes.doubts):
            warnings.warn(printable(text), stacklevel=3)
        for text in dict.fromkeys(first.notes.warnings.get("", ())):
            warnings.warn(printable(text), ShiftWarning, stacklevel=3)

    def _check_alike(self) -> None:
        texts = [", ".join(map(text_of, run.specs[0].transforms)) for run in self.runs]
        for name, own in zip(self.names, texts, strict=True):
            if own != texts[0]:
                raise UsageError(
                    f"A data set has one environment, but {self.names[0]} needs the transforms "
                    f"[{texts[0]}] and {name} needs [{own}]. Collect them apart, or give all of "
                    "them the same as `transforms` (--transform)."
                )


def _planned(variants: TaskVariants, grid: Grid, found: list[tuple[Policy, str]]) -> list[Run]:
    """A random policy is planned last, since it plays behind the transforms of the others."""
    runs: dict[int, Run] = {}
    transforms: tuple[Any, ...] = ()
    for place in sorted(range(len(found)), key=lambda n: isinstance(found[n][0], UniformPolicy)):
        policy, name = found[place]
        if isinstance(policy, UniformPolicy):
            policy = with_provenance(policy, Provenance(transforms=transforms))
        with located(name if len(found) > 1 else ""):
            runs[place] = run = Run(variants, grid, policy)
            for reason in run.notes.skipped.values():
                raise UsageError(f"The shifts cannot run: {reason}.")
        if run.policy_transforms:
            transforms = provenance_of(policy).transforms
    return [runs[place] for place in range(len(found))]


def _sources(given: Any) -> list[Any]:
    """Returns one entry for each policy. A list of numbers is one constant action."""
    if isinstance(given, list | tuple) and not given:
        raise UsageError("The list of policies is empty.")
    if isinstance(given, list | tuple) and not (is_one_policy(given) or _is_action(given)):
        return [source for part in given for source in _sources(part)]
    if not isinstance(given, str | os.PathLike):
        return [given]
    path = Path(os.path.abspath(given))
    if path.name != KEPT or not path.is_dir() or (path / RUN_POLICY).exists():
        return [given]
    if not (kept := kept_folders(path.parent)):
        raise UsageError(f"{given} holds no kept checkpoints; `train --keep-every` writes them.")
    return [Path(given, folder.name) for folder in kept]


def _is_action(parts: Any) -> bool:
    return all(isinstance(part, numbers.Number) for part in parts)


def _found(source: Any, task: str) -> tuple[Policy, str]:
    if isinstance(source, str) and source == RANDOM and not _holds_policy(Path(source)):
        return UniformPolicy(), RANDOM
    return find_policy(source, task)


def _holds_policy(path: Path) -> bool:
    """A folder of that name is more likely an earlier data set than a run."""
    return path.is_file() or (path / RUN_POLICY).is_file()
