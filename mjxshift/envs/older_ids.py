"""Ids and arguments that other libraries' files still hold."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium

from mjxshift.tasks.registry import entries

# RobustRLlib's cards name these. Gymnasium has only the later version.
_SUCCESSORS = {"CarRacing-v2": "CarRacing-v3"}
# RobustRLlib's card for Pusher-v5s names the model that the id stands for here.
_RESTATED = {"Pusher-v5s": {"xml_file": "pusher_r.xml"}}


def current_id(task_id: str) -> str:
    """Returns the id to run, with a warning if it is not the one given."""
    name = task_id.removeprefix("gymnasium:")
    if name not in _SUCCESSORS or name in gymnasium.registry or name in entries():
        return task_id
    warnings.warn(
        f"Gymnasium no longer has {name}, so {_SUCCESSORS[name]} runs in its place. Name that "
        "to silence this.",
        stacklevel=2,
    )
    return _SUCCESSORS[name]


def newer_version(task_id: str) -> str | None:
    """Returns the latest version of a task, if that is later than the one given."""
    if not (given := re.fullmatch(r"(.+-v)(\d+)", task_id)):
        return None
    pattern = re.compile(rf"{re.escape(given[1])}(\d+)")
    found = filter(None, map(pattern.fullmatch, [*entries(), *gymnasium.registry]))
    latest = max((int(match[1]) for match in found), default=-1)
    return f"{given[1]}{latest}" if latest > int(given[2]) else None


def without_restated(task_id: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    restated = _RESTATED.get(task_id, {}).items()
    return {name: value for name, value in kwargs.items() if (name, value) not in restated}
