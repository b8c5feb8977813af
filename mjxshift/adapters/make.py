"""The functions that give Gymnasium environments."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from mjxshift.adapters.actors import jax_actor, with_jax_actors
from mjxshift.adapters.blueprint import Blueprint
from mjxshift.adapters.render_modes import VIEW_ARGUMENTS
from mjxshift.adapters.single import GymnasiumEnv
from mjxshift.adapters.vector import GymnasiumVectorEnv, checked_count, read_mode
from mjxshift.core.env import Env
from mjxshift.core.episode_keys import checked_seed, shift_seeds
from mjxshift.core.task import Recipe
from mjxshift.envs.load import native_task
from mjxshift.envs.resolve import TaskLike, resolve
from mjxshift.envs.task_info import Survey
from mjxshift.errors import UsageError
from mjxshift.hosted.building import host
from mjxshift.hosted.resets import FirstSeed
from mjxshift.hosted.shifted import HostedShifts
from shifts.spec import SpecLike

Shifts = Sequence[SpecLike] | None


def make(task_id: TaskLike, seed: int | None = None, **kwargs: Any) -> gymnasium.Env:
    """Returns any task, native or hosted, as a Gymnasium environment.

    `seed` seeds the action space, and the first reset unless that has a seed of its own.
    `kwargs` may hold `shifts`, `transforms`, `engine`, `actor`, `render_mode` and the viewer's
    arguments; all others go to the task.
    """
    env = _make(task_id, seed, seed, **kwargs)
    if seed is not None:
        env.action_space.seed(checked_seed(seed))
    return env


def make_robust(
    task_id: TaskLike, shifts: Shifts = None, seed: int | None = None, **kwargs: Any
) -> gymnasium.Env:
    """As `make`, but `seed` is the pipeline's: it seeds the shifts, and not the task."""
    return _make(task_id, None, seed, shifts=shifts, **kwargs)


def build_pipeline(env: gymnasium.Env, shifts: Shifts, seed: int | None = None) -> gymnasium.Env:
    """Returns an existing Gymnasium environment under `shifts`."""
    if not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"build_pipeline takes a Gymnasium environment, not {env!r}. For an id or a Task, "
            "use make_robust."
        )
    shifts = with_jax_actors(shifts)
    if isinstance(env, GymnasiumEnv) and isinstance(shifts, list | tuple):
        env.take_writes()
        blueprint = env.blueprint
        if blueprint is not None and not blueprint.transforms:
            specs = [*(blueprint.specs or ()), *shifts]
            return env.rebuilt(dataclasses.replace(blueprint, specs=specs), seed)
    return HostedShifts(env, shifts, seed, wait_for_actor=True)


