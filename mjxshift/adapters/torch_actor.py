"""A PyTorch function as an actor that JAX can differentiate, by calls to the host."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.policy import for_evaluation
from mjxshift.policies.sb3_model import Sb3Model, sb3_agent
from mjxshift.policies.sb3_pipeline import WHOLE
from mjxshift.policies.torch_modules import TORCH_MODULE, TorchModules, as_numpy, like
from mjxshift.references import is_instance


def jax_actor(actor: Any) -> Any:
    """Returns `actor` as JAX can differentiate it, if it may be PyTorch's."""
    if (agent := sb3_agent(actor)) is not None:
        return _TorchActor(_Sb3Actor(Sb3Model(agent)))
    actor = for_evaluation(actor)
    return _EitherActor(actor) if callable(actor) and "torch" in sys.modules else actor


class _TorchActor:
    """Takes a function of a (1, size) tensor, and runs it in evaluation mode."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function, self._modules = function, TorchModules(function)

    def __call__(self, obs: Any) -> Any:
        action = self._forward(np.zeros(obs.shape, np.float32))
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
        with self._modules.evaluating():
            return as_numpy(self._tensors(obs)[1]).astype(np.float32)

    def _pull(self, obs: Any, weights: Any) -> np.ndarray:
        with self._modules.evaluating():
            seen, action = self._tensors(obs)
            pulled = sys.modules["torch"].autograd.grad(
                action, seen, action.new_tensor(np.array(weights))
            )
        return pulled[0].numpy()

    def _tensors(self, obs: Any) -> tuple[Any, Any]:
        torch, is_module = sys.modules["torch"], is_instance(self.function, TORCH_MODULE)
        weight = next(self.function.parameters(), None) if is_module else None  # type: ignore[attr-defined]
        # An evaluation loop commonly runs under `no_grad`.
        with torch.inference_mode(False), torch.enable_grad():
            seen = torch.tensor(np.array(obs)).requires_grad_()
            action = self.function(like(weight, seen)[None])[0]
        if not action.requires_grad:
            raise UsageError("The actor's result has no gradient.")
        return seen, action


class _EitherActor(_TorchActor):
    """Only a call tells which library a plain function is written in."""

    def __call__(self, obs: Any) -> Any:
        try:
            with self._modules.evaluating():
                return self.function(obs)
        except Exception as error:
            try:
                return super().__call__(obs)
            except Exception:
                raise error from None


class _Sb3Actor:
    """The deterministic action on the normalised observation, as `predict` gives it.

    Calling the policy itself would draw an action, and normalise nothing.
    """

    def __init__(self, model: Sb3Model) -> None:
        self._model, network = model, model.network
        spaces = network.observation_space, network.action_space
        if not all(isinstance(space, gymnasium.spaces.Box) for space in spaces):
            raise UsageError(
                "A Stable-Baselines3 model is an actor only if its observations and actions are "
                f"arrays of real numbers, not {spaces[0]} and {spaces[1]}. Give a function instead."
            )
        # Whatever is wrong with its statistics is said once, and not at every step.
        model.normalization(warn=True)

    def __call__(self, obs: Any) -> Any:
        network = self._model.network
        if obs.shape[1:] != network.observation_space.shape:
            raise UsageError(
                f"The model takes observations of the shape {network.observation_space.shape}, "
                f"not {tuple(obs.shape[1:])}. An attack cannot aim through VecFrameStack."
            )
        obs = obs.to(network.device)
        for stage in self._model.normalization(warn=False):
            mean, std, clip = obs.new_tensor(stage.scaling[WHOLE])
            obs = ((obs - mean) / std).clamp(-clip, clip)
        action = network._predict(obs, deterministic=True)
        low, high = map(action.new_tensor, (network.action_space.low, network.action_space.high))
        if network.squash_output:
            return low + (action + 1) / 2 * (high - low)
        return action.clamp(low, high)
