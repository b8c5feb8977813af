"""A batch's `info` as a dictionary for each lane."""

import collections
import itertools
import operator
from typing import Any

import jax
import numpy as np

from mjxshift.core.env import Env, Wrapper, wrapper_chain

_PASSING_ON = (Env.to_gymnasium_info, Wrapper.to_gymnasium_info)


def converts_info(env: Env) -> bool:
    """Whether a single Gymnasium environment gives its `info` another form, as a black box does."""
    return any(type(layer).to_gymnasium_info not in _PASSING_ON for layer in wrapper_chain(env))


def lane_infos(
    info: dict[str, Any], added: dict[str, np.ndarray], converter: Env | None
) -> list[dict[str, Any]]:
    """Returns each lane's `info` as a single environment gives it, with its part of `added`."""
    infos = _transposed(info | added, len(info["diverged"]))
    if converter is None:
        return infos
    flags = [{name: own.pop(name) for name in ("diverged", "unphysical", *added)} for own in infos]
    return [converter.to_gymnasium_info(own) | kept for own, kept in zip(infos, flags, strict=True)]


def _transposed(columns: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """No Python code runs per lane: a comprehension would cost more than Hopper's physics."""
    # A copy never has to grow, and flags that are all false need no further write.
    blank: Any = dict.fromkeys(columns, False)
    rows: Any = list(map(dict.copy, itertools.repeat(blank, count)))
    values: Any
    for name, column in columns.items():
        if isinstance(column, dict):
            values = _transposed(column, count)
        elif not isinstance(column, np.ndarray):
            values = [jax.tree.map(operator.itemgetter(i), column) for i in range(count)]
        elif column.ndim > 1:
            values = list(map(np.array, column))
        elif column.dtype == bool and not np.count_nonzero(column):
            continue
        else:
            values = column.tolist()
        collections.deque(map(operator.setitem, rows, itertools.repeat(name), values), maxlen=0)
    return rows
