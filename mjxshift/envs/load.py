"""Builds a pure environment."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mjxshift.core.env import Env, Transform
from mjxshift.core.task import Recipe, Task
from mjxshift.envs.resolve import TaskLike, resolve
from mjxshift.envs.shifted import ShiftedEnv
from mjxshift.envs.task_info import Survey
from mjxshift.errors import UsageError
from shifts import build_stack
from shifts.spec import SpecLike


def load(
    task_id: TaskLike,
    shifts: Sequence[SpecLike] | None = (),
    transforms: Iterable[Transform] = (),
    engine: str = "auto",
    *,
    actor: Callable[[Any], Any] | None = None,
    **task_kwargs: Any,
) -> Env:
    """Returns the task as pure functions, under `shifts` and then `transforms`, innermost first.

    `engine` is `auto`, `fused`, `mujoco` or `mjx`. `actor` is the JAX policy that an adversarial
    observation shift attacks. Other arguments go to the task.
    """
    recipe = resolve(task_id, task_kwargs)
    survey = Survey(native_task(recipe))
    env = ShiftedEnv(survey, build_stack(shifts, survey.context(actor)), engine)
    return transformed(env, (*recipe.transforms, *checked_transforms(transforms)))


def native_task(recipe: Recipe) -> Task:
    if not isinstance(recipe.task, Task):
        raise UsageError(
            f"{recipe.name} is a hosted task: its own code runs it and hides its state, so it is "
            "no pure environment. Use mjxshift.make, make_robust or evaluate."
        )
    return recipe.task


def checked_transforms(given: Any) -> tuple[Transform, ...]:
    is_list = isinstance(given, Iterable | None)
    listed = tuple(given or ()) if is_list else ()
    if not (is_list and all(hasattr(t, "wrap") or hasattr(t, "wrap_hosted") for t in listed)):
        raise UsageError(
            f"'transforms' is a list such as [mjxshift.RescaleAction()], not {given!r}."
        )
    return listed


def transformed(env: Env, transforms: Iterable[Transform]) -> Env:
    for transform in transforms:
        env = env.append_transform(transform)
    return env
