"""`import_policy`: turns a foreign policy into one that JAX runs and that a file can hold."""

import dataclasses
import os
import reprlib
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.policies.brax_networks import is_brax_parameters
from mjxshift.policies.entries import check_entry, with_entry
from mjxshift.policies.file_kinds import ARCHIVE, ONNX, check_kind, suffix_of
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.identity import is_stored
from mjxshift.policies.jax_import import is_jax_source, policy_from_jax
from mjxshift.policies.onnx_files import import_onnx
from mjxshift.policies.policy import Policy
from mjxshift.policies.provenance import as_trained, provenance_of, with_provenance
from mjxshift.policies.sb3 import read_checkpoint
from mjxshift.policies.task_spaces import spaces_of
from mjxshift.policies.torch_import import import_torch, is_torch_source
from mjxshift.references import is_instance


class Import(NamedTuple):
    """`is_whole` is False after a warning, and None if a checkpoint may lack its statistics."""

    policy: Policy
    is_whole: bool | None = True


def import_policy(
    source: Any,
    task: Any = None,
    observation: str | None = None,
    *,
    action: str | None = None,
    vecnormalize: PathLike | None = None,
    frame_stack: int | None = None,
    activation: str | None = None,
) -> Policy:
    """Returns another library's policy as a JAX policy, after checking it against its source.

    The result can be saved with `save_policy`. Stable-Baselines3's checkpoints and `torch.export`
    files hold pickles, which can run code, so import only those that you trust.

    Args:
        source: an ONNX file or model; a PyTorch module, a TorchScript file or a `torch.export`
            file; a Stable-Baselines3 model or checkpoint; a JAX function or a Flax module; or
            Brax's inference function, parameters or checkpoint folder.
        task: a task, in any form that `evaluate` takes. The policy is checked against its
            observation and action spaces, and records it as its own.
        observation: the entry of a dict observation that the policy reads. By default it is the
            only entry of the policy's size.
        action: the name of the ONNX model's output that is the action, if that cannot be told.
        vecnormalize: the saved `VecNormalize` of a checkpoint, as for `import_sb3`.
        frame_stack: the number of frames that a checkpoint stacks, as for `import_sb3`.
        activation: the name of the activation function, such as `"relu"`, for Brax's bare
            parameters, which do not record it.
    """
    options = {"action": action, "vecnormalize": vecnormalize, "frame_stack": frame_stack}
    return read_source(source, task, observation, options | {"activation": activation}).policy


def read_source(source: Any, task: Any, observation: str | None, options: dict[str, Any]) -> Import:
    """`options` are the arguments of `import_policy` that only some kinds of source take."""
    spec = None if task is None else TaskSpec.read(task)
    observations, actions = (None, None) if spec is None else spaces_of(spec)
    if observation is not None and observations is not None:
        check_entry(observation, observations)
    given = {name: value for name, value in options.items() if value is not None}
    policy, is_whole = _converted(source, observations, actions, observation, given)
    if observation is not None:
        policy = with_entry(policy, observation)
    if spec is None or observations is None or actions is None:
        return Import(policy, is_whole)
    provenance = provenance_of(policy)
    if (completed := as_trained(spec, provenance)[0]) is not spec:
        observations, actions = spaces_of(completed)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        policy = fitted_policy(policy, observations, actions)
    for doubt in doubts:
        warnings.warn(doubt.message, stacklevel=3)
    noted = dataclasses.replace(provenance, task=provenance.task or spec.recipe.name)
    return Import(with_provenance(policy, noted), False if doubts else is_whole)


def _converted(
    source: Any, observations: Any, actions: Any, observation: str | None, options: dict[str, Any]
) -> Import:
    """Each kind of source has a branch here. Without a task, the two spaces are None."""
    policy: Policy
    suffix = suffix_of(source) if isinstance(source, str | os.PathLike) else None
    if suffix == ONNX or is_instance(source, "onnx:ModelProto"):
        policy = import_onnx(source, *_only(options, "action"))
        for caveat in provenance_of(policy).caveats:
            warnings.warn(caveat, stacklevel=4)
        return Import(policy, not provenance_of(policy).caveats)
    if suffix is not None and os.path.isfile(f"{source}.zip") and not os.path.exists(source):
        source, suffix = Path(f"{source}.zip"), ARCHIVE
    if suffix == ARCHIVE:
        check_kind(source, ARCHIVE)
        return Import(*read_checkpoint(source, *_only(options, "vecnormalize", "frame_stack")))
    if isinstance(source, Policy) and is_stored(source):
        _only(options)
        return Import(source)
    if is_jax_source(source) and not is_torch_source(source):
        given = _only(options, *["activation"] * is_brax_parameters(source))
        policy = policy_from_jax(source, observations, actions, observation, *given)
        return Import(policy, not provenance_of(policy).caveats)
    _only(options)
    if is_torch_source(source):
        recorded = import_torch(source, observations, observation)
        return Import(recorded, not provenance_of(recorded).caveats)
    if suffix is not None:
        if not os.path.isdir(source):
            check_kind(source, "")
        raise UsageError(f"{source} is of no kind that can be imported: {_KINDS}.")
    raise UsageError(f"No policy can be imported from {reprlib.repr(source)}. Give {_KINDS}.")


_KINDS = (
    "an ONNX model (*.onnx), a PyTorch module (*.pt, *.pt2), a Stable-Baselines3 model (*.zip), a "
    "Brax checkpoint's folder with its *_network_config.json, a Flax module or a JAX function"
)


def _only(options: dict[str, Any], *names: str) -> list[Any]:
    """Returns the options that a kind of source takes, and refuses any other."""
    for name in options.keys() - set(names):
        flag = "" if name == "activation" else f" (--{name.replace('_', '-')})"
        raise UsageError(f"`{name}`{flag} does not apply to this kind of policy. Leave it out.")
    return [options.get(name) for name in names]
