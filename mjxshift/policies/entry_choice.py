"""Finds the entry of a dict observation that a policy of one array takes."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from mjxshift.errors import UsageError


def only_entry(shapes: Mapping[str, Any], takes: Callable[[str], bool]) -> str | None:
    """Returns None if the policy takes no entry, and raises `UsageError` if it takes several."""
    possible = {name: part for name, part in shapes.items() if takes(name)}
    if len(possible) > 1:
        raise UsageError(
            "The policy takes one array, and fits several entries of this task's observation: "
            f"{listed(possible)}. Name one as `observation` (--observation)."
        ) from None
    return next(iter(possible), None)


def listed(shapes: Mapping[str, Any]) -> str:
    sizes = {name: sum(x.size for x in jax.tree.leaves(part)) for name, part in shapes.items()}
    return ", ".join(f"{name} ({size})" for name, size in sizes.items())
