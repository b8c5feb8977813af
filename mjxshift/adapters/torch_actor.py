"""A PyTorch function as an actor that JAX can differentiate, by calls to the host."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError


def jax_actor(actor: Any) -> Any:
    """Returns `actor` as JAX can differentiate it, if it may be PyTorch's."""
    return _EitherActor(actor) if callable(actor) and "torch" in sys.modules else actor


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
