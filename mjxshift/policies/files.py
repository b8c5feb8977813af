"""A policy file is a safetensors file. Opening one runs no code that the file chooses.

Its tensors are the weights and the observation statistics. Everything else is JSON in the metadata
entry `mjxshift`, with these keys:

- `version` is the version of the format. It is 2 for a policy that is stored as a graph, or that
  has transforms, a frame stack or SAC's gSDE. Otherwise it is 1.
- `policy` is the architecture. That of an imported network is a graph: a list of ONNX's operators,
  whose meaning never changes.
- `origin` says how the policy was made.
- `task`, `task_class`, `task_args`, `start` and `transforms` record what it was trained on.
- `caveats` are warnings, such as those of its import, that are repeated wherever it runs.

A file is refused on a task with another number of discrete actions. On a task with other action
bounds, an MLP or a Stable-Baselines3 import gives a warning.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from mjxshift.envs.transform_texts import rebuilt
from mjxshift.errors import UsageError
from mjxshift.files import PathLike, refuse_to_overwrite, write_atomically
from mjxshift.policies.file_kinds import ARCHIVE, SAFETENSORS, check_kind, kind_of, suffix_of
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.graph.evaluator import OPERATORS
from mjxshift.policies.graph.graph import PolicyGraph
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.jax_import import graph_for_file
from mjxshift.policies.mlp import ClippedMlpPolicy, MlpPolicy
from mjxshift.policies.policy import ConstantPolicy, Policy
from mjxshift.policies.provenance import (
    Provenance,
    needed_transforms,
    provenance_of,
    with_provenance,
)
from mjxshift.policies.sb3_graph import BoundedGraphPolicy
from mjxshift.policies.vision import VisionPolicy

FORMAT_VERSION = 2
"""Only a file that a reader of version 1 would misread has it: one with transforms, or with an
architecture that it does not know."""
RUN_POLICY = "policy.safetensors"
"""The policy in the folder of a training run."""
PYTHON_ORIGIN = "mjxshift.train: "

# A file names its architecture by one of these, so opening it never imports code of its choosing.
_VERSION_1 = {"mlp": MlpPolicy, "constant": ConstantPolicy, "vision": VisionPolicy}
ARCHITECTURES = _VERSION_1 | {
    "clipped_mlp": ClippedMlpPolicy,
    "frame_stack": FrameStackPolicy,
    "graph": GraphPolicy,
    "bounded_graph": BoundedGraphPolicy,
}


def save_policy(
    policy: Any, path: PathLike, *, task: str = "", origin: str = "", overwrite: bool = False
) -> None:
    """Writes a policy file, with all that the policy records of its training.

    Args:
        policy: a trained, loaded or imported policy. JAX code, such as a function or a Flax module,
            is imported first, as by `import_policy`.
        path: the file to write, usually ending in `.safetensors`.
        task: the id of the task that the policy is for, by default the one that it records. JAX
            code gets the shape of its observation from this task.
        origin: a note on how the policy was made.
        overwrite: whether an existing file may be replaced.
    """
    refuse_to_overwrite(path, overwrite)
    if type(policy) not in ARCHITECTURES.values():
        policy = graph_for_file(policy, task)
    tensors: dict[str, np.ndarray] = {}
    provenance = provenance_of(policy)
    is_plain = type(policy) in _VERSION_1.values() and not provenance.transforms
    description = {
        "version": 1 if is_plain else FORMAT_VERSION,
        "task": task or provenance.task,
        "origin": origin,
        "task_class": "" if task not in ("", provenance.task) else provenance.task_class,
        "task_args": provenance.task_args,
        "start": provenance.start,
        "transforms": provenance.texts,
        "caveats": provenance.caveats,
        "policy": _described(policy, "", tensors),
    }
    write_atomically(path, safetensors.numpy.save(tensors, {"mjxshift": json.dumps(description)}))


def load_policy(path: PathLike) -> Policy:
    """Returns the policy in a file that `save_policy`, `train` or `mjxshift import` wrote.

    Args:
        path: the `.safetensors` file. Another library's file needs `import_policy` instead.
    """
    description, tensors = _read(path)
    try:
        policy = _rebuilt(description["policy"], tensors)
        return with_provenance(policy, noted_provenance(description, policy))
    except UsageError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"The policy file {path} is damaged ({error!r}).") from error


def describe_policy(path: PathLike) -> dict[str, Any]:
    """Returns the `task` and the `origin` that a policy file notes."""
    description, _ = _read(path)
    return {name: description.get(name, "") for name in ("task", "origin")}


def noted_provenance(description: Mapping[str, Any], policy: Policy) -> Provenance:
    noted, origin = description, description.get("origin", "")
    if "transforms" in description:
        transforms = tuple(rebuilt(text) or text for text in description["transforms"])
    else:
        # The first release noted a run's configuration in the origin, and nowhere else.
        configuration = origin.removeprefix(PYTHON_ORIGIN)
        noted = json.loads(configuration) if configuration != origin else {}
        texts = [text for text in noted.get("transforms", ()) if "AutoReset" not in text]
        transforms = needed_transforms(policy, [rebuilt(text) or text for text in texts])
    arguments, start = (dict(noted.get(name, {})) for name in ("task_args", "start"))
    caveats = tuple(map(str, description.get("caveats", ())))
    task, task_class = (str(description.get(name, "")) for name in ("task", "task_class"))
    return Provenance(task, arguments, start, transforms, caveats, task_class)


def _read(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if kind_of(path) == ARCHIVE and suffix_of(path) == ARCHIVE:
        raise UsageError(
            f"{path} is no mjxshift policy file. A Stable-Baselines3 checkpoint is a pickle, which "
            "can run code; if you trust it, convert it with `mjxshift import` or `import-sb3`."
        )
    check_kind(path, SAFETENSORS)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads((file.metadata() or {})["mjxshift"])
            version = int(description["version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is not a whole mjxshift policy file ({error}). Another library's file "
            "needs `mjxshift import` first; pass any other policy as module:callable."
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
    if isinstance(tree, PolicyGraph):
        return {"graph": tree.to_json(), **_described(tree.weights, path, tensors)}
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
    if "graph" in described:
        graph = PolicyGraph.from_json(described["graph"], parts)
        if unknown := sorted({node.op for node in graph.nodes} - OPERATORS.keys()):
            raise UsageError(f"The policy needs {', '.join(unknown)}; upgrade mjxshift to run it.")
        return graph
    if "architecture" not in described:
        return parts
    settings = {name: _hashable(value) for name, value in described["settings"].items()}
    return ARCHITECTURES[described["architecture"]](**parts, **settings)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
