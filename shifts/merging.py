"""Lays the shifts of many conditions into one stack, so that they share a compiled program."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from shifts.layer import Layer
from shifts.pytree import signature_of
from shifts.stack import Stack

# Past this, running every condition's edits for each of them costs more than a compilation.
_MAX_LAYERS = 32


@dataclasses.dataclass
class MergedStack:
    """A list of layers that holds each of several stacks, in order.

    Attributes:
        switchable: whether a stack may lack some of the layers, which are then switched off.
        layers: their labels are unique; `own_labels` has those that they came with.
        places: for each stack by name, where in `layers` each of its layers goes.
    """

    switchable: bool
    layers: list[Layer] = dataclasses.field(default_factory=list)
    own_labels: list[str] = dataclasses.field(default_factory=list)
    places: dict[Any, list[int]] = dataclasses.field(default_factory=dict)

    @property
    def labels(self) -> tuple[dict[str, str], ...]:
        """For each stack, the labels of its own layers by their labels in `layers`."""
        return tuple(
            {self.layers[place].label: self.own_labels[place] for place in places}
            for places in self.places.values()
        )

    def embed(self, stack: Stack) -> list[int] | None:
        """Returns the places of the stack's layers, adding those it lacks; None if it is full."""
        pairs = zip(self.layers, self.own_labels, strict=True)
        row = [signature_of(layer.replace(label=label)) for layer, label in pairs]
        places, added, start = [], [], 0
        for layer in stack.layers:
            if signature_of(layer) not in row[start:]:
                row.append(signature_of(layer))
                added.append(layer)
            places.append(row.index(signature_of(layer), start))
            start = places[-1] + 1
        if self.places and len(row) > _MAX_LAYERS:
            return None
        for layer in added:
            suffix = f"@{len(self.layers)}" if layer.label in self.own_labels else ""
            self.layers.append(layer.replace(label=layer.label + suffix))
            self.own_labels.append(layer.label)
        return places

    def numbers(self, stacks: Mapping[Any, Stack]) -> Stack:
        """Returns one stack of all the layers, with a row in each leaf for each of `stacks`."""
        columns = []
        for place, filler in enumerate(self.layers):
            rows, is_on = [], []
            for name, places in self.places.items():
                is_on.append(place in places)
                layer = stacks[name].layers[places.index(place)] if is_on[-1] else filler
                rows.append(jax.tree.leaves(layer))
            leaves = map(np.stack, zip(*rows, strict=True))
            column = jax.tree.unflatten(jax.tree.structure(filler), leaves)
            columns.append(column if all(is_on) else column.replace(severity=np.array(is_on)))
        return Stack(tuple(columns))


def merge_stacks(
    stacks: Mapping[Any, Stack], can_switch_off: Callable[[Layer], bool]
) -> list[MergedStack]:
    """Stacks whose layers can all be switched off are merged; others share if they are alike."""
    merged: list[MergedStack] = []
    homes: dict[Any, tuple[MergedStack, Any]] = {}
    for name, stack in stacks.items():
        signature = signature_of(stack)
        if signature not in homes:
            homes[signature] = _find_home(stack, all(map(can_switch_off, stack.layers)), merged)
        home, places = homes[signature]
        home.places[name] = places
    return merged


def _find_home(
    stack: Stack, switchable: bool, merged: list[MergedStack]
) -> tuple[MergedStack, Any]:
    for home in merged:
        if switchable and home.switchable:
            places = home.embed(stack)
            if places is not None:
                return home, places
    merged.append(MergedStack(switchable))
    return merged[-1], merged[-1].embed(stack)
