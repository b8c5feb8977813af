"""Lays the shifts of many conditions into one stack, so that they share a compiled program."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from shifts import Stack
from shifts.layer import Layer
from shifts.pytree import layout_of

# Past this, running every condition's edits for each of them costs more than a compilation.
_MAX_LAYERS = 32


@dataclasses.dataclass
class MergedStack:
    """A row of layers that holds each of several stacks, in order.

    Attributes:
        switchable: whether a stack may lack some of the layers, which are then switched off.
        layers: their labels are unique; `own_labels` has those that they came with.
        places: for each stack by name, where in the row each of its layers goes.
    """

    switchable: bool
    layers: list[Layer] = dataclasses.field(default_factory=list)
    own_labels: list[str] = dataclasses.field(default_factory=list)
    places: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    @property
    def template(self) -> Stack:
        """A stack of the structure that `numbers` has, for one episode."""
        layers = [
            layer if self._users(place).all() else layer.replace(severity=np.True_)
            for place, layer in enumerate(self.layers)
        ]
        return Stack(tuple(layers))

    @property
    def labels(self) -> tuple[dict[str, str], ...]:
        """For each stack, the labels of its own layers by their labels in the row."""
        return tuple(
            {self.layers[place].label: self.own_labels[place] for place in places}
            for places in self.places.values()
        )

    def embed(self, stack: Stack) -> list[int] | None:
        """Returns the places of the stack's layers, adding those it lacks; None if it is full."""
        pairs = zip(self.layers, self.own_labels, strict=True)
        row = [layout_of(layer.replace(label=label)) for layer, label in pairs]
        places, added, start = [], [], 0
        for layer in stack.layers:
            if layout_of(layer) not in row[start:]:
                row.append(layout_of(layer))
                added.append(layer)
            places.append(row.index(layout_of(layer), start))
            start = places[-1] + 1
        if self.places and len(row) > _MAX_LAYERS:
            return None
        for layer in added:
            suffix = f"@{len(self.layers)}" if layer.label in self.own_labels else ""
            self.layers.append(layer.replace(label=layer.label + suffix))
            self.own_labels.append(layer.label)
        return places

    def numbers(self, stacks: Mapping[str, Stack]) -> Stack:
        """Returns the template with a row in each leaf for each stack."""
        columns = []
        for place, filler in enumerate(self.layers):
            rows = []
            for name, places in self.places.items():
                layer = stacks[name].layers[places.index(place)] if place in places else filler
                rows.append(jax.tree.leaves(layer))
            leaves = map(np.stack, zip(*rows, strict=True))
            column, users = (
                jax.tree.unflatten(jax.tree.structure(filler), leaves),
                self._users(place),
            )
            columns.append(column if users.all() else column.replace(severity=users))
        return Stack(tuple(columns))

    def _users(self, place: int) -> np.ndarray:
        return np.array([place in places for places in self.places.values()])


def merge_stacks(
    stacks: Mapping[str, Stack], can_switch_off: Callable[[Layer], bool]
) -> list[MergedStack]:
    """Stacks whose layers can all be switched off are merged; others share by layout alone."""
    merged: list[MergedStack] = []
    homes: dict[Any, tuple[MergedStack, Any]] = {}
    for name, stack in stacks.items():
        layout = layout_of(stack)
        if layout not in homes:
            homes[layout] = _find_home(stack, all(map(can_switch_off, stack.layers)), merged)
        home, places = homes[layout]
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
