"""Fields of a model or its data, addressed by dotted path such as `opt.gravity`.

A model is an `mjx.Model` or, for a task without one, a dict of its constants.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Var

from shifts.draws import KEY_SHAPE

Masks = Mapping[str, np.ndarray]
"""For each field, which of its elements are meant: a bool array of the field's shape."""


@dataclasses.dataclass(frozen=True)
class Writes:
    """The elements of the model and of the data that may differ from their nominal values.

    Attributes:
        model: for each field of the model that changes, a boolean mask of the elements.
        data: the same for the data.
        lowest: for some fields of the model, a value that each element stays at or above.
        provisional: whether `lowest` may be broken, as by a stack with other numbers.
    """

    model: Masks = dataclasses.field(default_factory=dict)
    data: Masks = dataclasses.field(default_factory=dict)
    lowest: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)
    provisional: bool = dataclasses.field(default=False, repr=False)

    def __or__(self, other: "Writes") -> "Writes":
        bounded = sorted({*self.lowest, *other.lowest})
        return Writes(
            _union(self.model, other.model),
            _union(self.data, other.data),
            {path: np.minimum(self.lowest_of(path), other.lowest_of(path)) for path in bounded},
            self.provisional or other.provisional,
        )

    def lowest_of(self, path: str) -> np.ndarray:
        """Returns the least that is written to each element: -inf if unknown, inf if nothing."""
        return np.where(self.model.get(path, False), self.lowest.get(path, -np.inf), np.inf)


def _union(first: Masks, second: Masks) -> Masks:
    return {
        path: np.asarray(first.get(path, np.False_) | second.get(path, np.False_))
        for path in sorted({*first, *second})
    }


def get_field(tree: Any, path: str) -> Any:
    for name in path.split("."):
        tree = tree[name] if isinstance(tree, Mapping) else getattr(tree, name)
    return tree


def get_fields(tree: Any, paths: Iterable[str]) -> dict[str, Any]:
    return {path: get_field(tree, path) for path in paths}


def set_fields(tree: Any, values: Mapping[str, Any]) -> Any:
    """Returns a copy of `tree` with `values` in place; every other leaf keeps its identity."""
    if not values:
        return tree
    changes: dict[str, Any] = {}
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if rest:
            value = set_fields(changes.get(name, get_field(tree, name)), {rest: value})
        changes[name] = value
    if isinstance(tree, Mapping):
        return {**tree, **changes}
    return dataclasses.replace(tree, **changes)


def whole_fields(tree: Any, paths: Iterable[str]) -> dict[str, np.ndarray]:
    """Returns masks that cover all of each field."""
    return {path: np.ones(np.shape(get_field(tree, path)), bool) for path in paths}


def changed_fields(before: Any, after: Any, prefix: str = "") -> list[str]:
    """Returns the paths of the leaves of `after` that are not the very objects in `before`."""
    if before is after:
        return []
    if isinstance(before, Mapping):
        names = list(before)
    elif dataclasses.is_dataclass(before):
        names = [field.name for field in dataclasses.fields(before)]
    else:
        return [prefix.removesuffix(".")] if hasattr(before, "shape") else []
    return [
        path
        for name in names
        for path in changed_fields(
            get_field(before, name), get_field(after, name), f"{prefix}{name}."
        )
    ]


def merge_fields(before: Any, after: Any, merge: Callable[[Any, Any], Any]) -> Any:
    """Returns `after` with `merge(old, new)` in place of each field that has changed."""
    paths = changed_fields(before, after)
    return set_fields(after, {p: merge(get_field(before, p), get_field(after, p)) for p in paths})


def fields_read(
    function: Callable[[Any, jax.Array], Any], tree: Any, paths: Sequence[str]
) -> tuple[str, ...]:
    """Returns those of `paths` that `function(tree, key)` computes with or returns."""

    def run(values: list[jax.Array], key: jax.Array) -> Any:
        return function(set_fields(tree, dict(zip(paths, values, strict=True))), key)

    jaxpr = jax.make_jaxpr(run)([get_field(tree, path) for path in paths], KEY_SHAPE).jaxpr
    operands = [*jaxpr.outvars, *(v for equation in jaxpr.eqns for v in equation.invars)]
    used = {operand for operand in operands if isinstance(operand, Var)}
    return tuple(path for path, var in zip(paths, jaxpr.invars, strict=False) if var in used)
