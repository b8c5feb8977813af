"""Turns a Stable-Baselines3 checkpoint into a policy that JAX runs.

Its files are pickles, which can run code when they are opened: import only those that you trust.
"""

import pickle
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.policies.mlp import ACTIVATIONS, MlpPolicy
from mjxshift.tasks.registry import require_extra

_PROBES = 256
# Float32 sums in another order differ by about 1e-6; a wrong layer is off by order one.
_TOLERANCE = 1e-3
_TORCH_ACTIVATIONS = {name.replace("_", ""): name for name in ACTIVATIONS}


def import_sb3(checkpoint: PathLike, vecnormalize: PathLike | None = None) -> MlpPolicy:
    """Returns the deterministic policy of a PPO, A2C, SAC, TD3, DDPG or DQN checkpoint.

    `vecnormalize` is the saved `VecNormalize` that it was trained under, if any. The result has
    been checked against the checkpoint's own `predict`.
    """
    require_extra("sb3", "Importing a Stable-Baselines3 checkpoint")
    source = _load_policy(Path(checkpoint))
    normalizer = None if vecnormalize is None else _load_normalizer(Path(vecnormalize), source)
    policy = _converted(source, normalizer)
    _check(policy, source, normalizer)
    return policy


def _load_policy(path: Path) -> Any:
    from stable_baselines3.common.save_util import load_from_zip_file

    if not (path.is_file() or path.with_name(f"{path.name}.zip").is_file()):
        raise UsageError(f"There is no checkpoint {path}.")
    # Schedules are pickled functions, which another Python version cannot open.
    unused = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf"), 0.0)
    try:
        with warnings.catch_warnings(action="ignore"):
            data, parameters, _ = load_from_zip_file(path, custom_objects=unused, device="cpu")
        arguments = dict(data["policy_kwargs"])
        if data.get("use_sde"):
            arguments["use_sde"] = True
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda _: 0.0, **arguments)
        policy.load_state_dict(parameters["policy"])
    except Exception as error:
        raise UsageError(f"{path} is not a whole Stable-Baselines3 checkpoint: {error}") from error
    return policy


def _load_normalizer(path: Path, source: Any) -> Any:
    from stable_baselines3.common.vec_env import VecNormalize

    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:
        raise UsageError(f"Cannot open {path} as a saved VecNormalize: {error}") from error
    if not isinstance(normalizer, VecNormalize):
        raise UsageError(f"{path} holds a {type(normalizer).__name__}, not a VecNormalize.")
    if _shapes(normalizer.observation_space) != _shapes(source.observation_space):
        raise UsageError(f"{path} is for other observations than the checkpoint takes.")
    return normalizer


def _shapes(space: gymnasium.Space) -> dict[str | None, tuple[int, ...]]:
    parts: Any = space.spaces if isinstance(space, gymnasium.spaces.Dict) else {None: space}
    if not all(isinstance(part, gymnasium.spaces.Box) for part in parts.values()):
        raise UsageError(f"Only observations of real numbers can be imported, not {space}.")
    return {key: part.shape for key, part in parts.items()}


