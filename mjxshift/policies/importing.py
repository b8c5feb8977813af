"""`import_policy`: turns a foreign policy into one that JAX runs and that a file can hold."""

import os
import reprlib
from typing import Any

from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.policies.graph.from_onnx import policy_from_onnx
from mjxshift.policies.policy import Policy
from mjxshift.policies.torch_import import import_torch, is_torch_source
from mjxshift.references import is_instance


def import_policy(source: Any, task: Any = None, observation: str | None = None) -> Policy:
    """Returns `source` as a JAX policy that has been checked against it, and that can be saved."""
    context = None if task is None else TaskSpec.read(task).context()
    spaces = (context.observation_space, context.action_space) if context else (None, None)
    return _converted(source, *spaces, observation)


def _converted(source: Any, observations: Any, actions: Any, observation: str | None) -> Policy:
    """Each kind of source has a branch here. Without a task, the two spaces are None."""
    if is_torch_source(source):
        return import_torch(source, observations, observation)
    if isinstance(source, str | os.PathLike):
        import onnx

        return policy_from_onnx(onnx.load(source))
    if is_instance(source, "onnx:ModelProto"):
        return policy_from_onnx(source)
    raise UsageError(f"No policy can be imported from {reprlib.repr(source)}.")
