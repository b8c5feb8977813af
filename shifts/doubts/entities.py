"""Applies the rules to each entity of an `index`, and words what they find."""

import collections
from typing import Any

import numpy as np

from shifts.context import Context
from shifts.doubts import actuators, bodies, geoms, ground, joints, looks, options, servos, sites
from shifts.doubts.case import Case, Doubt, idle, listed
from shifts.model.entities import index_items, is_number, select_rows, shown_names
from shifts.model.parameters import JOINT_ZERO
from shifts.model.selection import Selection

RULES = options.RULES | bodies.RULES | joints.RULES | geoms.RULES | actuators.RULES | looks.RULES
"""By field, so that a parameter under any name gets the rule of what it writes."""
RULES |= sites.RULES

_OWN_RULES = servos.RULES | ground.RULES | {JOINT_ZERO: joints.zero}

ZERO = "it is zero; use 'set' to raise it"


def entity_doubts(
    context: Context, selection: Selection, index: Any, multiplies: bool
) -> list[str]:
    """Returns a warning for each reason. An item of `index` is idle if all its entities are."""
    model, entity = context.mj_model, selection.parameter.entity
    assert model is not None and entity is not None
    items = index_items(selection.parameter.default_index if index is None else index)
    parts = [select_rows(model, entity, item) for item in items]
    named = [rows for item, rows in zip(items, parts, strict=True) if not is_number(item)]
    case = Case(context, model, selection, multiplies, frozenset().union(*named), index is not None)
    doubts = {row: _judged(case, place, row) for place, row in enumerate(selection.rows)}
    names, entities = shown_names(model, entity), collections.defaultdict(list)
    for rows in parts:
        found = {row: doubt for row in rows if (doubt := doubts[row])}
        is_idle = len(found) == len(rows) and all(doubt.is_idle for doubt in found.values())
        # That the world takes no edit is no news beside the reasons of other bodies.
        for row in list(found)[1:] if entity == "body" and len(found) > 1 and 0 in found else found:
            if is_idle or not found[row].is_idle:
                entities[found[row]].append(names[row])
    return [
        f"{selection.name} has no effect on {listed(them)}, because {doubt.text}."
        if doubt.is_idle
        else f"On {listed(them)}, {selection.name} {doubt.text}."
        for doubt, them in entities.items()
    ]


def _judged(case: Case, place: int, row: int) -> Doubt | None:
    selection = case.selection
    rule = _OWN_RULES.get(selection.parameter) or RULES.get(selection.parameter.field)
    doubt = rule(case, row) if rule else None
    if doubt or not case.multiplies:
        return doubt
    if selection.elements is None and selection.slots[0].units is not None:
        return None if selection.nominal[place] else idle(ZERO)
    further = (
        (slot.nominal.array * slot.mask.array)[slot.owners.array == place]
        for slot in selection.slots[1:]
    )
    return None if any(map(np.any, [selection.nominal[place], *further])) else idle(ZERO)
