"""The table of task ids. Reading it loads neither JAX nor MuJoCo."""

import dataclasses
import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import mjxshift.tasks
from mjxshift.errors import UsageError, how_to_install

# The module that shows each extra to be installed.
EXTRAS = {
    "dmc": "dm_control",
    "metaworld": "metaworld",
    "offline": "minari h5py",
    "onnx": "onnx onnxruntime",
    "playground": "mujoco_playground",
    "robotics": "gymnasium_robotics",
    "sb3": "stable_baselines3",
    "warp": "warp",
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """How to make a task.

    Attributes:
        factory: a callable, or its `module:name`, from the task's arguments to a `Task` or a
            `Recipe` or, for a hosted task, to a Gymnasium environment or a `Recipe`.
        kwargs: the arguments that this id stands for; a user's override them.
        extra: the optional dependencies that it needs.
        alias: whether this is only another spelling of an id, which lists leave out.
        nested: whether its arguments form a tree, in which one value may be changed at a time.
    """

    factory: str | Callable[..., Any]
    kwargs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    hosted: bool = False
    extra: str | None = None
    score_anchors: tuple[float, float] | None = None
    alias: bool = False
    nested: bool = False


@functools.cache
def built_in_entries() -> Mapping[str, Entry]:
    """Returns the `TASKS` of every suite's `ids` module."""
    table: dict[str, Entry] = {}
    for suite in pkgutil.iter_modules(mjxshift.tasks.__path__, "mjxshift.tasks."):
        if suite.ispkg:
            table |= importlib.import_module(f"{suite.name}.ids").TASKS
    return table


@functools.cache
def entries() -> dict[str, Entry]:
    """Returns the live table, which users add to."""
    return dict(built_in_entries())


def register_task(
    task_id: str,
    factory: str | Callable[..., Any],
    *,
    score_anchors: tuple[float, float] | None = None,
    **kwargs: Any,
) -> None:
    """Gives a task an id, for the rest of this process.

    Args:
        task_id: the new id, which must not be a built-in task's.
        factory: a `Task` class, any callable that returns a task, or the `module:name` of either.
        score_anchors: the returns that count as a score of 0 and of 100.
        kwargs: arguments for `factory`, which those given with the id override.
    """
    if task_id in built_in_entries():
        raise UsageError(f"{task_id!r} is the id of a built-in task; choose another.")
    entries()[task_id] = Entry(factory, kwargs, score_anchors=score_anchors)


def merged_arguments(
    task: Any, first: Mapping[str, Any], then: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the arguments of a task that is given `then` on top of `first`."""
    is_nested = isinstance(task, str) and task in entries() and entries()[task].nested
    return dotted(first) | dotted(then) if is_nested else {**first, **then}


def dotted(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Returns the values of nested mappings by paths such as `noise_config.level`."""
    values: dict[str, Any] = {}
    for name, value in tree.items():
        path = f"{prefix}{name}"
        values |= dotted(value, f"{path}.") if hasattr(value, "items") else {path: value}
    return values


def is_installed(extra: str | None) -> bool:
    return extra is None or all(map(importlib.util.find_spec, EXTRAS[extra].split()))


def require_extra(extra: str | None, purpose: str) -> None:
    if not is_installed(extra):
        raise UsageError(f"{purpose} needs the extra {extra!r}. {how_to_install(str(extra))}")
