"""Runs conditions, native or hosted, and gathers their episodes."""

import contextlib
import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.core.env import Env
from mjxshift.core.task import Recipe, Task
from mjxshift.envs.load import checked_transforms
from mjxshift.envs.resolve import TaskLike, resolve
from mjxshift.errors import UsageError, interruptible
from mjxshift.evaluation.results.condition_result import ConditionResult
from mjxshift.evaluation.run.batches import run_group
from mjxshift.evaluation.run.episode_table import Ledger
from mjxshift.evaluation.run.groups import Group, Notes, Planner
from mjxshift.grids.conditions import Condition, Grid, canonical
from mjxshift.grids.read import card_part
from mjxshift.physics.engine import model_digest
from mjxshift.physics.selection import check_engine_name
from mjxshift.policies.policy import Policy
from mjxshift.samplers.task_sampler import TaskSampler
from mjxshift.yaml_files import Document, read_yaml
from shifts import Context

Recorder = Callable[[np.ndarray, dict[str, np.ndarray]], None]

CARD_SUFFIXES = (".yaml", ".yml", ".json")


class Bench:
    """A task and an engine, on which any number of runs can be prepared.

    Among the task's arguments, `transforms` are those of `load`.
    """

    def __init__(self, task: TaskLike, task_kwargs: Mapping[str, Any], engine: str) -> None:
        check_engine_name(engine)
        self.task_kwargs, self.engine = dict(task_kwargs), engine
        if isinstance(task, Env):
            raise UsageError(
                "This environment is already loaded. Give its id or task, with its shifts in the "
                "grid and its transforms as transforms=[...]."
            )
        self.card = _read_card(task)
        self._task = task
        self._recipes: dict[str, Recipe] = {}
        self._planners: dict[str, Planner] = {}
        self.sampler: TaskSampler | None = None
        self.recipe = self._recipe(Condition(""))
        if self.recipe.sampler is not None:
            # Its conditions become the grid, so each episode must take only its start from it.
            self.sampler, self._recipes = self.recipe.sampler, {}
            self.task_kwargs = self.recipe.sampler.task_kwargs | self.task_kwargs
            self.recipe = self._recipe(Condition(""))

    def prepare(self, grid: Grid, policy: Policy) -> "Run":
        """Checks everything, and simulates nothing."""
        by_task: dict[str, list[Condition]] = {}
        for condition in grid.conditions:
            by_task.setdefault(_task_of(condition), []).append(condition)
        run = Run(grid, Notes(), Ledger(len(grid.conditions), grid.episodes))
        for conditions in by_task.values():
            recipe = self._recipe(conditions[0])
            run.anchors |= dict.fromkeys((c.name for c in conditions), recipe.score_anchors)
            if recipe.hosted:
                run.hosted.append(self._hosted(recipe, conditions, policy, run.notes))
            else:
                planner = self.planner(conditions[0])
                run.groups += planner.plan(conditions, policy, run.notes, grid.episodes)
        return run

    @property
    def task_args(self) -> dict[str, Any]:
        """The arguments given, over those with which a task of the user's own was made."""
        fields = dataclasses.fields(self._task) if isinstance(self._task, Task) else ()
        own = {f.name: (getattr(self._task, f.name), f.default) for f in fields if f.init}
        changed = {name: a for name, (a, b) in own.items() if canonical(a) != canonical(b)}
        return changed | self.task_kwargs

    def context(self) -> Context:
        """What shifts are resolved against, on the task without a condition's arguments."""
        if not self.recipe.hosted:
            return self.planner(Condition("")).survey.context()
        from mjxshift.hosted.building import hosted_context

        return hosted_context(self.recipe)

    def digest(self) -> list[str]:
        """Changes when a model file, a task's settings or class, or the sampler does."""
        surveys = [planner.survey for planner in self._planners.values()]
        digests = [model_digest(s.mj_model) for s in surveys if s.mj_model is not None]
        digests += [_task_text(survey.task) for survey in surveys]
        return [*digests, self.sampler.digest()] if self.sampler else digests

    def planner(self, condition: Condition) -> Planner:
        key = _task_of(condition)
        if key not in self._planners:
            self._planners[key] = Planner(self._recipe(condition), self.engine)
        return self._planners[key]

    def _hosted(self, recipe: Recipe, *arguments: Any) -> Any:
        from mjxshift.evaluation.run.hosted import HostedRunner

        if self.engine != "auto":
            raise UsageError(f"{recipe.name} is hosted: its own code runs it, not an engine.")
        return HostedRunner(recipe, *arguments)

    def _recipe(self, condition: Condition) -> Recipe:
        key, kwargs = _task_of(condition), {**self.task_kwargs, **condition.env_kwargs}
        if key not in self._recipes:
            try:
                added = checked_transforms(kwargs.pop("transforms", ()))
                recipe = self._resolved(condition.env_id, kwargs)
            except UsageError as error:
                raise UsageError(f"{condition.place}: {error}".removeprefix(": ")) from error
            transforms = (*recipe.transforms, *added)
            self._recipes[key] = dataclasses.replace(recipe, transforms=transforms)
        return self._recipes[key]

    def _resolved(self, env_id: str | None, kwargs: Mapping[str, Any]) -> Recipe:
        if self.sampler is not None:
            return self.sampler.unshifted(env_id, kwargs)
        if self.card is None:
            return resolve(env_id or self._task, kwargs)
        from mjxshift.envs.cards import recipe_from_card

        card = card_part(self.card, "task") if "task" in self.card.value else self.card
        if env_id:
            card = dataclasses.replace(card, value={**card.value, "env_id": env_id})
        return recipe_from_card(card, kwargs)


