"""Turns whatever a user names a task by into a `Recipe`."""

import contextlib
import dataclasses
import functools
import inspect
import os
import typing
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from mjxshift.core.env import Env
from mjxshift.core.recipe import Recipe, Sampler
from mjxshift.core.task import Task
from mjxshift.envs.cards import Card, as_card
from mjxshift.envs.older_ids import current_id, newer_version, without_restated
from mjxshift.envs.typed_arguments import typed_arguments
from mjxshift.errors import UsageError, described, located, unknown_name
from mjxshift.files import PathLike
from mjxshift.references import import_reference, is_instance, is_reference
from mjxshift.switch_words import holds_switch_words
from mjxshift.tasks.playground.own import MJX_ENV, TASK_ARGUMENTS, from_mjx_env, is_mjx_env_class
from mjxshift.tasks.registry import (
    Entry,
    built_in_entries,
    entries,
    merged_arguments,
    require_extra,
)
from shifts.arguments import read_arguments

CardLike = Card | Mapping[str, Any] | PathLike
TaskLike = str | CardLike | Task | Recipe | Sampler | gymnasium.Env | Callable[..., Any]
"""An id, a `module:name`, a card, a task, a sampler, a Gymnasium environment or a maker of one."""


VIEW_ARGUMENTS = ("width", "height", "camera", "camera_id", "camera_name", "backend")


def resolve(task: TaskLike, kwargs: Mapping[str, Any] | None = None) -> Recipe:
    return resolve_with_view(*with_types(as_card(task), kwargs or {}), draws=False)[0]


def with_types(card: Card, kwargs: Mapping[str, Any]) -> tuple[Card, dict[str, Any]]:
    """Returns both with each `yes`, `no`, `on` and `off` as the task's signature wants it."""
    values = [*card.env_kwargs.values(), *kwargs.values()]
    if not (holds_switch_words(values) or any(isinstance(value, str) for value in values)):
        return card, dict(kwargs)
    parameters = _parameters(card.env_id)
    own, given = (typed_arguments(part, parameters) for part in (card.env_kwargs, kwargs))
    return dataclasses.replace(card, env_kwargs=own), given


def names_argument(task: TaskLike, name: str) -> bool:
    """Whether the signature of what makes the task has this argument."""
    return name in _parameters(as_card(task).env_id)


def _parameters(task: Any) -> Mapping[str, inspect.Parameter]:
    """Those of what makes the task; none if it cannot be found, which `_resolve` will explain."""
    with contextlib.suppress(ValueError, TypeError, ImportError, gymnasium.error.Error):
        maker = _find(task).factory if isinstance(task, str) else task
        if isinstance(maker, functools.partial) and maker.func is gymnasium.make:
            module, _, name = maker.args[0].rpartition(":")
            if module:
                import_reference(module)
            maker = gymnasium.spec(name).entry_point
        maker = import_reference(maker) if isinstance(maker, str) else maker
        return inspect.signature(type(maker) if isinstance(maker, Task) else maker).parameters
    return {}


def resolve_with_view(
    card: Card, kwargs: Mapping[str, Any], draws: bool
) -> tuple[Recipe, dict[str, Any]]:
    """Also returns the arguments for drawing a native task: the card's and, if `draws`, `kwargs`.

    The task has the first claim to an argument: it may have a `width` or a `camera` of its own.
    """
    given = merged_arguments(card.env_id, card.env_kwargs, kwargs)
    offered = [name for name in given if draws or name not in kwargs]
    mode = tuple(name for name in offered if name == "render_mode")
    whole_view = (*mode, *(name for name in offered if name in VIEW_ARGUMENTS))
    refusals = []
    for view in dict.fromkeys([(), mode, whole_view]):
        try:
            recipe = _resolve(card.env_id, {k: v for k, v in given.items() if k not in view})
            break
        except UsageError as error:
            refusals.append(error)
    else:
        raise refusals[-1]
    if recipe.hosted and refusals:
        raise refusals[0]
    recipe = dataclasses.replace(
        recipe.with_transforms(*card.filters),
        score_anchors=card.score_anchors or recipe.score_anchors,
        engine=recipe.engine if card.engine == "auto" else card.engine,
    )
    return recipe, {} if recipe.hosted else {name: given[name] for name in (*mode, *view)}


def _resolve(task: Any, kwargs: dict[str, Any]) -> Recipe:
    if isinstance(task, Env):
        raise UsageError(
            "This environment is already loaded. Give its id or task, with its shifts and "
            "transforms beside it; mjxshift.to_gymnasium makes a Gymnasium one of it."
        )
    if isinstance(task, str):
        task = current_id(task)
        return _from_entry(task, _find(task), without_restated(task, kwargs))
    if isinstance(task, Sampler):
        return task.recipe(kwargs)
    if is_instance(task, MJX_ENV):
        task, kwargs = from_mjx_env(task, **read_arguments(from_mjx_env, kwargs, "argument", 1)), {}
    if isinstance(task, Task) and kwargs:
        fields = {f.name: getattr(task, f.name) for f in dataclasses.fields(task) if f.init}
        task = type(task)(**_read(type(task), fields | kwargs, type(task).__name__))
    elif isinstance(task, Recipe | gymnasium.Env) and kwargs:
        raise UsageError(f"A ready-made environment takes no arguments: {', '.join(kwargs)}.")
    if isinstance(task, Task | Recipe | gymnasium.Env):
        return _as_recipe(task, type(getattr(task, "unwrapped", task)).__name__, None)
    if not callable(task):
        raise UsageError(
            f"A task is an id, a card, a Task or a Gymnasium environment, not {task!r}."
        )
    return _from_entry(getattr(task, "__name__", type(task).__name__), Entry(task), kwargs)


