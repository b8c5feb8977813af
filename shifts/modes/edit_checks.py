"""Warnings about edits that are valid but do nothing, or not what they seem to."""

from collections.abc import Sequence
from typing import Any

from shifts.context import Context
from shifts.doubts.actuators import force_doubts
from shifts.doubts.entities import ZERO, entity_doubts
from shifts.doubts.geoms import friction_doubts
from shifts.doubts.ground import height_doubts, softness_doubts
from shifts.doubts.looks import sees_pixels
from shifts.doubts.servos import limit_doubts
from shifts.errors import ShiftError
from shifts.model.parameters import CONTACT_FRICTION, CONTACT_SOFTNESS, TERRAIN_HEIGHT, TORQUE_LIMIT
from shifts.model.selection import Selection
from shifts.model.slots import Change

_VISUAL_ENTITIES = ("material", "light", "camera")
_DOUBTS_OF_NUMBERS = {
    TORQUE_LIMIT: limit_doubts,
    CONTACT_SOFTNESS: softness_doubts,
    TERRAIN_HEIGHT: height_doubts,
}


def check_selection(
    context: Context, selection: Selection, index: Any, multiplies: bool = False
) -> None:
    """Warns about what follows from the choice of parameter and entities alone."""
    parameter = selection.parameter
    if multiplies and selection.slots[0].is_offset:
        raise ShiftError(
            f"{selection.name} is an offset, which no factor changes. Use 'operation: add', or "
            "the mode 'set' or 'translate'."
        )
    if selection.footings and context.schedule is not None:
        context.warn("Bodies are lifted with the terrain at reset only, and not as it drifts.")
    if selection.in_data and context.schedule is not None:
        context.warn("freejoint_pos acts at reset only, with the schedule's value at step 0.")
    if context.mj_model is None or parameter.entity is None:
        if multiplies and not selection.nominal.any():
            context.warn(f"Scaling {selection.name} has no effect, because {ZERO}.")
        return
    is_visual = parameter.entity in _VISUAL_ENTITIES or parameter.field == "geom_rgba"
    if is_visual and not sees_pixels(context):
        context.warn(f"{selection.name} changes only pictures, and this task observes none.")
        return
    # A sweep asks the same of thousands of conditions.
    question = selection.name, parameter, repr(index), multiplies, tuple(context.edited.model)
    for doubt in context.once(question, entity_doubts, context, selection, index, multiplies):
        context.warn(doubt)


def check_changes(context: Context, selection: Selection, changes: Sequence[Change]) -> None:
    """Warns about the extremes of what the edit plausibly writes."""
    slot, field = selection.slots[0], selection.parameter.field
    was_positive = slot.mask.array & (slot.nominal.array > 0)
    if selection.parameter.positive and any(
        (slot.changed(change)[was_positive] <= 0).any() for change in changes
    ):
        context.warn(
            f"{selection.name} can become zero or negative; such episodes are flagged unphysical."
        )
    if context.mj_model is None or not selection.rows:
        return
    if doubts := _DOUBTS_OF_NUMBERS.get(selection.parameter):
        for doubt in doubts(context, selection, changes):
            context.warn(doubt)
    if field == "geom_friction":
        for doubt in friction_doubts(context, selection, changes):
            context.warn(doubt)
    if selection.parameter.entity == "actuator":
        for doubt in force_doubts(context, selection, changes):
            context.warn(doubt)


def overlap(first: Selection, second: Selection) -> bool:
    return any(
        one.field == other.field and (one.mask.array & other.mask.array).any()
        for one in first.slots
        for other in second.slots
    )


def check_beside(earlier: Selection, later: Selection) -> None:
    """Refuses an edit of some geoms' contacts that would undo one of other geoms' contacts."""
    if earlier.parameter != CONTACT_FRICTION or later.parameter != CONTACT_FRICTION:
        return
    if not set(earlier.rows) <= set(later.rows) and overlap(earlier, later):
        raise ShiftError(
            "It would undo an earlier edit of contact_friction, because the contacts of both "
            "take their friction from one geom, such as the floor. Edit them together, with a "
            "list as 'index', or give the contacts a <pair> each in the model."
        )
