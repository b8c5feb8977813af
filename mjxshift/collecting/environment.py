"""A data set's `recover_environment()` makes the environment that it was recorded in.

That is the task with its arguments, shifts, transforms and engine. It also works in a process that
has imported only Minari. `recover_environment(eval_env=True)` leaves the shifts out, unless
`ObserveDraws` needs them. A task or a shift mode of your own must lie in a module that the process
can import, and that registers it if it has a name. An attack needs `bind_actor` before the first
reset.

Minari stores an environment as JSON. That cannot hold a ready-made Gymnasium environment or
sampler, a class that no other process can import, or a transform or an argument that holds code.
`collect` then warns before it starts, and stores no environment. To avoid that, give the task as an
id or as `module:callable`.
"""

import contextlib
import dataclasses
import functools
import inspect
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mjxshift.core.task import Task
from mjxshift.envs.identity import changed_fields
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.transform_texts import rebuilt, text_of
from mjxshift.fingerprints import OWN_PACKAGES
from mjxshift.physics.selection import ENGINES, HOSTED
from mjxshift.tasks.originals.ids import original_id
from mjxshift.tasks.registry import entries, merged_arguments
from shifts.registry import find_mode
from shifts.spec import SpecLike, as_spec

_ENTRY_POINT = "mjxshift.adapters.registration:create"
_ARGUMENTS_OF_MAKE = ("task_id", "seed", "shifts", "transforms", "engine", "actor", "import_first")
_REGISTERED = (*OWN_PACKAGES, "gymnasium")


class NotStorableError(Exception):
    """Its text names the part of an environment that JSON cannot hold."""


def stored_shifts(shifts: Iterable[SpecLike]) -> tuple[dict[str, Any], ...]:
    """Returns the shifts as they will come back from a spec, if one can hold them.

    Those must be the ones that run: a shift's draws depend on the text of its `index`, which is
    not the same for a tuple and a list.
    """
    given = [{k: v for k, v in vars(as_spec(shift)).items() if v is not None} for shift in shifts]
    with contextlib.suppress(NotStorableError):
        given = _plain(given, "a shift")
    return tuple(given)


def env_spec_of(spec: TaskSpec, engine: str) -> EnvSpec:
    """Raises `NotStorableError` rather than give the spec of another environment.

    It names the `engine` that ran, since `auto` may take another for a single environment.
    """
    card, recipe = spec.card, spec.recipe
    arguments = merged_arguments(card.env_id, card.env_kwargs, spec.arguments)
    arguments = _plain(changed_fields(card.env_id) | arguments, "an argument of the task")
    task: Any = _reference(card.env_id)
    # A card keeps these from `make`.
    if taken := {name: arguments.pop(name) for name in _ARGUMENTS_OF_MAKE if name in arguments}:
        task = {"env_id": task, "env_kwargs": taken}
    is_choice = engine in ENGINES or (engine == HOSTED and original_id(card.env_id))
    added = {
        "engine": is_choice and engine,
        "shifts": _plain(spec.shifts, "a shift"),
        "transforms": list(map(_text, (*card.filters, *spec.transforms))),
        "import_first": registering_modules(spec),
    }
    # A movement primitive's limit counts control steps, and a user's maker may not take one.
    has_limit = recipe.built_in and not (recipe.hosted or recipe.transforms)
    return EnvSpec(
        re.sub(r"[^\w.-]+", "-", recipe.name) or "Task",
        _ENTRY_POINT,
        max_episode_steps=recipe.native_task.max_episode_steps if has_limit else None,
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"task_id": task, **{k: v for k, v in added.items() if v}, **arguments},
    )


def registering_modules(spec: TaskSpec) -> list[str]:
    """Returns those that define a user's registered task and modes, which a spec only names."""
    makers: list[Any] = [find_mode(one.target, one.mode) for one in map(as_spec, spec.shifts)]
    task = spec.card.env_id
    if isinstance(task, str) and not spec.recipe.built_in:
        if task in entries():
            makers.append(entries()[task].factory)
        elif task in gymnasium.registry:
            makers.append(gymnasium.registry[task].entry_point)
    modules = {m.partition(":")[0] if isinstance(m, str) else _home(m) for m in makers}
    return sorted(name for name in modules if name.partition(".")[0] not in _REGISTERED)


def _home(maker: Any) -> str:
    return _home(maker.func) if isinstance(maker, functools.partial) else maker.__module__


def _reference(task: Any) -> str:
    if isinstance(task, str):
        return task
    maker = type(task) if isinstance(task, Task) else task
    if not (inspect.isclass(maker) or inspect.isfunction(maker)):
        raise NotStorableError("the task is a ready-made object, not an id, a class or a function")
    module, name = maker.__module__, maker.__qualname__
    if isinstance(task, Task):
        fields = {field.name for field in dataclasses.fields(task) if field.init}
        if inspect.signature(maker).parameters.keys() != fields:
            raise NotStorableError(f"{name} is made from other arguments than its fields")
    if module == "__main__" or getattr(sys.modules.get(module), name, None) is not maker:
        raise NotStorableError(f"another process cannot import {module}:{name}")
    return f"{module}:{name}"


def _text(transform: Any) -> str:
    if rebuilt(text := text_of(transform)) is None:
        raise NotStorableError(f"a transform is {text}")
    return text


def _plain(value: Any, owner: str) -> Any:
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(part, owner) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part, owner) for part in value]
    if isinstance(value, os.PathLike):
        return os.path.abspath(os.path.expanduser(value))
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "biufU":
        return array.tolist()
    if type(value) in (str, bool, int, float, type(None)):
        return value
    raise NotStorableError(f"{owner} holds a {type(value).__name__}")
