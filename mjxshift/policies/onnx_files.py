"""An ONNX model is read with the extra `onnx`. Weights in a separate file must lie beside it.

The inputs are matched to the task as follows:

- The batch dimension may be fixed, open or absent. The policy computes one row. Only if the model's
  constants have a row for each member of the batch is the whole batch computed for each episode.
- A model in float16 or float64 is computed in float32.
- An input that is recurrent state gets zeros at the start of an episode, and then its output of the
  step before. Such pairs are found from the LSTM, GRU or RNN itself, or from names such as `h_in`
  and `h_out`, or `state` and `next_state`. Failing that they are paired in order, with a warning.
- If there are several other inputs, each gets the observation's entry of its name. An input that
  the action does not depend on, such as a motion's `time_step`, is dropped.
- An observation may be flat where the input is not, and the other way round. Otherwise the shapes
  must agree, so an image with its channels last is refused by a model that takes them first.

The action is found among the outputs as follows:

- Of several outputs, it is the one that is named as an action, or the only one that is not a value,
  a log-probability or a deviation, or the first of Stable-Baselines3's three. Otherwise the import
  asks you for `action=` (`--action NAME`).
- If the output has a score for each discrete action, the best is taken, and an attack aims at the
  scores.
- If it is whole numbers, they are the discrete action. They have no gradient, so attacks are
  skipped.
"""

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
        return _of_model(model, action)
    except UsageError as error:
        raise UsageError(f"Cannot import {name}. {error}") from error
    except Exception as error:  # A damaged model can break any of the steps, in any way.
        raise UsageError(f"Cannot import {name}. It is damaged ({error!r}).") from error


@functools.lru_cache(maxsize=4)
def _of_content(content: bytes, action: str | None) -> GraphPolicy:
    """A file that is evaluated again and again is checked once."""
    import onnx

    return _of_model(onnx.load_from_string(content), action)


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


def _of_model(model: Any, action: str | None) -> GraphPolicy:
    """A model that mjxshift has exported notes what a policy file does."""
    policy = policy_from_onnx(model, action)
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
