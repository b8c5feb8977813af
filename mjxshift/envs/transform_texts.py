"""Transforms as the text of their calls, such as `StackFrames(count=4, axis=0)`, and back.

The text is parsed, never run, and it can name only the library's own transforms.
"""

import ast
import enum
import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mjxshift.envs.cards import ChannelsFirst, RelativeGoal
from mjxshift.errors import UsageError, located, unknown_name
from mjxshift.fingerprints import fingerprint
from mjxshift.json_values import to_json
from mjxshift.wrappers import standard_filters
from mjxshift.wrappers.costs import JointLimitCost, VelocityCost
from mjxshift.wrappers.discretizer import ActionDiscretizer
from mjxshift.wrappers.observe_draws import ObserveDraws

_KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        standard_filters.CastAction,
        standard_filters.CastObservation,
        standard_filters.ClipAction,
        standard_filters.FlattenObservation,
        standard_filters.RescaleAction,
        standard_filters.SelectObservation,
        standard_filters.StackFrames,
        ActionDiscretizer,
        ChannelsFirst,
        JointLimitCost,
        ObserveDraws,
        RelativeGoal,
        VelocityCost,
    )
}
_DISCRETIZER = ("num_intervals", "sampling", "categorical", "action_key", "out_action_key")


def text_of(transform: Any) -> str:
    """Equal transforms have equal texts. One that holds code is named with a digest of that."""
    kind = type(transform)
    if _KINDS.get(kind.__name__) is not kind:
        name = getattr(transform, "__name__", kind.__name__)
        return f"your {name} (code {fingerprint(transform).digest})"
    names = _DISCRETIZER if kind is ActionDiscretizer else inspect.signature(kind).parameters
    arguments = (f"{name}={_literal(name, getattr(transform, name))!r}" for name in names)
    return f"{kind.__name__}({', '.join(arguments)})"


def rebuilt(text: str) -> Any:
    """Returns the transform that `text_of` or `repr` wrote; None for one that holds code."""
    try:
        return read_transform(text)
    except (AttributeError, TypeError, ValueError):
        return None


def read_transform(text: str) -> Any:
    """Returns the transform that a user has typed. Without arguments it needs no brackets."""
    plain = re.sub(r"<class '(?:jax\.)?(?:numpy\.)?(\w+)'>", r"'\1'", text)
    try:
        call: Any = ast.parse(plain.strip().removeprefix("mjxshift."), mode="eval").body
        call = ast.Call(call, [], []) if isinstance(call, ast.Name) else call
        name, arguments = call.func.id, list(map(_value, call.args))
        keywords = {keyword.arg: _value(keyword.value) for keyword in call.keywords}
    except (AttributeError, KeyError, SyntaxError, TypeError, ValueError):
        raise UsageError(
            "A transform's text is a Python call with plain values, such as "
            f'"VelocityCost(limit=1.5)" or "SelectObservation(\'state\')", not {text!r}.'
        ) from None
    if name not in _KINDS:
        raise UsageError(unknown_name("transform", name, sorted(_KINDS)))
    with located(text):
        try:
            return _KINDS[name](*arguments, **keywords)
        except TypeError as error:
            raise UsageError(str(error).replace(".__init__()", "")) from None


def _literal(name: str, value: Any) -> Any:
    if name == "dtype":
        return np.dtype(value).name
    if isinstance(value, enum.Enum):
        return value.name.lower()
    if isinstance(value, slice):
        return slice(*_literal("", [value.start, value.stop, value.step]))
    if isinstance(value, Mapping):
        return {key: _literal("", part) for key, part in value.items()}
    value = to_json(list(value) if isinstance(value, range) else value)
    if name in ("low", "high"):
        return np.asarray(value, float).tolist()
    return tuple(value) if name.endswith("_key") and isinstance(value, list) else value


def _value(node: Any) -> Any:
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    arguments = [ast.literal_eval(argument) for argument in node.args]
    makers: dict[str, Any] = {"slice": slice, "array": np.array, "Array": np.array, "dtype": str}
    return makers[node.func.id](*arguments)  # type: ignore[attr-defined]
