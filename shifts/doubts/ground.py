"""The softness of contacts, and the height of terrain."""

from collections.abc import Iterator, Sequence

import numpy as np

from shifts.context import Context
from shifts.doubts.case import Case, Doubt, Rule, idle, listed, switched_off
from shifts.model.contact_softness import is_direct, solrefs, time_constants
from shifts.model.contacts import find_contacts
from shifts.model.entities import shown_names
from shifts.model.flags import is_disabled
from shifts.model.parameters import CONTACT_SOFTNESS, TERRAIN_HEIGHT, Parameter
from shifts.model.selection import Selection
from shifts.model.slots import Change
from shifts.model.terrain import geoms_of, is_free, touching_trees

_ROUNDING = 1e-6


def _untouched(case: Case, geoms: list[int]) -> Doubt | None:
    if case.context.found(find_contacts).of(geoms).any():
        return None
    return switched_off(case.model, "CONTACT", "CONSTRAINT") or idle("it can touch nothing")


def _height(case: Case, field: int) -> Doubt | None:
    model, geoms = case.model, geoms_of(case.model, field)
    if untouched := _untouched(case, geoms):
        return untouched
    if not model.hfield(field).data.any():
        return idle("it is flat")
    contacts, names = case.context.found(find_contacts), shown_names(model, "body")
    bodies = [body for geom in geoms for body in touching_trees(contacts, geom)]
    if held := [names[body] for body in bodies if not is_free(model, body)]:
        return Doubt(
            f"lifts only free bodies with the ground, so {listed(held)} may start inside terrain "
            "that is raised"
        )
    return None


def height_doubts(
    context: Context, selection: Selection, changes: Sequence[Change]
) -> Iterator[str]:
    slot = selection.slots[0]
    heights = (slot.nominal.array * change.factor + change.offset for change in changes)
    if any((height[slot.mask.array] < 0).any() for height in heights):
        yield "terrain_height can become negative, which counts as 0."


def softness_doubts(
    context: Context, selection: Selection, changes: Sequence[Change]
) -> Iterator[str]:
    """Yields what is wrong with the time constants that the contacts get from these changes."""
    contacts = context.found(find_contacts)
    model, before = contacts.model, time_constants(contacts, context.nominal)
    after = []
    for change in changes:
        written = {slot.field: slot.changed(change) for slot in selection.slots}
        after.append(time_constants(contacts, lambda f, w=written: w.get(f, context.nominal(f))))  # type: ignore[misc]
    changed = ~np.isclose(after, before).all(0)
    wanted = contacts.of(selection.rows) | (len(selection.rows) == model.ngeom)
    if (others := changed & ~wanted).any():
        names = contacts.surface_names()
        pairs = listed(f"{names[one]} with {names[two]}" for one, two in contacts.sides[others])
        yield (
            f"The contacts of {pairs} change too, because the model has one solref for these and "
            "for those to be edited. A <pair> or a priority in the model sets them apart."
        )
    least = 2 * model.opt.timestep
    is_short = np.min([before, *after], 0) < least * (1 - _ROUNDING)
    is_short &= changed & ~is_direct(solrefs(contacts, context.nominal))
    if is_short.any() and not is_disabled(model, "REFSAFE"):
        yield (
            f"MuJoCo takes a time constant below two timesteps, {least:g} s, for that much, so "
            "contact_softness changes some contacts less than it says."
        )


RULES: dict[Parameter, Rule] = {
    CONTACT_SOFTNESS: lambda case, geom: _untouched(case, [geom]),
    TERRAIN_HEIGHT: _height,
}