def _read_card(task: Any) -> Document | None:
    if not (isinstance(task, str | os.PathLike) and os.fspath(task).endswith(CARD_SUFFIXES)):
        return None
    card = read_yaml(task)
    if not isinstance(card.value, Mapping) or not {"env_id", "task"} & set(card.value):
        raise card.error("a task card has an 'env_id', and an experiment card has a 'task'.")
    return card


def _task_text(task: Task) -> str:
    text = canonical({field.name: getattr(task, field.name) for field in dataclasses.fields(task)})
    if not type(task).__module__.startswith("mjxshift."):
        with contextlib.suppress(OSError, TypeError):
            text += inspect.getsource(type(task))
    return text


def _task_of(condition: Condition) -> str:
    if not (condition.env_id or condition.env_kwargs):
        return ""
    return canonical([condition.env_id, condition.env_kwargs])


@dataclasses.dataclass
class Run:
    """A grid that is ready to run."""

    grid: Grid
    notes: Notes
    ledger: Ledger
    groups: list[Group] = dataclasses.field(default_factory=list)
    hosted: list[Any] = dataclasses.field(default_factory=list)
    anchors: dict[str, tuple[float, float] | None] = dataclasses.field(default_factory=dict)

    @property
    def engine(self) -> str:
        names = [group.env.engine for group in self.groups] + ["hosted"] * bool(self.hosted)
        return "+".join(dict.fromkeys(names))

    @property
    def player(self) -> tuple[Policy, gymnasium.Space]:
        """The policy as it is fitted to a task, and that task's observation space."""
        if self.groups:
            return self.groups[0].policy, self.groups[0].env.observation_space
        runner = next(runner for runner in self.hosted if runner.conditions)
        return runner.policy, runner.observation_space

    @property
    def size(self) -> int:
        return (len(self.grid.conditions) - len(self.notes.skipped)) * self.grid.episodes

    @interruptible()
    def execute(self, recorders: Sequence[Recorder] = (), lanes: int | None = None) -> None:
        """Runs this process's share of the episodes that the ledger does not hold yet."""
        episodes, seed = self.grid.episodes, self.grid.seed

        def record(rows: np.ndarray, numbers: Any, columns: dict[str, np.ndarray]) -> None:
            for recorder in (self.ledger.add, *recorders):
                recorder(rows[numbers], columns)

        for group in self.groups:
            rows, waiting = self._waiting(group.conditions)
            run_group(group, episodes, seed, waiting, functools.partial(record, rows), lanes)
        for runner in self.hosted:
            for condition in runner.conditions:
                rows, waiting = self._waiting([condition])
                played = runner.run(condition, seed + waiting) if len(waiting) else ()
                for number, columns in zip(waiting, played, strict=True):
                    record(rows, [number], columns)

    def results(self) -> dict[str, ConditionResult]:
        own = {
            condition.name: labels
            for group in self.groups
            for condition, labels in zip(group.conditions, group.labels, strict=True)
        }
        results = {}
        for position, condition in enumerate(self.grid.conditions):
            name = condition.name
            columns = self.ledger.columns(position)
            columns = _own_columns(columns, own[name]) if name in own else columns
            results[name] = ConditionResult(
                condition,
                dict(sorted(columns.items())),
                self.anchors[name],
                self.notes.skipped.get(name),
                tuple(self.notes.warnings.get(name, ())),
            )
        return results

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {condition.name: position for position, condition in enumerate(self.grid.conditions)}

    def _waiting(self, conditions: Sequence[Condition]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ledger's rows for the conditions, and which of those are still to run."""
        positions = np.array([self._positions[condition.name] for condition in conditions])
        rows = (positions[:, None] * self.grid.episodes + np.arange(self.grid.episodes)).ravel()
        mine = rows % jax.process_count() == jax.process_index()
        return rows, np.flatnonzero(mine & ~self.ledger.done[rows])


def _own_columns(columns: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, Any]:
    """A merged program also makes the draws of the shifts that a condition leaves out."""
    own = {}
    for column, values in columns.items():
        label, _, name = column.removeprefix("drawn/").rpartition("/")
        if not column.startswith("drawn/"):
            own[column] = values
        elif label in labels:
            own[f"drawn/{labels[label]}/{name}"] = values
    return own
