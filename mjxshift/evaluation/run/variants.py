"""The task of an evaluation, and the tasks that its conditions put in its place."""

import contextlib
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from mjxshift.core.recipe import Recipe
from mjxshift.core.task import Task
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
        card, sampler: what the task was given as.
        task_args: all that the task was given, `transforms` included, as a result records it.
    """

    def __init__(
        self, task: TaskLike, task_kwargs: Mapping[str, Any], engine: str, shifts: ShiftsLike = ()
    ) -> None:
        self._arguments = dict(task_kwargs)
        transforms = self._arguments.pop("transforms", ())
        self.spec = TaskSpec.read(task, self._arguments, shifts, transforms, engine)
        self.card, self.shifts = self.spec.card, self.spec.shifts
        self.sampler = self.spec.recipe.sampler
        sampled = self.sampler.task_kwargs if self.sampler else {}
        self.task_args = _changed_fields(task) | sampled | dict(task_kwargs)
        if self.sampler:
            self.spec = self._read(Condition(""))
        self._used: dict[str, TaskSpec] = {}

    def of(self, condition: Condition) -> TaskSpec:
        key = condition.task_key
        if key not in self._used:
            with located(condition.place):
                self._used[key] = self._read(condition) if key else self.spec
        return self._used[key]

    def digest(self) -> list[str]:
        """Changes when a model file, a task's settings or class, or the sampler does."""
        native = [spec for spec in self._used.values() if not spec.recipe.hosted]
        models = [spec.info().mj_model for spec in native]
        digests = [model_digest(model) for model in models if model is not None]
        digests += [_task_text(spec.recipe) for spec in native]
        return [*digests, self.sampler.digest()] if self.sampler else digests

    def _read(self, condition: Condition) -> TaskSpec:
        card = self.card.with_task(condition.env_id)
        arguments = {**self._arguments, **condition.env_kwargs}
        transforms = arguments.pop("transforms", self.spec.transforms)
        if self.sampler:
            # Its conditions become the grid, so each episode must take only its start from it.
            recipe = self.sampler.unshifted(condition.env_id, arguments)
            card, arguments = dataclasses.replace(card, env_id=recipe, env_kwargs={}), {}
        return TaskSpec.read(card, arguments, (), transforms, self.spec.engine)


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
