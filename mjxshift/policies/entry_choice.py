"""Finds the entry of a dict observation that a policy of one array takes."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from mjxshift.errors import UsageError
from mjxshift.policies.torch_modules import cause_of


def only_entry(shapes: Mapping[str, Any], takes: Callable[[str], bool]) -> str | None:
    """Returns None if the policy takes no entry, and raises `UsageError` if it takes several."""
    possible = {name: part for name, part in shapes.items() if takes(name)}
    if len(possible) > 1:
        raise UsageError(
            "The policy takes one array, and fits several entries of this task's observation: "
            f"{listed(possible)}. Name one as `observation` (--observation)."
        ) from None
    return next(iter(possible), None)


def fits_none(error: object, shapes: Mapping[str, Any], causes: Mapping[str, Any]) -> str:
    """Adds to the whole dict's `error`. `causes` are the policy's own errors on single entries."""
    text = f"{sentence(error)} Nor does it fit a single entry: {listed(shapes)}."
    if len(causes) < len(shapes) or not all(causes.values()):
        return text
    # A network's own complaint names the size that it wants, and one example of that will do.
    name = min(shapes, key=lambda name: _size(shapes[name]))
    return f"{text} On {name} it fails with: {sentence(cause_of(causes[name]))}"


def sentence(text: object) -> str:
    return f"{str(text).rstrip('.')}."


def listed(shapes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} ({_size(part)})" for name, part in shapes.items())


def _size(shapes: Any) -> int:
    return sum(part.size for part in jax.tree.leaves(shapes))
