"""The task `playground:NAME` is that environment of Playground's registry.

| In Playground | In mjxshift |
|---|---|
| The config | The task's arguments, nested or joined by dots. |
| `impl`, the sizes of Warp's buffers | They have no effect. |
| `vision` | It is refused. `with_pixels` adds a camera. |
| `episode_length` | The default of `max_episode_steps`. |
| `action_repeat` | It is applied only if you give it. |
| The key of `reset` | The episode's key. The same key gives the same start, commands and noise. |
| The action | It is from -1 to 1, and is clipped only where the environment clips it. |
| `done` | `terminated`. `evaluate` reports its share of the episodes. |
| `metrics` | `info`. An entry `success` or `reward/success` gives a success rate. |

The environment draws its own start, so `reset` takes no `start`. The reset runs in the model as the
shifts have edited it, as under Playground's own randomisation, and `self.mjx_model` is that model.
A shift that moves the state at the reset, such as `freejoint_pos` or `slope`, shows in the
observation from the first step on. A shift's push adds to the environment's own `xfrc_applied`.
"""

import contextlib
import functools
import inspect
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjxshift.core.task import Task
from mjxshift.errors import UsageError, described, located, unknown_name
from mjxshift.fingerprints import fingerprint
from mjxshift.physics.pytrees import put
from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.tasks.playground.ids import ROBOTS
from mjxshift.tasks.playground.redirection import LOCK, redirected, replaced
from mjxshift.tasks.playground.task import Surveyed, task_of
from mjxshift.tasks.registry import dotted
from shifts.arguments import convert
from shifts.model.mjx_import import mjx

# isort: split
from etils import epath
from mujoco_playground import registry
from mujoco_playground._src import mjx_env

_BACK_END = ("impl", "naconmax", "naccdmax", "njmax")
_HOW_TO_SUPPLY = (
    "Run `git clone https://github.com/google-deepmind/mujoco_menagerie`, in it `git checkout "
    f"{mjx_env.MENAGERIE_COMMIT_SHA[:10]}` (Playground's version), and set the environment "
    "variable MENAGERIE_ROOT to that folder."
)


def stock_task(environment: str, max_episode_steps: int | None = None, **config: Any) -> Task:
    """`config` has the keys of the environment's config: nested, or joined by dots."""
    with located(f"playground:{environment}"):
        defaults = dotted(registry.get_default_config(environment))
        changes = {name: _checked(name, value, defaults) for name, value in dotted(config).items()}
        if changes.get("vision"):
            raise UsageError(
                "'vision' needs MJX's own renderer. mjxshift.with_pixels adds a camera."
            )
        repeat = changes.get("action_repeat")
        changes = {
            name: value
            for name, value in changes.items()
            if name not in _BACK_END and not np.array_equal(value, defaults[name])
        }
        made = _stock(environment, json.dumps(changes, sort_keys=True))
        return task_of(made, max_episode_steps, repeat, environment in ROBOTS)


@jax.tree_util.register_static
class _Stock(Surveyed):
    """Its name, config and code say all of it, so that is what a key or a digest holds."""

    def __init__(self, name: str, changes: str, menagerie: str) -> None:
        super().__init__(_constructed(name, json.loads(changes), menagerie))
        self._name, self._changes, self.code = name, changes, _code_of(self.env)

    def __reduce__(self) -> tuple[Any, ...]:
        return _stock, (self._name, self._changes)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"{self._name} {self._changes} {self.code}"


def _code_of(env: Any) -> str:
    """People edit their clone of Playground, and patch its classes."""
    members = [member for kind in type(env).__mro__ for member in vars(kind).values()]
    with LOCK:
        return fingerprint(list(filter(inspect.isfunction, members))).digest


def _stock(name: str, changes: str) -> Surveyed:
    key = name, changes, _menagerie() if name in ROBOTS else "", jax.enable_x64.value
    if _made(*key).code != _code_of(_made(*key).env):
        _made.cache_clear()
    return _made(*key)


@functools.lru_cache(maxsize=4)
def _made(name: str, changes: str, menagerie: str, x64: bool) -> _Stock:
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


def _checked(name: str, value: Any, defaults: Mapping[str, Any]) -> Any:
    if name not in defaults:
        raise UsageError(unknown_name("argument", name, ["max_episode_steps", *defaults]))
    default = defaults[name]
    if isinstance(default, list | tuple):
        numbers = convert(name, value, np.ndarray)
        if numbers.shape != np.shape(default):
            raise UsageError(f"{name!r} must be a list like {list(default)}, not {value!r}.")
        is_whole = np.asarray(default).dtype.kind == "i" and not np.any(numbers % 1)
        return numbers.astype(int if is_whole else float).tolist()
    return convert(name, value, type(default))
