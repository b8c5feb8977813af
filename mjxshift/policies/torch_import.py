"""An import from PyTorch records the operators that one call runs, those of hooks included.

It takes a `torch.nn.Module`, a scripted or traced TorchScript module, a program of `torch.export`,
or a file of the last two kinds. It needs PyTorch, but no extra. The module gets a batch of one
observation or, if it fails on that, one observation without a batch. The observation's size comes
from the task. Without a task, the module must take only one size. Floats of any precision become
float32. The action is what `forward` returns, and of scores for discrete actions the best is taken.

Linear, convolutional, recurrent and attention layers are covered, as are pooling, normalisation,
the usual activations, arithmetic, reductions and indexing, also in place. Transposed convolutions,
interpolation, sorting and shapes that depend on the observation are not, but `evaluate` can still
call such a module on the host.

These sources are refused too:

- A module that takes a Python value out of a tensor that depends on the observation, as `if`,
  `assert`, `item` and `numpy` do. Use `torch.where` instead. A module that was traced before has
  frozen its branches already, and is imported as it acts with those.
- A module that draws random numbers, also through dropout that was traced in training mode. Give
  one that returns the distribution's mean.
- A module with state that is not found as its memory, such as a Python counter, a tensor that
  begins as `None` or a buffer that nothing resets. Hold the state in buffers, and add a `reset`.
- A function or a method, such as rsl_rl's `act_inference`. Give a module instead, such as
  `torch.nn.Sequential(normalizer, actor)`.
- A `state_dict` or a training checkpoint, which holds no network. Build the module and load the
  weights into it.
- A file with a pickled module. Open it yourself with `torch.load`, if you trust it.

A TorchScript file is a program for PyTorch's interpreter, and is opened without Python's `pickle`.
A `.pt2` file can run any code when it is opened, so only an import takes one, and never `--policy`.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium

from mjxshift.errors import UsageError
from mjxshift.policies.file_kinds import TORCH_SUFFIXES, suffix_of
from mjxshift.policies.policy import Policy
from mjxshift.policies.sb3 import import_model
from mjxshift.policies.sb3_model import sb3_agent
from mjxshift.policies.torch_files import BUILD_IT, EXPORTED_PROGRAM, load_exported, load_script
from mjxshift.policies.torch_modules import TORCH_MODULE
from mjxshift.references import is_instance
from shifts.spaces import shapes_in


def is_torch_source(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return suffix_of(source) in TORCH_SUFFIXES
    is_code = is_instance(source, TORCH_MODULE) or is_instance(source, EXPORTED_PROGRAM)
    return is_code or sb3_agent(source) is not None or _holds_tensors(source)


def import_torch(source: Any, observations: gymnasium.Space | None, entry: str | None) -> Policy:
    """`observations` are a task's, if there is one, and `entry` names one of a dict of them."""
    example: tuple[Any, ...] = ()
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        is_exported = suffix_of(path) == ".pt2"
        source, example = load_exported(path) if is_exported else (load_script(path), ())
    elif is_instance(source, EXPORTED_PROGRAM):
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
