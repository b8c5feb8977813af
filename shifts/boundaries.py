"""The boundaries of a stack's shifts, which a curriculum moves from no shift out to the whole.

An edit that is drawn between `low` and `high` has those two. They begin at the number that changes
nothing, or as near to it as the range allows. Any other shift has one, its severity.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from shifts import draws
from shifts.layer import Layer
from shifts.modes.edits import Add, Factor, Scale
from shifts.stack import Stack


@dataclasses.dataclass(frozen=True)
class Boundary:
    """The `side` of the layer at `position`: `low`, `high` or `severity`."""

    name: str
    position: int
    side: str
    start: float
    limit: float
    is_geometric: bool = False

    def at(self, reach: Any) -> jax.Array:
        """Returns its number at a share of the way from `start` to `limit`."""
        if self.is_geometric:
            return self.start * jnp.power(self.limit / self.start, reach)
        return jnp.asarray(self.start + (self.limit - self.start) * reach)


def boundaries_of(stack: Stack) -> list[Boundary]:
    """Returns those that have a way to go, named `label/side`."""
    found = []
    for position, layer in enumerate(stack.layers):
        if (drawn := _drawn_between(layer)) is None:
            found.append(Boundary(f"{layer.label}/severity", position, "severity", 0.0, 1.0))
            continue
        _, factor, neutral = drawn
        ends = {"low": float(factor.a), "high": float(factor.b)}
        start = min(max(float(neutral), ends["low"]), ends["high"])
        is_geometric = factor.kind == "loguniform"
        found += [
            Boundary(f"{layer.label}/{side}", position, side, start, limit, is_geometric)
            for side, limit in ends.items()
            if limit != start
        ]
    return found


def narrowed(
    stack: Stack, boundaries: list[Boundary], reach: jax.Array, pinned: Any, key: jax.Array
) -> Stack:
    """Returns one episode's shifts, which are drawn within the boundaries.

    Args:
        reach: for each boundary, the share of its way that it has gone.
        pinned: the index of the boundary on which the episode lies; any other number for none.
        key: draws the severities, each between 0 and its boundary.
    """
    layers, shares = list(stack.layers), draws.uniform(key, (len(boundaries),))
    values = [boundary.at(reach[index]) for index, boundary in enumerate(boundaries)]
    for index, (boundary, value) in enumerate(zip(boundaries, values, strict=True)):
        layer = layers[boundary.position]
        if boundary.side == "severity":
            layer = layer.replace(severity=value * jnp.where(pinned == index, 1.0, shares[index]))
        else:
            layer = _with_ends(layer, **{boundary.side: value})
        layers[boundary.position] = layer
    # Only now, since a pin overrides the layer's other boundary too.
    for index, (boundary, value) in enumerate(zip(boundaries, values, strict=True)):
        if boundary.side != "severity":
            layers[boundary.position] = _with_ends(
                layers[boundary.position], value, value, pinned == index
            )
    return stack.replace(layers=tuple(layers))


def _drawn_between(layer: Layer) -> tuple[str, Factor, Any] | None:
    """Returns the field that holds an edit's range, the range, and the number without effect."""
    edit = layer.shift
    if isinstance(edit, Scale):
        found = "factor", edit.factor, 1.0 if edit.origin is None else edit.origin
    elif isinstance(edit, Add):
        found = "amount", edit.amount, 0.0
    else:
        return None
    return found if found[1].kind in ("uniform", "loguniform") else None


def _with_ends(layer: Layer, low: Any = None, high: Any = None, where: Any = True) -> Layer:
    drawn = _drawn_between(layer)
    assert drawn is not None
    field, factor, _ = drawn
    a, b = (
        old if new is None else jnp.where(where, new, old)
        for old, new in ((factor.a, low), (factor.b, high))
    )
    return layer.replace(shift=layer.shift.replace(**{field: factor.replace(a=a, b=b)}))
