"""`make_bb`: a black box around any task, with any Gymnasium wrappers in between."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium

from mjxshift.adapters.black_box.time_wrappers import TimeAwareObservation
from mjxshift.adapters.make import make
from mjxshift.adapters.registration import has_gymnasium_original
from mjxshift.call_orders import also_in_order
from mjxshift.core.recipe import Recipe
from mjxshift.core.task import Task
from mjxshift.envs.resolve import VIEW_ARGUMENTS, TaskLike, resolve
from mjxshift.errors import UsageError
from mjxshift.references import import_reference
from mjxshift.tasks.originals.ids import original_id, was_hosted
from mjxshift.tasks.primitive_variants.interface import RawInterface
from mjxshift.wrappers.black_box.config import (
    SECTIONS,
    config_for,
    read_black_box_options,
    take_layers,
)
from mjxshift.wrappers.black_box.hosted import HostedBlackBox, interface_of, time_limit_of
from mjxshift.wrappers.black_box.transform import BlackBox
from primitives.options import is_number


@also_in_order(
    2,
    (*SECTIONS, "time_limit", "fallback_max_steps"),
    lambda rest, keywords: len(rest) > 1 or isinstance(rest[0], Mapping),
)
def make_bb(
    base_env_id: TaskLike, wrappers: Iterable[Any], seed: int | None = None, **kwargs: Any
) -> gymnasium.Env:
    """Returns a Gymnasium environment whose action is a movement primitive's parameter vector.

    Observations that are dicts are flattened. As in Fancy Gym, the five configuration dictionaries
    and then the two limits may also follow `wrappers` without their names.

    Args:
        base_env_id: An id, a `Task` or a Gymnasium environment.
        wrappers: Classes, innermost first. One is the task's interface, and the others are
            Gymnasium wrappers. With a `RawInterface` an episode runs as one compiled scan, unless a
            Gymnasium wrapper other than `FlattenObservation` puts it in a Python loop. A
            `RawInterfaceWrapper` always runs in that loop, and gets the original environment of
            Gymnasium, DeepMind Control or Meta-World in place of the native task.
        seed: As for `make`.
        **kwargs: The five configuration dictionaries, `mp_config_override`, and whatever `make`
            takes. `mp_type` is as for `BlackBox`. `time_limit` is the length of an episode in
            seconds, and `fallback_max_steps` limits the steps of a task that has no limit of its
            own.
    """
    if isinstance(wrappers, str) or not isinstance(wrappers, Iterable):
        raise UsageError(f"`wrappers` is a list of classes, such as [MPWrapper], not {wrappers!r}.")
    task: Any = functools.partial(black_box_recipe, base_env_id, tuple(wrappers), ())
    task.__name__ = base_env_id if isinstance(base_env_id, str) else "BlackBox"
    return make(task, seed, **kwargs)


def black_box_recipe(
    base: TaskLike,
    wrappers: Sequence[Any],
    layers: Sequence[Mapping[str, Any]],
    /,
    mp_type: str | None = None,
    time_limit: float | None = None,
    fallback_max_steps: int | None = None,
    **kwargs: Any,
) -> Recipe:
    """`layers` override the interface's configuration, and those in `kwargs` override them."""
    layers = (*layers, *take_layers(kwargs))
    _check_limits(layers, time_limit, fallback_max_steps)
    wrappers = [_read_wrapper(wrapper) for wrapper in wrappers]
    native = [wrapper for wrapper in wrappers if _is_a(wrapper, RawInterface)]
    # The black box flattens observations itself.
    others = set(wrappers) - {*native, gymnasium.wrappers.FlattenObservation}
    if native and not others:
        recipe = resolve(base, kwargs)
        task = recipe.task
        if time_limit is not None and isinstance(task, Task):
            steps = _steps_in(time_limit, task.control_period(task.make_model()))
            task = dataclasses.replace(task, max_episode_steps=steps)
        black_box = BlackBox(native[-1], mp_type, *layers)
        return dataclasses.replace(recipe, task=task).with_transforms(black_box)
    recipe = _adapted(base, kwargs) if native else _hosted(base, kwargs)
    loop = _PythonLoop(wrappers, mp_type, layers, time_limit, fallback_max_steps)
    return recipe.with_transforms(loop)


