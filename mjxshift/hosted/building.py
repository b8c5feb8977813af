"""Builds a hosted task under shifts and transforms."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import gymnasium

from mjxshift.core.task import Recipe, Task
from mjxshift.errors import UsageError
from mjxshift.hosted.shifted import HostedShifts
from mjxshift.wrappers.filter import actor_inside
from shifts import Context
from shifts.spec import SpecLike
from shifts.stack_builder import Warn, warn_user


def host(
    recipe: Recipe,
    shifts: Sequence[SpecLike] | None = (),
    transforms: Iterable[Any] = (),
    *,
    seed: int | None = None,
    actor: Callable[[Any], Any] | None = None,
    warn: Warn = warn_user,
    wait_for_actor: bool = False,
) -> gymnasium.Env:
    """Returns the task under `shifts`, then under the recipe's transforms and `transforms`.

    `seed` begins the shifts' random streams, for as long as `reset` is given none. An attack
    without an `actor` raises `NeedsActor`: at once or, with `wait_for_actor`, at the first reset.
    """
    if isinstance(recipe.task, Task):
        raise UsageError(f"{recipe.name} is a native task; use mjxshift.load or mjxshift.make.")
    transforms = (*recipe.transforms, *transforms)
    actor = actor_inside(actor, transforms)
    env = HostedShifts(recipe.task(), shifts, seed, actor, warn, wait_for_actor)
    return hosted_transforms(env, transforms)


def hosted_context(recipe: Recipe) -> Context:
    """Returns what shifts are resolved against, with only the parameters that act on their own."""
    with released(recipe, host(dataclasses.replace(recipe, transforms=()))) as env:
        simulator = env.get_wrapper_attr("simulator")
        context = simulator.context(env)
    acting = {k: v for k, v in context.parameters.items() if k not in simulator.inert()}
    return dataclasses.replace(context, parameters=acting)


@contextlib.contextmanager
def released(recipe: Recipe, env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Closes `env` afterwards. One that a user gave ready-made stays open, with no edit left."""
    try:
        yield env
    finally:
        if any(isinstance(given, gymnasium.Env) for given in getattr(recipe.task, "args", ())):
            env.get_wrapper_attr("undo_edits")()
        else:
            env.close()


def hosted_transforms(env: gymnasium.Env, transforms: Iterable[Any]) -> gymnasium.Env:
    for transform in transforms:
        if not hasattr(transform, "wrap_hosted"):
            name = getattr(transform, "__name__", type(transform).__name__)
            raise UsageError(
                f"{name} works on pure environments only, and this task is hosted. A transform "
                "for both derives from mjxshift.Filter, or defines wrap_hosted."
            )
        env = transform.wrap_hosted(env)
    return env
