"""The part of `import_policy` that takes PyTorch and Stable-Baselines3."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium

from mjxshift.errors import UsageError
from mjxshift.policies.file_kinds import suffix_of
from mjxshift.policies.policy import Policy
from mjxshift.policies.sb3 import import_model
from mjxshift.policies.sb3_model import sb3_agent
from mjxshift.policies.torch_files import BUILD_IT, TORCH_SUFFIXES, load_exported, load_script
from mjxshift.policies.torch_modules import TORCH_MODULE
from mjxshift.references import is_instance
from shifts.spaces import shapes_in

_PROGRAM = "torch.export:ExportedProgram"


def is_torch_source(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return suffix_of(source) in TORCH_SUFFIXES
    is_code = is_instance(source, TORCH_MODULE) or is_instance(source, _PROGRAM)
    return is_code or sb3_agent(source) is not None or _holds_tensors(source)


def import_torch(source: Any, observations: gymnasium.Space | None, entry: str | None) -> Policy:
    """`observations` are a task's, if there is one, and `entry` names one of a dict of them."""
    example: tuple[Any, ...] = ()
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        is_exported = suffix_of(path) == ".pt2"
        source, example = load_exported(path) if is_exported else (load_script(path), ())
    elif is_instance(source, _PROGRAM):
        source, example = source.module(), (source.example_inputs or [()])[0]
    elif isinstance(source, Mapping):
        raise UsageError(f"A state_dict or a checkpoint holds weights, but no network. {BUILD_IT}")
    if entry is not None and isinstance(observations, gymnasium.spaces.Dict):
        observations = observations[entry]
    if (agent := sb3_agent(source)) is not None:
        return import_model(agent, observations)
    from mjxshift.policies.pytorch.modules import module_policy

    return module_policy(source, None if observations is None else shapes_in(observations), example)


def _holds_tensors(source: Any) -> bool:
    return isinstance(source, Mapping) and any(
        is_instance(part, "torch:Tensor") or _holds_tensors(part) for part in source.values()
    )
