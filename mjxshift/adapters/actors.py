"""Hands adversarial observation shifts the policy that they attack."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from mjxshift.adapters.single import GymnasiumEnv
from mjxshift.adapters.torch_actor import jax_actor
from mjxshift.core.env import wrapper_chain
from mjxshift.errors import UsageError
from mjxshift.hosted.shifted import HostedShifts
from mjxshift.wrappers.filter import HostedFilter, actor_inside
from shifts import ShiftError, is_attack
from shifts.spec import SpecLike, as_spec


def bind_actor(env: gymnasium.Env, actor: Callable[[Any], Any]) -> int:
    """Hands `actor` to each `observation`/`adversarial` shift, and returns how many there are.

    Call it before the first reset, or else give the policy as the shift's `actor` param or as
    `make_robust(..., actor=)`.

    Args:
        env: a single Gymnasium environment.
        actor: the policy to attack. It is a JAX function of one observation, a differentiable
            PyTorch function of a float32 `(1, size)` tensor, or a Stable-Baselines3 model. A
            PyTorch module runs in evaluation mode. The actor sees what the environment returns,
            after the transforms. It cannot be attacked through a transform that has memory, such as
            `StackFrames`.
    """
    if not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"bind_actor takes a single Gymnasium environment, not {env!r}. "
            "Give `actor=` to load or make_vec."
        )
    inner, attacks = jax_actor(actor), 0
    if not callable(inner):
        raise UsageError(f"An actor is a function from an observation to an action, not {actor!r}.")
    for layer in wrapper_chain(env):
        if isinstance(layer, HostedFilter):
            inner = actor_inside(inner, [layer.hooks])
        elif isinstance(layer, HostedShifts | GymnasiumEnv):
            attacks += layer.bind_actor(inner)
    return attacks


def with_jax_actors(specs: Sequence[SpecLike]) -> list[SpecLike]:
    """Returns a copy of a list of shifts. Whatever is wrong in it is left for the build to name."""
    return list(map(_with_jax_actor, specs))


def _with_jax_actor(given: Any) -> Any:
    try:
        spec = as_spec(given)
    except ShiftError:
        return given
    params = dict(spec.params)
    if is_attack(spec) and "actor" in params:
        params["actor"] = jax_actor(params["actor"])
    return dataclasses.replace(spec, params=params)
