"""The `options` of a vector environment's reset: which lanes it resets, and what each is given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mjxshift.errors import UsageError


class LaneOptions(NamedTuple):
    """`common` holds the options that are not `reset_mask` or `per_lane`."""

    chosen: np.ndarray
    common: dict[str, Any]
    per_lane: list[dict[str, Any]] | None


def read_options(options: Any, count: int) -> LaneOptions:
    if isinstance(options, list | tuple):
        options = {"per_lane": options}
    if not isinstance(options, Mapping | None):
        raise UsageError(
            f"'options' must be a mapping, such as {{'qpos': ...}}, or a list of {count} of them, "
            f"not {options!r}."
        )
    common = dict(options or {})
    chosen = np.asarray(common.pop("reset_mask", np.ones(count, bool)))
    if chosen.shape != (count,) or chosen.dtype != bool:
        raise UsageError(f"'reset_mask' must be an array of {count} bools.")
    listed = common.pop("per_lane", None)
    if listed is None:
        return LaneOptions(chosen, common, None)
    is_list = isinstance(listed, list | tuple) and len(listed) == count
    if not (is_list and all(isinstance(own, Mapping | None) for own in listed)):
        raise UsageError(f"Options per lane are a list of {count} entries, each a mapping or None.")
    if any("reset_mask" in (own or ()) for own in listed):
        raise UsageError("Give the mask beside the list: {'reset_mask': mask, 'per_lane': [...]}.")
    return LaneOptions(chosen, common, [dict(own or {}) for own in listed])
