"""Checks every condition against its task, and groups those that can share a program."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.task import Recipe
from mjxshift.envs.load import native_task, transformed
from mjxshift.envs.shifted import ShiftedEnv
from mjxshift.envs.task_info import Survey
from mjxshift.errors import UsageError
from mjxshift.grids.conditions import Condition
from mjxshift.policies.policy import Policy, fitted_policy
from mjxshift.wrappers.filter import actor_inside
from mjxshift.wrappers.observe_draws import ObserveDraws
from shifts import NeedsActor, ShiftError, Stack, Writes, build_stack
from shifts.stack import Layer

# Past this, running every condition's edits for each of them costs more than a compilation.
_MAX_MERGED_LAYERS = 32
# On a CPU, so does running the others' shifts at every step of more episodes than this.
_MAX_EPISODES_TO_MERGE_STEPS = 1024


@dataclasses.dataclass
class Notes:
    """What planning found, by condition name: why it cannot run, and what to warn of."""

    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    warnings: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def build(self, condition: Condition, build: Callable[[Callable[[str], None]], Any]) -> Any:
        """Returns `build(warn)`, or None for a condition that has to be skipped."""
        try:
            return build(lambda text: self.warnings.setdefault(condition.name, []).append(text))
        except NeedsActor:
            self.skipped[condition.name] = "the policy has no gradients for the attack to follow"
            return None
        except ShiftError as error:
            raise UsageError(f"{condition.place or condition.name}: {error}") from None


def fitted_to(policy: Policy, env: Any, condition: Condition) -> Policy:
    """A condition that brings a task of its own is named if the policy does not fit that."""
    try:
        return fitted_policy(policy, env.observation_space, env.action_space)
    except UsageError as error:
        if condition.env_id or condition.env_kwargs:
            raise UsageError(f"{condition.place or condition.name}: {error}") from error
        raise


@dataclasses.dataclass(frozen=True)
class Group:
    """Conditions that differ only in numbers.

    Attributes:
        numbers: `env.shifts`, with one row in each leaf for each of `conditions`.
        labels: for each condition, the labels of its own shifts, by their labels in `env.shifts`.
    """

    env: Env
    policy: Policy
    conditions: tuple[Condition, ...]
    numbers: Stack
    labels: tuple[Mapping[str, str], ...]


class Planner:
    """Plans for one native task."""

    def __init__(self, recipe: Recipe, engine: str) -> None:
        self.recipe, self.engine = recipe, engine
        self.survey = Survey(native_task(recipe))

    def plan(
        self, conditions: Sequence[Condition], policy: Policy, notes: Notes, episodes: int
    ) -> list[Group]:
        context = self.survey.context(actor_inside(policy.actor, self.recipe.transforms))
        stacks = {}
        for condition in conditions:
            build = functools.partial(build_stack, condition.shifts, context)
            stack = notes.build(condition, build)
            if stack is not None:
                stacks[condition.name] = stack
        by_name = {condition.name: condition for condition in conditions}
        compiles_slowly = self.engine.startswith("mjx") or jax.default_backend() != "cpu"
        few = compiles_slowly or episodes <= _MAX_EPISODES_TO_MERGE_STEPS
        families = _families(stacks, functools.partial(self._merges, few))
        # One kernel then serves the whole grid.
        varying = Writes()
        for family in families:
            varying |= self.survey.writes_of(family.template)
        groups, fitted, spaces = [], policy, None
        for family in families:
            shifted = ShiftedEnv(self.survey, family.template, self.engine, varying)
            env = transformed(shifted, self.recipe.transforms)
            members = tuple(by_name[name] for name in family.names)
            if spaces != (env.observation_space, env.action_space):
                spaces = env.observation_space, env.action_space
                fitted = fitted_to(policy, env, members[0])
            labels = tuple(
                {family.layers[place].label: family.own_labels[place] for place in places}
                for places in family.places.values()
            )
            groups.append(Group(env, fitted, members, family.numbers(stacks), labels))
        return groups

    def _merges(self, at_steps: bool, layer: Layer) -> bool:
        """Whether the layer may also run, switched off, in the conditions that lack it."""
        if any(isinstance(transform, ObserveDraws) for transform in self.recipe.transforms):
            return False
        if layer.acts_at_reset_only:
            return True
        # A change of the state brings a forward pass, which would freshen what the task reads.
        moves = {"qpos", "qvel"}.intersection((layer.shift.writes() or Writes()).data)
        return at_steps and layer.shift.switchable and not (moves and self.survey.reads)


@dataclasses.dataclass
class _Family:
    """Stacks that fit one row of layers. With `gated`, each enables only its own among them.

    `places` gives, for each stack by name, where in the row each of its layers goes. Two layers of
    a row may come with one label, so `layers` has unique ones, and `own_labels` what they replace.
    """

    gated: bool
    layers: list[Layer] = dataclasses.field(default_factory=list)
    own_labels: list[str] = dataclasses.field(default_factory=list)
    places: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.places)

    @property
    def template(self) -> Stack:
        return Stack(
            tuple(
                layer.replace(enabled=np.True_) if self._is_optional(place) else layer
                for place, layer in enumerate(self.layers)
            )
        )

    def embed(self, stack: Stack) -> list[int] | None:
        """Finds the stack's layers in the row, in order, and appends those that are missing."""
        row = [
            _structure(layer.replace(label=label))
            for layer, label in zip(self.layers, self.own_labels, strict=True)
        ]
        places, added = list[int](), []
        for layer in stack.layers:
            start, structure = places[-1] + 1 if places else 0, _structure(layer)
            if structure not in row[start:]:
                row.append(structure)
                added.append(layer)
            places.append(row.index(structure, start))
        if self.places and len(row) > _MAX_MERGED_LAYERS:
            return None
        for layer in added:
            suffix = f"@{len(self.layers)}" * (layer.label in self.own_labels)
            self.layers.append(layer.replace(label=layer.label + suffix))
            self.own_labels.append(layer.label)
        return places

    def numbers(self, stacks: Mapping[str, Stack]) -> Stack:
        columns = []
        for place, filler in enumerate(self.layers):
            enabled = np.array([place in places for places in self.places.values()])
            rows = [
                jax.tree.leaves(stacks[name].layers[places.index(place)] if on else filler)
                for (name, places), on in zip(self.places.items(), enabled, strict=True)
            ]
            leaves = map(np.stack, zip(*rows, strict=True))
            column = jax.tree.unflatten(jax.tree.structure(filler), leaves)
            columns.append(column if enabled.all() else column.replace(enabled=enabled))
        return Stack(tuple(columns))

    def _is_optional(self, place: int) -> bool:
        return any(place not in places for places in self.places.values())


def _structure(tree: Any) -> Any:
    leaves, shape = jax.tree.flatten(tree)
    return shape, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def _families(stacks: Mapping[str, Stack], merges: Callable[[Layer], bool]) -> list[_Family]:
    """Stacks whose layers can all be switched off are merged; others share by structure alone."""
    families: list[_Family] = []
    known: dict[Any, tuple[_Family, list[int]]] = {}
    for name, stack in stacks.items():
        structure = _structure(stack)
        if structure not in known:
            gated = all(map(merges, stack.layers))
            for family in [*(f for f in families if gated and f.gated), _Family(gated)]:
                if (places := family.embed(stack)) is not None:
                    known[structure] = family, places
                    families += [] if family.places else [family]
                    break
        family, places = known[structure]
        family.places[name] = places
    return families
