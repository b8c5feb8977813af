"""Resolves the `param` and `index` of an edit to elements of the model."""

import dataclasses
from typing import Any

import mujoco
import numpy as np

from shifts.context import Context
from shifts.errors import ShiftError, UnknownParameter, unknown_name
from shifts.model.actuator_strength import shared_limits, strength_slots
from shifts.model.colours import shown_rgba
from shifts.model.contact_friction import friction_slots
from shifts.model.contact_softness import softness_slots, time_constants
from shifts.model.contacts import Read, find_contacts
from shifts.model.entities import entity_names, field_rows, select_rows
from shifts.model.joint_zero import zero_terms
from shifts.model.parameters import (
    ACTUATOR_STRENGTH,
    CONTACT_FRICTION,
    CONTACT_SOFTNESS,
    FREE_JOINT_POSITION,
    JOINT_ZERO,
    SERVO_KD,
    SERVO_KP,
    TERRAIN_HEIGHT,
    TORQUE_LIMIT,
    Parameter,
)
from shifts.model.servos import kd_terms, kp_terms, limit_terms
from shifts.model.slots import Slot, Term, not_below_zero, owners_of, slots_of
from shifts.model.terrain import Footing, find_footings
from shifts.pytree import Constant

_TERMS = {SERVO_KP: kp_terms, SERVO_KD: kd_terms, JOINT_ZERO: zero_terms}
_ACROSS_FIELDS = (CONTACT_FRICTION, CONTACT_SOFTNESS, ACTUATOR_STRENGTH, TORQUE_LIMIT, *_TERMS)


@dataclasses.dataclass(frozen=True)
class Selection:
    """What an edit addresses.

    Attributes:
        name: the parameter's name.
        slots: the fields written, the parameter's own first.
        unshifted: the parameter's values, shaped (entities, *entries of one entity).
        elements: their flat positions in the first field; None if no one field holds them.
        rows: the selected entities; empty if the field is edited whole.
        materials: each geom's material, if geoms are selected that take their colour from one.
        footings: the free bodies that start on the selected height fields.
    """

    name: str
    parameter: Parameter
    slots: tuple[Slot, ...]
    unshifted: Constant
    elements: Constant | None
    rows: tuple[int, ...]
    materials: Constant | None = None
    footings: tuple[Footing, ...] = ()

    @property
    def in_data(self) -> bool:
        return self.parameter == FREE_JOINT_POSITION

    @property
    def only_multiplies(self) -> bool:
        """Whether no one number says what the fields are to hold."""
        has_units = all(slot.units is not None for slot in self.slots)
        is_plain = not self.parameter.also_scales or self.parameter == CONTACT_FRICTION
        return not (has_units or is_plain)

    @property
    def moves_partners(self) -> bool:
        """Whether surfaces take over the friction that others have given their contacts so far."""
        is_limited = any(slot.limits is not None for slot in self.slots)
        return self.parameter == CONTACT_FRICTION and is_limited

    @property
    def nominal(self) -> np.ndarray:
        return self.unshifted.array

    def spread(self, key: str, values: np.ndarray) -> np.ndarray:
        """Returns `values`, given for the selected elements, in a shape that fits every slot."""
        shape = () if self.elements is None else self.nominal.shape
        try:
            values = np.broadcast_to(values, shape)
        except ValueError:
            counts = {shape[0] if len(shape) == 1 else int(np.prod(shape[1:]))} - {1}
            accepted = "".join(f" or a list of {count}" for count in counts)
            raise ShiftError(
                f"{key!r} for {self.name} must be one number{accepted}, not {values.tolist()}. "
                f"To try each in turn, write '{key}: {{values: {values.tolist()}}}' in a grid."
            ) from None
        if self.elements is None:
            return values
        field = np.zeros(self.slots[0].mask.array.shape)
        field.flat[self.elements.array] = values
        return field


def select(context: Context, name: str, index: Any) -> Selection:
    if name not in context.parameters:
        raise UnknownParameter(unknown_name("parameter", name, context.parameters))
    parameter = context.parameters[name]
    rows = tuple(_rows(context, name, parameter, index))
    if parameter in _ACROSS_FIELDS:
        return context.once((name, parameter, rows), _across_fields, context, name, rows)
    field, model = parameter.field, context.mj_model
    nominal = context.nominal(field)
    positions = np.arange(nominal.size).reshape(nominal.shape)
    own_rows: Any = field_rows(model, field, rows)
    if parameter == FREE_JOINT_POSITION:
        field, nominal, elements = _start_positions(model, rows)
        positions = np.arange(nominal.size).reshape(nominal.shape)
        own_rows = elements if field == "qpos" else elements[:, 0] // 3
    elif parameter.entity is None:
        elements = positions[None]
    elif parameter.column is None:
        elements = positions[own_rows]
    else:
        elements = positions[own_rows, parameter.column]
    owners = owners_of(len(np.atleast_1d(nominal)), own_rows)
    slots = [Slot(field, Constant(np.isin(positions, elements)), Constant(nominal), owners)]
    for other in parameter.also_scales:
        values, own_rows = context.nominal(other), field_rows(model, other, rows)
        mask = np.zeros(values.shape, bool)
        mask[own_rows or ...] = True
        owners = owners_of(len(np.atleast_1d(values)), own_rows)
        slots.append(Slot(other, Constant(mask), Constant(values), owners))
    materials = None
    if field == "geom_rgba" and model is not None and len(slots) == 1:
        shown = shown_rgba(model.geom_rgba, model.geom_matid, model.mat_rgba, np)
        materials = Constant(model.geom_matid) if (shown != nominal)[list(rows)].any() else None
    unshifted = Constant(nominal.ravel()[elements])
    footings: tuple[Footing, ...] = ()
    if parameter == TERRAIN_HEIGHT:
        slots = [not_below_zero(slots[0])]
        contacts = context.found(find_contacts)
        footings = context.once((find_footings, rows), find_footings, contacts, rows)
    return Selection(
        name, parameter, tuple(slots), unshifted, Constant(elements), rows, materials, footings
    )


