"""The task of an evaluation, and the tasks that its conditions put in its place."""

import contextlib
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from mjxshift.core.recipe import Recipe
from mjxshift.core.task import Task
from mjxshift.envs.cards import Card
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import located
from mjxshift.grids.conditions import Condition
from mjxshift.json_values import canonical
from mjxshift.physics.engine import model_digest


class TaskVariants:
    """Reads each task once, for any number of runs.

    Attributes:
        spec: the task without a condition's `env_id` or `env_kwargs`.
        shifts: those given beside the grid.
        card, sampler: what the task was given as, if it was one of these.
        task_args: all that the task was given, `transforms` included, as a result records it.
    """

    def __init__(
        self, task: TaskLike, task_kwargs: Mapping[str, Any], engine: str, shifts: ShiftsLike = ()
    ) -> None:
        self._arguments = dict(task_kwargs)
        transforms = self._arguments.pop("transforms", ())
        self.spec = TaskSpec.read(task, self._arguments, shifts, transforms, engine)
        self.shifts, self.sampler = self.spec.shifts, self.spec.recipe.sampler
        self.card = self.spec.task if isinstance(self.spec.task, Card) else None
        sampled = self.sampler.task_kwargs if self.sampler else {}
        self.task_args = _changed_fields(task) | sampled | dict(task_kwargs)
        if self.sampler:
            self.spec = self._read(Condition(""))
        self._specs = {"": self.spec}

    def of(self, condition: Condition) -> TaskSpec:
        if condition.task_key not in self._specs:
            with located(condition.place):
                self._specs[condition.task_key] = self._read(condition)
        return self._specs[condition.task_key]

    def digest(self) -> list[str]:
        """Changes when a model file, a task's settings or class, or the sampler does."""
        native = [spec for spec in self._specs.values() if not spec.recipe.hosted]
        models = [spec.info().mj_model for spec in native]
        digests = [model_digest(model) for model in models if model is not None]
        digests += [_task_text(spec.recipe) for spec in native]
        return [*digests, self.sampler.digest()] if self.sampler else digests

    def _read(self, condition: Condition) -> TaskSpec:
        spec, card = self.spec, self.card
        task = condition.env_id or (card.env_id if card else spec.task)
        arguments = {**self._arguments, **condition.env_kwargs}
        if self.sampler:
            # Its conditions become the grid, so each episode must take only its start from it.
            task, arguments = self.sampler.unshifted(condition.env_id, arguments), {}
        if card:
            stated = {} if self.sampler else card.env_kwargs
            task = dataclasses.replace(card, env_id=task, env_kwargs=stated)
        transforms = arguments.pop("transforms", spec.transforms)
        return TaskSpec.read(task, arguments, (), transforms, spec.engine)


def _changed_fields(task: Any) -> dict[str, Any]:
    """Returns the arguments with which a task of the user's own was made."""
    fields = dataclasses.fields(task) if isinstance(task, Task) else ()
    given = [(field, getattr(task, field.name)) for field in fields if field.init]
    return {f.name: value for f, value in given if canonical(value) != canonical(f.default)}


def _task_text(recipe: Recipe) -> str:
    task = recipe.native_task
    text = canonical({field.name: getattr(task, field.name) for field in dataclasses.fields(task)})
    if not recipe.built_in:
        with contextlib.suppress(OSError, TypeError):
            text += inspect.getsource(type(task))
    return text