def _find(task_id: str) -> Entry:
    table = entries()
    if task_id in table:
        return table[task_id]
    suites = {name.partition(":")[0] for name in table if ":" in name}
    module, colon, _ = task_id.partition(":")
    if not (colon and module in suites):
        if is_reference(task_id):
            return Entry(import_reference(task_id))
        # Gymnasium reads `module:Id-v0` as an id that importing the module registers.
        if task_id in gymnasium.registry or colon:
            return Entry(functools.partial(gymnasium.make, task_id), hosted=True)
    if newer := newer_version(task_id):
        raise UsageError(f"Unknown task {task_id!r}: that version is gone. Did you mean {newer!r}?")
    known = [*table, *gymnasium.registry]
    raise UsageError(unknown_name("task", task_id, known, "`mjxshift list` shows the tasks."))


def _from_entry(name: str, entry: Entry, kwargs: Mapping[str, Any]) -> Recipe:
    require_extra(entry.extra, name)
    if is_built_in := entry is built_in_entries().get(name):
        kwargs = _as_gymnasium_takes(kwargs)
    factory = import_reference(entry.factory) if isinstance(entry.factory, str) else entry.factory
    if isinstance(factory, Sampler):
        return factory.recipe({**entry.kwargs, **kwargs})
    if is_mjx_env_class(factory):
        own = {key: value for key, value in kwargs.items() if key not in TASK_ARGUMENTS}
        kwargs = {key: value for key, value in kwargs.items() if key not in own}
        factory, entry = factory(**_read(factory, {**entry.kwargs, **own}, name)), Entry(factory)
    if isinstance(factory, Task) or is_instance(factory, MJX_ENV):
        return dataclasses.replace(resolve(factory, {**entry.kwargs, **kwargs}), name=name)
    if not callable(factory):
        raise UsageError(f"{name} is neither a task nor a callable that returns one.")
    make = functools.partial(factory, **_read(factory, {**entry.kwargs, **kwargs}, name))
    try:
        made = make()
    except (gymnasium.error.Error, ImportError, OSError) as error:
        newer = newer_version(name)
        hint = f"\nThe current version is {newer}." if newer else ""
        raise UsageError(f"Cannot make {name}: {error}{hint}") from error
    except TypeError as error:
        # Arguments that no signature could vouch for are the likely cause.
        if not (kwargs and _is_open_ended(factory)):
            raise
        raise UsageError(f"Cannot make {name}: {error}") from error
    except (AssertionError, LookupError, ValueError) as error:
        # This is how Gymnasium's classes turn a value down.
        if not (kwargs and entry.hosted) or isinstance(error, UsageError):
            raise
        raise UsageError(f"Cannot make {name} with {dict(kwargs)}: {described(error)}") from error
    if isinstance(made, Sampler):
        return made.recipe({})
    if is_instance(made, MJX_ENV):
        made = from_mjx_env(made)
    if isinstance(made, gymnasium.Env):
        made = Recipe(_first_then(made, make))
    recipe = _as_recipe(made, name, entry.score_anchors)
    return dataclasses.replace(recipe, built_in=is_built_in)


def _as_gymnasium_takes(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A path counts as its text, and a time limit of None as the task's own."""
    return {
        name: os.path.abspath(os.path.expanduser(value))
        if isinstance(value, os.PathLike)
        else value
        for name, value in kwargs.items()
        if name != "max_episode_steps" or value is not None
    }


def _first_then(first: gymnasium.Env, make: Callable[[], gymnasium.Env]) -> Callable[[], Any]:
    unused = [first]
    return lambda: unused.pop() if unused else make()


def _as_recipe(made: Any, name: str, anchors: tuple[float, float] | None) -> Recipe:
    if isinstance(made, gymnasium.Env):
        env = made
        made = Recipe(lambda: env, borrowed=True)
    elif isinstance(made, Task):
        made = Recipe(made, score_anchors=made.score_anchors)
    elif not isinstance(made, Recipe):
        raise UsageError(f"{name} must return a Task or a Gymnasium environment, not {made!r}.")
    named = name if name != Recipe.__name__ else made.name or name
    return dataclasses.replace(made, name=named, score_anchors=anchors or made.score_anchors)


def _is_open_ended(factory: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(factory).parameters.values())


def _read(factory: Callable[..., Any], given: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Checks arguments against the factory's signature, unless that is open-ended."""
    parameters = inspect.signature(factory).parameters
    if not given and all(p.default is not p.empty for p in parameters.values()):
        return {}
    if _is_open_ended(factory):
        return dict(given)
    with located(name):
        arguments = read_arguments(factory, given, "argument")
    annotations = inspect.signature(factory, eval_str=True).parameters
    return {key: _as_range(name, key, arguments[key], annotations[key].annotation) for key in given}


def _as_range(task: str, name: str, value: Any, annotation: Any) -> Any:
    if typing.get_origin(annotation) is not tuple or typing.get_args(annotation) != (float, float):
        return value
    try:
        low, high = map(float, [] if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise UsageError(f"{task}: {name!r} must be two numbers, not {value!r}.") from None
    return low, high
