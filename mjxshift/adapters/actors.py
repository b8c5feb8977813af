"""The policy that an adversarial observation shift attacks, written in JAX or in PyTorch."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.wrappers.filter import actor_inside
from mjxshift.wrappers.transform_hosted import HostedFilter
from shifts import ShiftError, is_attack
from shifts.spec import as_spec


def bind_actor(env: gymnasium.Env, actor: Callable[[Any], Any]) -> int:
    """Hands `actor` to each adversarial observation shift, and returns how many there are.

    It is a JAX function of one observation, or a PyTorch one of a float32 (1, size) tensor.
    """
    if not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"bind_actor takes a single Gymnasium environment, not {env!r}. "
            "Give `actor=` to load or make_vec."
        )
    if not callable(actor):
        raise UsageError(f"An actor is a function from an observation to an action, not {actor!r}.")
    layer: Any = env
    inner, attacks = jax_actor(actor), 0
    while layer is not None:
        if isinstance(layer, HostedFilter):
            inner = actor_inside(inner, [layer.hooks])
        elif hasattr(layer, "bind_actor"):
            attacks += layer.bind_actor(inner)
        layer = layer.env if isinstance(layer, gymnasium.Wrapper) else None
    return attacks


def with_jax_actors(specs: Any) -> Any:
    """Returns a copy of a list of shifts. Whatever is wrong in it is left for the build to name."""
    return list(map(_with_jax_actor, specs)) if isinstance(specs, list | tuple) else specs


def jax_actor(actor: Any) -> Any:
    """Returns `actor` as JAX can differentiate it, if it may be PyTorch's."""
    return _EitherActor(actor) if callable(actor) and "torch" in sys.modules else actor


def _with_jax_actor(given: Any) -> Any:
    try:
        spec = as_spec(given)
    except ShiftError:
        return given
    params = dict(spec.params)
    if is_attack(spec) and "actor" in params:
        params["actor"] = jax_actor(params["actor"])
    return dataclasses.replace(spec, params=params)


@dataclasses.dataclass(frozen=True, eq=False)
class _EitherActor:
    """Only a call tells which library a plain function is written in."""

    function: Callable[[Any], Any]

    def __call__(self, obs: Any) -> Any:
        try:
            return self.function(obs)
        except Exception as error:
            try:
                action = self._forward(np.zeros(obs.shape, np.float32))
            except Exception:
                raise error from None
        return self._differentiable(obs, jax.ShapeDtypeStruct(action.shape, np.float32))

    def _differentiable(self, obs: jax.Array, action: jax.ShapeDtypeStruct) -> jax.Array:
        slope = jax.ShapeDtypeStruct(obs.shape, np.float32)

        @jax.custom_vjp
        def act(seen: jax.Array) -> jax.Array:
            return jax.pure_callback(self._forward, action, seen, vmap_method="sequential")

        def backward(seen: jax.Array, weights: jax.Array) -> tuple[jax.Array]:
            pulled = jax.pure_callback(self._pull, slope, seen, weights, vmap_method="sequential")
            return (pulled,)

        act.defvjp(lambda seen: (act(seen), seen), backward)
        return act(jnp.asarray(obs, np.float32))

    def _forward(self, obs: Any) -> np.ndarray:
        return self._tensors(obs)[1].detach().cpu().numpy().astype(np.float32)

    def _pull(self, obs: Any, weights: Any) -> np.ndarray:
        seen, action = self._tensors(obs)
        pulled = sys.modules["torch"].autograd.grad(
            action, seen, action.new_tensor(np.array(weights))
        )
        return pulled[0].cpu().numpy()

    def _tensors(self, obs: Any) -> tuple[Any, Any]:
        torch = sys.modules["torch"]
        weight = next(getattr(self.function, "parameters", lambda: iter(()))(), None)
        # An evaluation loop commonly runs under `no_grad`.
        with torch.inference_mode(False), torch.enable_grad():
            seen = torch.tensor(np.array(obs), device=getattr(weight, "device", None))
            action = self.function(seen.requires_grad_()[None])[0]
        if not action.requires_grad:
            raise UsageError("The actor's result has no gradient.")
        return seen, action
