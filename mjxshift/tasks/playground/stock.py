"""Makes the environments of Playground's registry, from its config and the user's Menagerie."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjxshift.core.task import Task
from mjxshift.errors import UsageError, described, located, unknown_name
from mjxshift.physics.pytrees import put
from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.playground.ids import ROBOTS
from mjxshift.tasks.playground.redirection import LOCK, redirected, replaced
from mjxshift.tasks.playground.task import Surveyed, task_of
from shifts.arguments import convert
from shifts.model.mjx_import import mjx

# isort: split
from etils import epath
from mujoco_playground import registry
from mujoco_playground._src import mjx_env

_HOW_TO_SUPPLY = (
    "Run `git clone https://github.com/google-deepmind/mujoco_menagerie`, in it `git checkout "
    f"{mjx_env.MENAGERIE_COMMIT_SHA[:10]}` (Playground's version), and set the environment "
    "variable MENAGERIE_ROOT to that folder."
)


def stock_task(environment: str, max_episode_steps: int | None = None, **config: Any) -> Task:
    """`config` has the keys of the environment's config: nested, or joined by dots."""
    with located(f"playground:{environment}"):
        defaults = dict(_flattened(registry.get_default_config(environment).to_dict()))
        changes = {name: _checked(name, value, defaults) for name, value in _flattened(config)}
        if changes.get("vision"):
            raise UsageError(
                "'vision' needs MJX's own renderer. A card's `observation` gives pixels."
            )
        repeat = changes.get("action_repeat")
        # The engine is chosen elsewhere, and Warp is slow to load.
        changes |= {"impl": "jax"} if "impl" in defaults else {}
        made = _stock(environment, json.dumps(changes, sort_keys=True))
        return task_of(made, max_episode_steps, repeat, environment in ROBOTS)


@jax.tree_util.register_static
class _Stock(Surveyed):
    """Its name and its config say all of it, so that is what a key, a digest or a pickle holds."""

    def __init__(self, name: str, changes: str, menagerie: str) -> None:
        super().__init__(_constructed(name, json.loads(changes), menagerie))
        self._name, self._changes = name, changes

    def __reduce__(self) -> tuple[Any, ...]:
        return _stock, (self._name, self._changes)

    def __repr__(self) -> str:
        changes = json.loads(self._changes)
        changes.pop("impl", None)
        return self._name + (json.dumps(changes) if changes else "")


def _stock(name: str, changes: str) -> Surveyed:
    return _made(name, changes, _menagerie() if name in ROBOTS else "", jax.enable_x64.value)


@functools.lru_cache(maxsize=4)
def _made(name: str, changes: str, menagerie: str, x64: bool) -> Surveyed:
    return _Stock(name, changes, menagerie)


def _constructed(name: str, changes: dict[str, Any], menagerie: str) -> Any:
    with LOCK, contextlib.ExitStack() as blocks:
        # MJX's own conversion takes many seconds for hulls, and refuses what only MJX lacks.
        quick = {mjx.put_model: lambda model, **settings: put(model).model}
        blocks.enter_context(redirected(quick, [mjx]))
        blocks.enter_context(replaced(mjx_env, "MENAGERIE_PATH", epath.Path(menagerie)))
        blocks.enter_context(jax.ensure_compile_time_eval())
        blocks.enter_context(quiet_mujoco())
        try:
            return registry.load(name, config_overrides=changes)
        except (ValueError, OSError) as error:
            if menagerie and (isinstance(error, OSError) or "opening file" in str(error)):
                cause = str(error).splitlines()[0]
                raise UsageError(
                    f"The Menagerie in {menagerie} lacks a file of this robot ({cause}). "
                    + _HOW_TO_SUPPLY
                ) from error
            raise UsageError(f"It cannot be made: {described(error)}") from error


def _menagerie() -> str:
    """Playground would clone it unasked, into its own package."""
    if chosen := os.environ.get("MENAGERIE_ROOT"):
        folder = Path(chosen).expanduser().absolute()
        if not folder.is_dir():
            raise UsageError(f"MENAGERIE_ROOT names {folder}, which is no folder. {_HOW_TO_SUPPLY}")
        return str(folder)
    with LOCK:
        if not mjx_env.MENAGERIE_PATH.exists():
            raise UsageError(f"Its robot's files are in MuJoCo Menagerie. {_HOW_TO_SUPPLY}")
        return str(mjx_env.MENAGERIE_PATH)


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if hasattr(value, "items"):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _checked(name: str, value: Any, defaults: Mapping[str, Any]) -> Any:
    if name not in defaults:
        raise UsageError(unknown_name("argument", name, ["max_episode_steps", *defaults]))
    default = defaults[name]
    if isinstance(default, list | tuple):
        if np.shape(convert(name, value, np.ndarray)) != np.shape(default):
            raise UsageError(f"{name!r} must be a list like {list(default)}, not {value!r}.")
        return np.asarray(value).tolist()
    return convert(name, value, type(default))