def values_in(context: Context, selection: Selection, read: Read) -> np.ndarray:
    """Returns the parameter's values, shaped like the nominal ones, in the fields that are read.

    A geom's `contact_friction` and `contact_softness` are the largest among its contacts,
    `torque_limit` is the tightest, and `actuator_strength` is a multiple of the nominal one.
    """
    if selection.elements is not None:
        return np.asarray(read(selection.slots[0].field).ravel()[selection.elements.array])
    if selection.parameter in (CONTACT_FRICTION, CONTACT_SOFTNESS):
        return _of_contacts(context, selection, read)
    if selection.parameter != ACTUATOR_STRENGTH:
        return _of_terms(context, selection, read)
    strengths = np.ones(len(selection.rows))
    for slot in reversed(selection.slots):
        if slot.field in ("actuator_gainprm", "actuator_biasprm"):
            places = rows, _ = slot.mask.array.nonzero()
            powers = 1 if slot.powers is None else slot.powers.array[places]
            ratios = read(slot.field)[places] / slot.nominal.array[places]
            strengths[slot.owners.array[rows]] = ratios**powers
    return strengths


def _across_fields(context: Context, name: str, rows: tuple[int, ...]) -> Selection:
    parameter = context.parameters[name]
    if parameter == CONTACT_FRICTION:
        slots = friction_slots(context.found(find_contacts), rows)
    elif parameter == CONTACT_SOFTNESS:
        slots = softness_slots(context.found(find_contacts), rows)
    elif parameter == ACTUATOR_STRENGTH:
        slots = strength_slots(context.mj_model, rows, context.found(shared_limits))
    else:
        fields = parameter.field, *parameter.also_scales
        slots = slots_of(_terms(context, parameter, rows), fields, context.nominal)
    if parameter == TORQUE_LIMIT:
        slots = tuple(map(not_below_zero, slots))
    if parameter == JOINT_ZERO:
        slots = tuple(dataclasses.replace(slot, is_offset=True) for slot in slots)
    selection = Selection(name, parameter, slots, Constant(np.ones(len(rows))), None, rows)
    if parameter == ACTUATOR_STRENGTH:
        return selection
    unshifted = Constant(values_in(context, selection, context.nominal))
    return dataclasses.replace(selection, unshifted=unshifted)


def _terms(context: Context, parameter: Parameter, rows: tuple[int, ...]) -> list[list[Term]]:
    model = context.mj_model
    if parameter == TORQUE_LIMIT:
        return [list(limit_terms(model, row, rows, context.found(shared_limits))) for row in rows]
    return [list(_TERMS[parameter](model, row)) for row in rows]


def _of_terms(context: Context, selection: Selection, read: Read) -> np.ndarray:
    def value(term: Term) -> float:
        origin = context.nominal(term.field)[term.place] if selection.slots[0].is_offset else 0
        # Adding 0 turns -0 into 0.
        return float((read(term.field)[term.place] - origin) / term.unit + 0)

    terms = _terms(context, selection.parameter, selection.rows)
    if selection.parameter == TORQUE_LIMIT:
        return np.array([min(map(value, own), default=np.inf) for own in terms])
    return np.array([value(own[0]) if own else 0.0 for own in terms])


def _of_contacts(context: Context, selection: Selection, read: Read) -> np.ndarray:
    contacts = context.found(find_contacts)
    if selection.parameter == CONTACT_FRICTION:
        values = contacts.friction(read) * contacts.rubs
    else:
        values = time_constants(contacts, read)
    largest = np.zeros(contacts.model.ngeom + contacts.model.nflex)
    np.maximum.at(largest, contacts.sides, values[:, None])
    return largest[list(selection.rows)]


def _rows(context: Context, name: str, parameter: Parameter, index: Any) -> list[int]:
    if parameter.entity is None:
        if index not in (None, "all"):
            context.warn(f"{name} has no parts, so 'index' is ignored.")
        return []
    if index is None:
        index = parameter.default_index
    if index is None:
        names = entity_names(context.mj_model, parameter.entity)
        named = ", ".join(filter(None, names))
        raise ShiftError(
            f"{name} needs an 'index', which says where it acts: 'all' or a number"
            + (f", or one of {named}." if named else ".")
        )
    return select_rows(context.mj_model, parameter.entity, index)


def _start_positions(
    model: mujoco.MjModel, bodies: tuple[int, ...]
) -> tuple[str, np.ndarray, np.ndarray]:
    """Returns the field of the data that places the bodies, its nominal value and its elements."""
    mocaps = model.body_mocapid[list(bodies)]
    if (mocaps >= 0).all():
        nominal = model.body_pos[model.body_mocapid >= 0]
        return "mocap_pos", nominal, 3 * mocaps[:, None] + np.arange(3)
    for body in np.compress(mocaps < 0, bodies):
        joint = model.body_jntadr[body]
        if joint < 0 or model.jnt_type[joint] != int(mujoco.mjtJoint.mjJNT_FREE):
            raise ShiftError(
                f"Body {model.body(body).name!r} has no free joint; move it with body_pos_xyz."
            )
    if (mocaps >= 0).any():
        raise ShiftError("Move free bodies and mocap bodies with a shift for each kind.")
    addresses = model.jnt_qposadr[model.body_jntadr[list(bodies)]]
    return "qpos", np.array(model.qpos0), addresses[:, None] + np.arange(3)
