"""Finds the policy that a user names."""

import inspect
import os
from pathlib import Path
from typing import Any

from mjxshift.errors import UsageError, described
from mjxshift.files import PathLike
from mjxshift.policies.brax_networks import is_brax
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.file_kinds import ONNX, SAFETENSORS, kind_of, suffix_of
from mjxshift.policies.files import RUN_POLICY, load_policy
from mjxshift.policies.fitting import as_policy
from mjxshift.policies.jax_import import function_policy, is_linen, policy_from_brax
from mjxshift.policies.onnx_files import import_onnx
from mjxshift.policies.policy import Policy
from mjxshift.policies.scripted import has_script, scripted_policy
from mjxshift.policies.torch_files import TORCH_SUFFIXES, load_script
from mjxshift.references import import_reference, is_reference


def find_policy(source: Any, task_id: str) -> tuple[Policy, str]:
    """Returns a policy and words that say where it is from.

    `source` is a policy, a policy file, an ONNX file, a run's folder, `module:callable`, the name
    of a bundled variant, or None for the task's bundled policy.
    """
    if not isinstance(source, str | os.PathLike | None):
        return _as_policy(source), getattr(source, "__qualname__", type(source).__name__)
    name, bundled = os.fspath(source or "default"), bundled_policies(task_id)
    asks_for_script = source is None or (name == "scripted" and not os.path.exists(name))
    if asks_for_script and has_script(task_id):
        return scripted_policy(task_id), "Meta-World's script"
    if source is None and name not in bundled:
        raise UsageError(
            f"{task_id} has no bundled policy. Give one as a file or as module:callable; "
            "`mjxshift train` makes one."
        )
    if name in bundled and not (source and os.path.exists(name)):
        return load_policy(bundled[name]), f"bundled ({name})"
    if is_reference(name) and not os.path.exists(name):
        return _as_policy(_imported(name)), name
    if name.partition(":")[0].endswith(".py"):
        raise UsageError(
            f"Name a policy in {name.partition(':')[0]} as module:callable, such as "
            f"{Path(name.partition(':')[0]).stem}:act, with its folder as the current one or on "
            "PYTHONPATH."
        )
    if is_brax(name):
        return policy_from_brax(name), name
    path = Path(name) / RUN_POLICY if Path(name).is_dir() else Path(name)
    if not path.exists() and bundled:
        raise UsageError(f"There is no policy file {path}. Bundled ones: {', '.join(bundled)}.")
    return policy_in_file(path), name


def policy_in_file(path: PathLike) -> Policy:
    """Opens a policy file, an ONNX file or a TorchScript file. No pickle is opened unasked."""
    if suffix_of(path) == ONNX and kind_of(path) != SAFETENSORS:
        return import_onnx(path)
    if suffix_of(path) in TORCH_SUFFIXES and kind_of(path) != SAFETENSORS:
        return as_policy(load_script(Path(path)))
    return load_policy(path)


def _as_policy(source: Any) -> Policy:
    if is_brax(source):
        return policy_from_brax(source)
    return function_policy(source) if is_linen(source) else as_policy(source)


def _imported(reference: str) -> Any:
    """A callable that needs no argument is a factory, which loads the weights when asked to."""
    found = import_reference(reference)
    if not (inspect.isfunction(found) or inspect.isclass(found)):
        return found
    if any(p.default is p.empty for p in inspect.signature(found).parameters.values()):
        return found
    try:
        return found()
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{reference}() fails with {described(error)}.") from error
