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
from shifts.model.contacts import Read, find_contacts
from shifts.model.entities import entity_names, field_rows, select_rows
from shifts.model.parameters import (
    ACTUATOR_STRENGTH,
    CONTACT_FRICTION,
    FREE_JOINT_POSITION,
    Parameter,
)
from shifts.model.slots import Slot, owners_of
from shifts.pytree import Constant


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
    """

    name: str
    parameter: Parameter
    slots: tuple[Slot, ...]
    unshifted: Constant
    elements: Constant | None
    rows: tuple[int, ...]
    materials: Constant | None = None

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
    if parameter in (CONTACT_FRICTION, ACTUATOR_STRENGTH):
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
    return Selection(name, parameter, tuple(slots), unshifted, Constant(elements), rows, materials)


def values_in(context: Context, selection: Selection, read: Read) -> np.ndarray:
    """Returns the parameter's values, shaped like the nominal ones, in the fields that are read.

    A geom's `contact_friction` is the largest among its contacts, and `actuator_strength` is a
    multiple of the nominal one.
    """
    if selection.elements is not None:
        return np.asarray(read(selection.slots[0].field).ravel()[selection.elements.array])
    if selection.parameter == CONTACT_FRICTION:
        return _contact_frictions(context, selection.rows, read)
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
        unshifted = _contact_frictions(context, rows, context.nominal)
    else:
        slots = strength_slots(context.mj_model, rows, context.found(shared_limits))
        unshifted = np.ones(len(rows))
    return Selection(name, parameter, slots, Constant(unshifted), None, rows)


def _contact_frictions(context: Context, geoms: tuple[int, ...], read: Read) -> np.ndarray:
    contacts = context.found(find_contacts)
    largest = np.zeros(contacts.model.ngeom + contacts.model.nflex)
    np.maximum.at(largest, contacts.sides, (contacts.friction(read) * contacts.rubs)[:, None])
    return largest[list(geoms)]


def _rows(context: Context, name: str, parameter: Parameter, index: Any) -> list[int]:
    if parameter.entity is None:
        if index not in (None, "all"):
            context.warn(f"{name} has no parts, so 'index' is ignored.")
        return []
    if index is None:
        index = parameter.default_index
    if index is None:
        names = entity_names(context.mj_model, parameter.entity)
        choices = ", ".join(["all", *filter(None, names)])
        raise ShiftError(f"{name} needs an 'index': a number or one of {choices}.")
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