@dataclasses.dataclass(frozen=True, eq=False)
class _PythonLoop:
    wrappers: Sequence[Callable[[gymnasium.Env], gymnasium.Env]]
    mp_type: str | None
    layers: Sequence[Mapping[str, Any]]
    time_limit: float | None
    fallback_max_steps: int | None

    def wrap(self, env: Any) -> Any:
        raise UsageError("Gymnasium wrappers cannot go around a pure environment.")

    def wrap_hosted(self, env: gymnasium.Env) -> gymnasium.Env:
        untimed = [one for one in self.wrappers if one is not TimeAwareObservation]
        bare, env = env, _wrapped(env, untimed)
        config = config_for(interface_of(env).mp_config, self.mp_type, *self.layers)
        shows_time = not read_black_box_options(config["black_box_kwargs"]).contextual
        if len(untimed) < len(self.wrappers) and not shows_time:
            env = _wrapped(bare, self.wrappers)
        interface, own = interface_of(env), time_limit_of(env)
        steps = own or self.fallback_max_steps
        if self.time_limit is not None:
            steps = _steps_in(self.time_limit, interface.dt)
            if own is not None and steps > own:
                raise UsageError(
                    f"time_limit is {steps} steps, but the task ends after {own}. Also pass "
                    f"max_episode_steps={steps}."
                )
        if steps != own:
            env = gymnasium.wrappers.TimeLimit(env, int(steps))  # type: ignore[arg-type]
        return HostedBlackBox(env, config).made_by(self, bare)


def _wrapped(env: gymnasium.Env, wrappers: Iterable[Any]) -> gymnasium.Env:
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def _hosted(base: TaskLike, kwargs: Mapping[str, Any]) -> Recipe:
    """A Gymnasium wrapper is written for a suite's own class, so it gets that if there is one."""
    # Only `make` knows what to do with these for a native task.
    own = {name: v for name, v in kwargs.items() if name not in ("render_mode", *VIEW_ARGUMENTS)}
    name = {"Reacher-v2": "Reacher-v4"}.get(base, base) if isinstance(base, str) else ""
    if has_gymnasium_original(name) and "/" not in name:
        return resolve(f"gymnasium:{name}", kwargs)
    if original := original_id(base):
        return resolve(original, kwargs)
    if (recipe := resolve(base, own)).hosted:
        return recipe if len(own) == len(kwargs) else resolve(base, kwargs)
    return _adapted(base, kwargs)


def _adapted(base: TaskLike, kwargs: Mapping[str, Any]) -> Recipe:
    native: dict[str, Any] = {"engine": "mujoco"} if was_hosted(base) else {}
    return Recipe(functools.partial(make, base, **native, **kwargs))


def _is_a(candidate: Any, kind: type) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, kind)


def _read_wrapper(given: Any) -> Any:
    wrapper = import_reference(given) if isinstance(given, str) else given
    if not callable(wrapper):
        raise UsageError(f"Each of `wrappers` is a class, or a function, not {given!r}.")
    return wrapper


def _steps_in(seconds: float, dt: float | None) -> int:
    if dt is None or round(seconds / dt) < 1:
        raise UsageError(f"A time_limit of {seconds:g} s holds no step of this task.")
    return round(seconds / dt)


def _check_limits(layers: Sequence[Mapping[str, Any]], seconds: Any, steps: Any) -> None:
    if steps is not None and not (is_number(steps) and steps == int(steps) and steps >= 1):
        raise UsageError(f"fallback_max_steps must be a whole number, 1 or more, not {steps!r}.")
    if seconds is None:
        return
    if not is_number(seconds):
        raise UsageError(f"time_limit must be a number of seconds, not {seconds!r}.")
    duration = config_for({}, "ProMP", *layers)["traj_gen_kwargs"].get("duration", seconds)
    if not (is_number(duration) and math.isclose(duration, seconds)):
        raise UsageError(
            f"traj_gen_kwargs['duration'] is {duration!r}, but time_limit is {seconds:g}. Make "
            "them equal, or leave the first out."
        )
