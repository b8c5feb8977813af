"""The sizes of geoms, and the parameters of their contacts."""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from shifts.context import Context
from shifts.doubts.case import Case, Doubt, Rule, idle, listed, switched_off
from shifts.doubts.looks import sees_pixels
from shifts.model.contact_friction import missed_contacts
from shifts.model.contacts import GEOMETRIC_MEAN, SMALLER, find_contacts, surface_friction
from shifts.model.fields import get_field
from shifts.model.flags import is_overridden
from shifts.model.parameters import CONTACT_FRICTION
from shifts.model.selection import Selection
from shifts.model.slots import Change

_GEOM, _SENSOR, _WRAP = mujoco.mjtGeom, mujoco.mjtSensor, mujoco.mjtWrap
_FROM_ASSETS = [int(_GEOM.mjGEOM_MESH), int(_GEOM.mjGEOM_HFIELD), int(_GEOM.mjGEOM_SDF)]
_THREE_SIDED = [int(_GEOM.mjGEOM_BOX), int(_GEOM.mjGEOM_ELLIPSOID)]
_WRAPS = [int(_WRAP.mjWRAP_SPHERE), int(_WRAP.mjWRAP_CYLINDER)]
_SHAPE_SENSORS = [
    int(getattr(_SENSOR, f"mjSENS_{name}"))
    for name in ("RANGEFINDER", "GEOMDIST", "GEOMNORMAL", "GEOMFROMTO")
]
_REMEDY = "contact_friction edits the friction of a geom's contacts, whatever sets it"


def _contact_parameter(case: Case, geom: int) -> Doubt | None:
    contacts, parameter = case.context.found(find_contacts), case.selection.parameter
    is_friction = parameter.field == "geom_friction"
    own = contacts.of([geom])
    if not own.any():
        return switched_off(case.model, "CONTACT", "CONSTRAINT") or idle("it can touch nothing")
    if is_friction and not (own := own & contacts.rubs).any():
        return idle("its contacts have condim 1, which is without friction")
    if parameter == CONTACT_FRICTION:
        return None
    remedy = f"; {_REMEDY}" if is_friction and not parameter.column else ""
    if is_overridden(case.model):
        return Doubt(f"has no effect: the model's override flag sets every contact{remedy}")
    if (contacts.pair[own] >= 0).any():
        return Doubt(f"does not reach the contacts that a <pair> of the model defines{remedy}")
    return None


def _size(case: Case, geom: int) -> Doubt | None:
    model, shape = case.model, case.model.geom_type[geom]
    is_felt = (
        case.context.found(find_contacts).of([geom]).any()
        or geom in model.wrap_objid[np.isin(model.wrap_type, _WRAPS)]
        or model.geom_fluid[geom].any()
        or np.isin(model.sensor_type, _SHAPE_SENSORS).any()
    )
    is_seen = case.context.observation_space is not None and sees_pixels(case.context)
    if shape == int(_GEOM.mjGEOM_PLANE):
        return None if is_seen else idle("a plane collides as if it had no end")
    if not (is_felt or is_seen or case.context.reads("geom_size")):
        return idle("it can touch nothing, and a size changes no mass; body_density does")
    if shape in _FROM_ASSETS:
        return Doubt("has no effect: a mesh or a height field has the size of its asset")
    if case.multiplies and case.selection.parameter.column == 0 and shape in _THREE_SIDED:
        return Doubt("scales only the x axis; geom_size_xyz scales all three")
    return None


def friction_doubts(
    context: Context, selection: Selection, changes: Sequence[Change]
) -> Iterator[str]:
    """Yields what is wrong with the frictions that the contacts get from these changes."""
    contacts = context.found(find_contacts)
    model, rows = contacts.model, selection.rows
    if selection.parameter == CONTACT_FRICTION:
        if any(
            (slot.changed(c)[slot.mask.array] < 0).any()
            for c in changes
            for slot in selection.slots
        ):
            yield "contact_friction can become negative, which no friction is."
        wrong = np.any([missed_contacts(contacts, rows, selection.slots, c) for c in changes], 0)
        if wrong.any():
            names = contacts.surface_names()
            pairs = listed(f"{names[one]} with {names[two]}" for one, two in contacts.sides[wrong])
            yield (
                f"The contacts of {pairs} do not get the friction that they should, because the "
                "model has one number for these and for others. Use 'index: all', or give the "
                "contacts to be edited a <pair> in the model."
            )
        return
    if selection.parameter.column:
        return
    selected = np.isin(contacts.sides, rows)
    rivals = contacts.rubs[:, None] & contacts.sets & ~selected & selected[:, ::-1]
    outranks, outdoes = rivals & ~contacts.sets[:, ::-1], np.zeros_like(rivals)
    sign, larger = (-1, "smaller") if model.opt.fricmix == SMALLER else (1, "larger")
    for change in changes if model.opt.fricmix != GEOMETRIC_MEAN else ():
        own = surface_friction(model, lambda field: get_field(model, field))
        own[: model.ngeom] = selection.slots[0].changed(change)[:, 0]
        outdoes |= rivals & (sign * own[contacts.sides] > sign * own[contacts.sides[:, ::-1]])
    rules = {
        "the friction of the geom with the higher priority": outranks,
        f"the {larger} friction of its two geoms": outdoes & ~outranks,
    }
    for rule, ruling in rules.items():
        if ruling.any():
            names = contacts.surface_names()
            winners = listed(names[surface] for surface in contacts.sides[ruling])
            yield (
                f"A contact takes {rule}, so that of {winners} rules instead of this edit; "
                f"{_REMEDY}."
            )


RULES: dict[str, Rule] = {
    "geom_size": _size,
    **{f"geom_{n}": _contact_parameter for n in ("friction", "solref", "solimp", "margin")},
}
