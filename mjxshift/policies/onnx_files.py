"""Opens an ONNX file as a policy."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.policies.file_kinds import ONNX, check_kind
from mjxshift.policies.files import noted_provenance
from mjxshift.policies.graph.from_onnx import policy_from_onnx
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.provenance import provenance_of, with_provenance
from mjxshift.tasks.registry import require_extra


def import_onnx(source: Any, action: str | None = None) -> GraphPolicy:
    """Takes a path or an `onnx.ModelProto`. `action` names the output that is the action."""
    is_path = not hasattr(source, "graph")
    if is_path:
        check_kind(source, ONNX)
    require_extra("onnx", "Importing an ONNX policy")
    model = _loaded(source) if is_path else source
    name = source if is_path else "the ONNX model"
    try:
        if is_path:
            return _of_content(model.SerializeToString(), action)
        return _with_notes(policy_from_onnx(model, action=action), model)
    except UsageError as error:
        raise UsageError(f"Cannot import {name}. {error}") from error
    except Exception as error:  # A damaged model can break any of the steps, in any way.
        raise UsageError(f"Cannot import {name}. It is damaged ({error!r}).") from error


@functools.lru_cache(maxsize=4)
def _of_content(content: bytes, action: str | None) -> GraphPolicy:
    """A file that is evaluated again and again is checked once."""
    import onnx

    model = onnx.load_from_string(content)
    return _with_notes(policy_from_onnx(model, action=action), model)


def _loaded(path: PathLike) -> Any:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise UsageError(
            f"{path} is cut short, damaged or no ONNX model. Export or copy it again."
        ) from error
    try:
        onnx.load_external_data_for_model(model, str(Path(path).parent))
    except Exception as error:  # Its errors have no common base.
        raise UsageError(
            f"{path} keeps its weights in another file, which must lie whole beside it: {error}"
        ) from error
    return model


def _with_notes(policy: GraphPolicy, model: Any) -> GraphPolicy:
    """A model that mjxshift has exported notes what a policy file does."""
    text = next((one.value for one in model.metadata_props if one.key == "mjxshift"), None)
    if text is None:
        return policy
    notes = json.loads(text)
    noted = noted_provenance(notes, policy)
    caveats = (*noted.caveats, *provenance_of(policy).caveats)
    if keys := tuple(notes.get("obs_keys", ())):
        # Only a single entry has an input of another name.
        names = tuple(port.name for port in policy.observed)
        policy = policy.replace(obs_keys=keys if len(keys) == 1 else names)
    return with_provenance(policy, dataclasses.replace(noted, caveats=caveats))
