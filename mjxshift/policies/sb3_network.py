"""The network of a Stable-Baselines3 policy, as an `MlpPolicy`."""

from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.policies.mlp import ACTIVATIONS, ClippedMlpPolicy, MlpPolicy
from mjxshift.policies.sb3_pipeline import WHOLE, Parts, shapes_of

_TORCH_ACTIVATIONS = {name.replace("_", ""): name for name in ACTIVATIONS}


class NotAnMlpError(Exception):
    """The network needs a graph."""


def converted(source: Any, scaling: Parts) -> MlpPolicy:
    """`scaling` is that of a `Normalize` on the network's own observations."""
    modules, squashed = _actor_modules(source)
    limit = modules.pop().max_val if type(modules[-1]).__name__ == "Hardtanh" else None
    linear = [module for module in modules if type(module).__name__ == "Linear"]
    others = {type(module).__name__ for module in modules} - {"Linear"}
    activations = {_TORCH_ACTIVATIONS.get(name.lower()) for name in others} or {"identity"}
    if None in activations or len(activations) > 1:
        raise NotAnMlpError
    shapes = shapes_of(source.observation_space)
    unscaled = {k: np.multiply.outer([0, 1, np.inf], np.ones(shape)) for k, shape in shapes.items()}
    mean, std, clip = np.hstack([part.reshape(3, -1) for part in (unscaled | scaling).values()])
    fields: dict[str, Any] = _head(source.action_space, squashed) | {
        "weights": tuple(layer.weight.detach().numpy().T for layer in linear),
        "biases": tuple(layer.bias.detach().numpy() for layer in linear),
        "obs_mean": mean,
        "obs_std": std,
        "obs_clip": clip,
        "activation": activations.pop(),
        "obs_keys": tuple(key for key in shapes if key != WHOLE),
    }
    policy = (
        MlpPolicy(**fields) if limit is None else ClippedMlpPolicy(**fields, limit=float(limit))
    )
    return jax.tree.map(
        lambda a: np.asarray(a, np.float32 if a.dtype.kind == "f" else a.dtype), policy
    )


def _head(space: gymnasium.Space, squashed: bool) -> dict[str, Any]:
    if isinstance(space, gymnasium.spaces.Box):
        return {"low": space.low, "high": space.high, "head": "squash" if squashed else "clip"}
    if not isinstance(space, gymnasium.spaces.Discrete | gymnasium.spaces.MultiDiscrete):
        raise NotAnMlpError
    counts = np.asarray(space.nvec if hasattr(space, "nvec") else space.n, np.int32)
    choices = tuple(counts.ravel().tolist())
    return {"low": 0 * counts, "high": counts - 1, "head": "choice", "choices": choices}


def _actor_modules(source: Any) -> tuple[list[Any], bool]:
    """Returns the actor's layers, and whether a tanh then maps their output onto the bounds."""
    actor = getattr(source, "actor", source)
    extractor = getattr(source, "pi_features_extractor", None) or getattr(
        actor, "features_extractor", None
    )
    has_weights = extractor is not None and any(True for _ in extractor.parameters())
    if has_weights or hasattr(source, "lstm_actor"):
        raise NotAnMlpError
    if hasattr(source, "mlp_extractor"):
        return [*source.mlp_extractor.policy_net, source.action_net], source.squash_output
    if hasattr(actor, "latent_pi"):
        # With gSDE the mean is a linear layer and then a clip.
        return [*actor.latent_pi, *(list(actor.mu.children()) or [actor.mu])], True
    if hasattr(actor, "mu"):
        return list(actor.mu)[:-1], True
    if hasattr(source, "q_net"):
        return list(source.q_net.q_net), False
    raise NotAnMlpError
