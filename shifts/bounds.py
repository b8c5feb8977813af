"""The lowest frictions that a stack's edits can write, which lets an engine choose a precision."""

import dataclasses
from typing import Any

import numpy as np

from shifts.base import Frame
from shifts.layer import Layer
from shifts.model.fields import Writes, get_field
from shifts.modes.edits import Edit
from shifts.stack import Stack

FRICTIONS = ("geom_friction", "pair_friction")


def bounded_writes(stack: Stack, frame: Frame) -> Writes:
    """As `Stack.writes`, with bounds on the frictions that only built-in edits write."""
    others = Stack(tuple(layer for layer in stack.layers if _built_in_edit(layer) is None))
    return edit_writes(stack, frame.model) | others.writes(frame)


def edit_writes(stack: Stack, nominal_model: Any) -> Writes:
    """Returns what the built-in edits write. The bounds hold at any step, draw and severity."""
    writes, lowest = Writes(), dict[str, np.ndarray]()
    for layer in stack.layers:
        if (edit := _built_in_edit(layer)) is None:
            continue
        writes |= edit.writes()
        is_off = layer.severity is not None and not np.any(layer.severity)
        strengths = (1.0, 1.0) if layer.schedule is None else layer.schedule.ends
        for slot in edit.selection.slots:
            if slot.field in FRICTIONS:
                nominal = np.asarray(get_field(nominal_model, slot.field), float)
                before = lowest.setdefault(slot.field, nominal)
                written = slot.limited(edit.lowest(slot, before, strengths))
                # At a lower severity a value lies between the old one and the new.
                is_lower = slot.mask.array & ~(written >= before) & (not is_off)
                lowest[slot.field] = np.where(is_lower, written, before)
    return dataclasses.replace(writes, lowest=lowest)


def _built_in_edit(layer: Layer) -> Edit | None:
    return layer.shift if layer.built_in and isinstance(layer.shift, Edit) else None