def make_vec(
    task_id: TaskLike,
    num_envs: int,
    shifts: Shifts = None,
    *,
    seed: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    arrays: str = "numpy",
    transforms: Iterable[Any] = (),
    engine: str = "auto",
    actor: Callable[[Any], Any] | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """Returns `num_envs` episodes that advance in one vmapped step, or a hosted task's in a loop.

    `arrays` is `numpy` or `jax`. `seed` stands for that of a first reset that is given none.
    """
    count, mode, transforms = checked_count(num_envs), read_mode(autoreset_mode), tuple(transforms)
    recipe, view = _resolved(task_id, kwargs)
    if recipe.hosted:
        if arrays != "numpy":
            raise UsageError(f"{recipe.name} is hosted, so its arrays are NumPy's.")
        seeds = [None if seed is None else checked_seed(seed) + i for i in range(count)]
        envs = [_adapt(recipe, s, s, shifts, transforms, engine, actor, view) for s in seeds]
        if len({id(env.unwrapped) for env in envs}) < count:
            raise UsageError("One environment cannot fill a batch. Give a function that makes it.")
        vector: VectorEnv = SyncVectorEnv([lambda e=e: e for e in envs], autoreset_mode=mode)  # type: ignore[misc]
    else:
        env, refusal = _blueprint(recipe, shifts, transforms, engine, actor).build()
        if refusal is not None:
            raise refusal
        own_seeds = shift_seeds(shifts or (), None)
        vector = GymnasiumVectorEnv(env, count, seed, own_seeds, mode, arrays, **view)
    if seed is not None:
        vector.action_space.seed(checked_seed(seed))
    return vector


def to_gymnasium(
    env: Env, num_envs: int | None = None, seed: int | None = None, **kwargs: Any
) -> Any:
    """Returns a pure environment as a Gymnasium one or, with `num_envs`, as a vector one.

    `kwargs` may hold `render_mode` and the viewer's arguments, and for a vector environment
    `autoreset_mode` and `arrays`.
    """
    if num_envs is None:
        return GymnasiumEnv(env, seed, seed, **kwargs)
    return GymnasiumVectorEnv(env, num_envs, seed, **kwargs)


def _make(
    task: TaskLike,
    task_seed: int | None,
    shift_seed: int | None,
    /,
    *,
    shifts: Shifts = None,
    transforms: Iterable[Any] = (),
    engine: str = "auto",
    actor: Callable[[Any], Any] | None = None,
    **kwargs: Any,
) -> gymnasium.Env:
    transforms = tuple(transforms)
    recipe, view = _resolved(task, kwargs)
    env = _adapt(recipe, task_seed, shift_seed, shifts, transforms, engine, actor, view)
    if isinstance(env, GymnasiumEnv):
        given = {"shifts": shifts, "transforms": transforms, "actor": actor}
        again = {"task_id": task, "engine": engine} | {k: v for k, v in given.items() if v}
        name = re.sub(r"[^\w:.-]+", "-", recipe.name) or "Task"
        entry_point = "mjxshift.adapters.registration:create"
        env.spec = EnvSpec(
            name, entry_point, order_enforce=False, disable_env_checker=True, kwargs=again | kwargs
        )
    return env


def _resolved(task: TaskLike, kwargs: dict[str, Any]) -> tuple[Recipe, dict[str, Any]]:
    """Returns the task and the viewer's arguments. A hosted task draws itself, so it gets all."""
    if isinstance(task, Env):
        raise UsageError("This is a pure environment already; use mjxshift.to_gymnasium.")
    first: UsageError | None = None
    # A native task may have a `width` or a `camera` of its own, and then it has the first claim.
    for names in ((), ("render_mode",), ("render_mode", *VIEW_ARGUMENTS)):
        view = {name: kwargs[name] for name in names if name in kwargs}
        if names and not view:
            continue
        try:
            recipe = resolve(task, {k: v for k, v in kwargs.items() if k not in view})
        except UsageError as error:
            first, last = first or error, error
            continue
        if not recipe.hosted:
            return recipe, view | {"render_mode": kwargs.get("render_mode")}
        if first is not None:
            raise first
        return recipe, {}
    raise last


def _adapt(
    recipe: Recipe,
    task_seed: int | None,
    shift_seed: int | None,
    shifts: Shifts,
    transforms: tuple[Any, ...],
    engine: str,
    actor: Callable[[Any], Any] | None,
    view: dict[str, Any],
) -> gymnasium.Env:
    if not recipe.hosted:
        blueprint = _blueprint(recipe, shifts, transforms, engine, actor)
        return GymnasiumEnv(blueprint, task_seed, shift_seed, **view)
    if engine != "auto":
        raise UsageError(f"{recipe.name} is hosted: its own code runs it, not an engine.")
    env = host(
        recipe,
        with_jax_actors(shifts),
        transforms,
        seed=shift_seed,
        actor=jax_actor(actor),
        wait_for_actor=actor is None,
    )
    return env if task_seed is None else FirstSeed(env, task_seed)


def _blueprint(
    recipe: Recipe,
    shifts: Shifts,
    transforms: tuple[Any, ...],
    engine: str,
    actor: Callable[[Any], Any] | None,
) -> Blueprint:
    survey, transforms = Survey(native_task(recipe)), (*recipe.transforms, *transforms)
    return Blueprint(survey, with_jax_actors(shifts), transforms, engine, jax_actor(actor))
