"""Policies as safetensors files: the leaves are the tensors, and all else is in the metadata."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from mjxshift.errors import UsageError
from mjxshift.files import PathLike, refuse_to_overwrite, write_atomically
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.mlp import ClippedMlpPolicy, MlpPolicy
from mjxshift.policies.policy import ConstantPolicy, Policy
from mjxshift.policies.vision import VisionPolicy

FORMAT_VERSION = 1
RUN_POLICY = "policy.safetensors"
"""The policy in the folder of a training run."""

# A file names its architecture by one of these, so opening it never imports code of its choosing.
ARCHITECTURES = {"mlp": MlpPolicy, "constant": ConstantPolicy, "vision": VisionPolicy}
ARCHITECTURES |= {"clipped_mlp": ClippedMlpPolicy, "frame_stack": FrameStackPolicy}


def save_policy(
    policy: Policy, path: PathLike, *, task: str = "", origin: str = "", overwrite: bool = False
) -> None:
    """Writes `policy`, noting the task that it is for and how it was made."""
    refuse_to_overwrite(path, overwrite)
    tensors: dict[str, np.ndarray] = {}
    description = {
        "version": FORMAT_VERSION,
        "task": task,
        "origin": origin,
        "policy": _described(policy, "", tensors),
    }
    write_atomically(path, safetensors.numpy.save(tensors, {"mjxshift": json.dumps(description)}))


def load_policy(path: PathLike) -> Policy:
    """Returns the policy in a file that `save_policy`, `train` or `import-sb3` wrote."""
    description, tensors = _read(path)
    try:
        return _rebuilt(description["policy"], tensors)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"The policy file {path} is damaged ({error!r}).") from error


def describe_policy(path: PathLike) -> dict[str, Any]:
    """Returns the `task` and the `origin` that a policy file notes."""
    description, _ = _read(path)
    return {name: description.get(name, "") for name in ("task", "origin")}


def _read(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not Path(path).is_file():
        raise UsageError(f"There is no policy file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["mjxshift"])
            version = int(description["version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is not a whole mjxshift policy file ({error}). A Stable-Baselines3 checkpoint "
            "needs `mjxshift import-sb3` first; pass any other policy as module:callable."
        ) from error
    if version > FORMAT_VERSION:
        raise UsageError(f"{path} has the policy format {version}; upgrade mjxshift to read it.")
    return description, tensors


def _described(tree: Any, path: str, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(tree, Policy):
        names: dict[type, str] = {kind: name for name, kind in ARCHITECTURES.items()}
        if type(tree) not in names:
            raise UsageError(f"A {type(tree).__name__} holds code, so no file can hold it.")
        fields = dataclasses.fields(tree)  # type: ignore[arg-type]
        settings = {f.name: getattr(tree, f.name) for f in fields if f.metadata.get("static")}
        parts = {f.name: getattr(tree, f.name) for f in fields if f.name not in settings}
        described = _described(parts, path, tensors)
        return {"architecture": names[type(tree)], "settings": settings, **described}
    if isinstance(tree, Mapping):
        return {"parts": {k: _described(v, f"{path}{k}.", tensors) for k, v in tree.items()}}
    if isinstance(tree, tuple | list):
        return [_described(part, f"{path}{i}.", tensors) for i, part in enumerate(tree)]
    if tree is None:
        return None
    tensors[path[:-1]] = np.array(tree, order="C")
    return path[:-1]


def _rebuilt(described: Any, tensors: Mapping[str, np.ndarray]) -> Any:
    if described is None:
        return None
    if isinstance(described, str):
        return jax.device_put(tensors[described])
    if isinstance(described, list):
        return tuple(_rebuilt(part, tensors) for part in described)
    parts = {name: _rebuilt(part, tensors) for name, part in described["parts"].items()}
    if "architecture" not in described:
        return parts
    settings = {name: _hashable(value) for name, value in described["settings"].items()}
    return ARCHITECTURES[described["architecture"]](**parts, **settings)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
