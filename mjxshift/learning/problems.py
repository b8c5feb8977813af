"""What a learner trains on: a task under shifts and transforms, native or hosted."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.state import State
from mjxshift.core.task import Recipe
from mjxshift.envs.load import load, transformed
from mjxshift.envs.resolve import TaskLike, resolve
from mjxshift.envs.shift_files import ShiftsLike, read_shifts
from mjxshift.errors import UsageError
from mjxshift.physics.engine import model_digest
from mjxshift.yaml_files import read_yaml
from shifts import NeedsActor, Stack


class Problem:
    """Making one checks the task, the shifts and the transforms against each other.

    Attributes:
        env: an `Env` or, for a hosted task, a Gymnasium environment.
        description: all that defines it, as JSON values.
    """

    def __init__(
        self,
        task: TaskLike,
        shifts: ShiftsLike,
        transforms: Iterable[Any],
        start: Mapping[str, Any] | None,
        task_kwargs: Mapping[str, Any] | None,
        engine: str,
    ) -> None:
        specs, transforms = read_shifts(shifts), tuple(transforms)
        recipe = _recipe(task, task_kwargs or {})
        try:
            self.env: Any = (_hosted if recipe.hosted else _native)(
                recipe, specs, transforms, start, engine
            )
        except NeedsActor:
            raise UsageError(
                "An attack on the observation needs a finished policy to aim at, so it is for "
                "`evaluate`. Train under observation noise instead."
            ) from None
        inner: Any = self.env.unwrapped
        mj_model = None if recipe.hosted else inner.survey.mj_model
        self.description = plain(
            {
                "task": recipe.name,
                "task_args": task_kwargs or {},
                "task_settings": None if recipe.hosted else recipe.task,
                "model": None if mj_model is None else model_digest(mj_model),
                "start": start or {},
                **({"sampler": recipe.sampler.digest()} if recipe.sampler else {}),
                "shifts": [dataclasses.asdict(spec) for spec in specs],
                "transforms": transforms,
                "engine": "hosted" if recipe.hosted else self.env.engine,
            }
        )


def plain(value: Any) -> Any:
    """Returns `value` as JSON values that are the same in every process."""
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if hasattr(value, "__array__"):
        return plain(np.asarray(value).tolist())
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    return re.sub(r" at 0x\w+", "", repr(value))


def _recipe(task: Any, kwargs: Mapping[str, Any]) -> Recipe:
    if isinstance(task, str | os.PathLike) and os.fspath(task).endswith((".yaml", ".yml", ".json")):
        from mjxshift.envs.cards import recipe_from_card

        return recipe_from_card(read_yaml(task), kwargs)
    return resolve(task, kwargs)


def _native(recipe: Recipe, specs: Any, transforms: Any, start: Start, engine: str) -> Env:
    env = load(recipe, specs, engine=engine)
    return transformed(_FixedStart(env, start) if start else env, transforms)


def _hosted(recipe: Recipe, specs: Any, transforms: Any, start: Start, engine: str) -> Any:
    from mjxshift.hosted.building import host

    if engine != "auto":
        raise UsageError(f"{recipe.name} is hosted: its own code runs it, not an engine.")
    env = host(recipe, specs, transforms)
    return _FixedOptions(env, start) if start else env


class _FixedStart(Wrapper):
    def __init__(self, env: Env, start: Mapping[str, Any]) -> None:
        super().__init__(env)
        self.start = dict(start)

    def reset(self, key: Any, start: Start = None, shifts: Stack | None = None) -> State:
        return self.env.reset(key, {**self.start, **(start or {})}, shifts)


class _FixedOptions(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, start: Mapping[str, Any]) -> None:
        super().__init__(env)
        self.start = dict(start)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.env.reset(seed=seed, options={**self.start, **(options or {})})
