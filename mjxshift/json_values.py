"""Settings as JSON, in forms that are the same in every process."""

import contextlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np


def to_json(value: Any) -> Any:
    """Returns strict JSON values. An infinity, a NaN or an object becomes text."""
    if isinstance(value, Mapping):
        return {str(key): to_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(part) for part in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_json, value), key=repr)
    if hasattr(value, "__array__"):
        return to_json(np.asarray(value).tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    # An object's address differs from run to run.
    return re.sub(r" at 0x\w+", "", repr(value))


def json_default(value: Any) -> Any:
    """For `json.dumps`, which is quick with long arrays. A function or a class becomes its name."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return getattr(value, "__qualname__", None) or to_json(value)


def canonical(value: Any) -> str:
    """Returns a text that is equal for equal settings."""
    return json.dumps(value, sort_keys=True, default=json_default)


def unquoted(value: Any) -> Any:
    """Returns `value` with each text in it that reads as a number turned into that number."""
    if isinstance(value, Mapping):
        return {key: part if key == "name" else unquoted(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [unquoted(part) for part in value]
    for kind in (int, float) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            return kind(value)
    return value


def meaning(value: Any) -> str:
    """As `canonical`, but `2`, `2.0` and `"2"` are one number, as they are to a shift."""
    settings = unquoted(json.loads(canonical(value)))
    return canonical(json.loads(canonical(settings), parse_float=_whole_if_possible))


def _whole_if_possible(text: str) -> float:
    return int(float(text)) if float(text).is_integer() else float(text)