def _converted(source: Any, normalizer: Any) -> MlpPolicy:
    modules, squashed = _actor_modules(source)
    linear = [module for module in modules if type(module).__name__ == "Linear"]
    others = {type(module).__name__ for module in modules} - {"Linear"}
    activations = {_TORCH_ACTIVATIONS.get(name.lower()) for name in others} or {"identity"}
    if None in activations or len(activations) > 1:
        raise _not_an_mlp(f"layers of {', '.join(sorted(others))}")
    shapes, space = _shapes(source.observation_space), source.action_space
    mean, std, clip = map(
        np.concatenate, zip(*(_scaling(normalizer, *item) for item in shapes.items()), strict=True)
    )
    head: dict[str, Any]
    if isinstance(space, gymnasium.spaces.Box):
        head = {"low": space.low, "high": space.high, "head": "squash" if squashed else "clip"}
    elif isinstance(space, gymnasium.spaces.Discrete | gymnasium.spaces.MultiDiscrete):
        counts = np.asarray(space.nvec if hasattr(space, "nvec") else space.n, np.int32)
        head = {
            "low": 0 * counts,
            "high": counts - 1,
            "head": "choice",
            "choices": tuple(counts.ravel().tolist()),
        }
    else:
        raise _not_an_mlp(f"the action space {space}")
    policy = MlpPolicy(
        tuple(layer.weight.detach().numpy().T for layer in linear),
        tuple(layer.bias.detach().numpy() for layer in linear),
        mean,
        std,
        clip,
        activation=str(activations.pop()),
        obs_keys=tuple(key for key in shapes if key is not None),
        **head,
    )
    return jax.tree.map(
        lambda a: np.asarray(a, np.float32 if a.dtype.kind == "f" else a.dtype), policy
    )


def _actor_modules(source: Any) -> tuple[list[Any], bool]:
    """Returns the actor's layers, and whether a tanh then maps their output onto the bounds."""
    actor = getattr(source, "actor", source)
    extractor = getattr(source, "pi_features_extractor", None) or getattr(
        actor, "features_extractor", None
    )
    has_weights = extractor is not None and any(True for _ in extractor.parameters())
    if has_weights or hasattr(source, "lstm_actor"):
        raise _not_an_mlp("a feature extractor with weights, or a memory")
    if hasattr(source, "mlp_extractor"):
        return [*source.mlp_extractor.policy_net, source.action_net], source.squash_output
    if hasattr(actor, "latent_pi"):
        if type(actor.mu).__name__ != "Linear":
            raise _not_an_mlp("a clipped mean, as SAC with gSDE has")
        return [*actor.latent_pi, actor.mu], True
    if hasattr(actor, "mu"):
        return list(actor.mu)[:-1], True
    if hasattr(source, "q_net"):
        return list(source.q_net.q_net), False
    raise _not_an_mlp(f"a {type(source).__name__}")


def _scaling(normalizer: Any, key: str | None, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the mean, the standard deviation and the clip of each number of an observation."""
    parts = [0.0, 1.0, np.inf]
    if (
        normalizer is not None
        and normalizer.norm_obs
        and (key is None or key in normalizer.norm_obs_keys)
    ):
        moments = normalizer.obs_rms if key is None else normalizer.obs_rms[key]
        parts = [moments.mean, np.sqrt(moments.var + normalizer.epsilon), normalizer.clip_obs]
    return np.array([np.broadcast_to(part, shape).ravel() for part in parts])


def _not_an_mlp(what: str) -> UsageError:
    return UsageError(
        f"The checkpoint has {what}, which cannot be imported. Pass the loaded model to `evaluate` "
        "as it is: it then runs on the host."
    )


def _check(policy: MlpPolicy, source: Any, normalizer: Any) -> None:
    shapes = _shapes(source.observation_space)
    spread = np.geomspace(0.1, 10, _PROBES)[:, None] * policy.obs_std
    flat = policy.obs_mean + spread * np.random.default_rng(0).normal(size=spread.shape)
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(flat.astype(np.float32), ends[:-1], 1), strict=True)
    batch = {key: part.reshape(-1, *shape) for (key, shape), part in parts}
    obs = batch.get(None, batch)
    expected, _ = source.predict(
        normalizer.normalize_obs(obs) if normalizer else obs, deterministic=True
    )
    errors = np.abs(jax.vmap(policy)(obs) - expected) / np.maximum(
        np.abs(policy.high - policy.low), 1
    )
    # Rounding may tip a choice between two logits that are all but equal.
    worst = np.quantile(errors, 0.99 if policy.head == "choice" else 1)
    if not worst < _TOLERANCE:
        raise _not_an_mlp(
            f"a part that makes its actions differ by {worst:.2g} from a plain network's"
        )
