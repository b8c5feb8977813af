"""Resolves the `param` and `index` of an edit to elements of the model."""

import dataclasses
from typing import Any

import mujoco
import numpy as np

from shifts.context import Context
from shifts.errors import ShiftError, UnknownParameter, unknown_name
from shifts.model.colours import shown_rgba
from shifts.model.entities import entity_names, select_rows
from shifts.model.parameters import FREE_JOINT_POSITION, Parameter
from shifts.pytree import Constant


@dataclasses.dataclass(frozen=True)
class Slot:
    """The elements of one field that an edit writes; both arrays have the field's shape."""

    field: str
    mask: Constant
    nominal: Constant


@dataclasses.dataclass(frozen=True)
class Selection:
    """What an edit addresses.

    Attributes:
        name: the parameter's name.
        slots: the fields written, the parameter's own first.
        elements: flat positions in that field, shaped (entities, *entries of one entity).
        rows: the selected rows of that field; empty if it is edited whole.
        materials: each geom's material, if geoms are selected that take their colour from one.
    """

    name: str
    parameter: Parameter
    slots: tuple[Slot, ...]
    elements: Constant
    rows: tuple[int, ...]
    materials: Constant | None = None

    @property
    def in_data(self) -> bool:
        return self.parameter == FREE_JOINT_POSITION

    @property
    def nominal(self) -> np.ndarray:
        """The unshifted values, shaped like `elements`."""
        return self.slots[0].nominal.array.ravel()[self.elements.array]

    def spread(self, key: str, values: np.ndarray) -> np.ndarray:
        """Returns `values`, given for the selected elements, in the shape of the whole field."""
        shape = self.elements.array.shape
        field = np.zeros(self.slots[0].mask.array.shape)
        try:
            field.flat[self.elements.array] = np.broadcast_to(values, shape)
        except ValueError:
            per_entity = int(np.prod(shape[1:]))
            counts = {per_entity, shape[0]} - {1} if len(shape) == 1 else {per_entity} - {1}
            accepted = "".join(f" or a list of {count}" for count in counts)
            raise ShiftError(
                f"{key!r} for {self.name} must be one number{accepted}, not {values.tolist()}."
            ) from None
        return field


def select(context: Context, name: str, index: Any) -> Selection:
    if name not in context.parameters:
        raise UnknownParameter(unknown_name("parameter", name, context.parameters))
    parameter = context.parameters[name]
    nominal = context.nominal(parameter.field)
    positions = np.arange(nominal.size).reshape(nominal.shape)
    rows = _rows(context, name, parameter, index)
    field = parameter.field
    if parameter == FREE_JOINT_POSITION:
        field = "qpos"
        elements = np.array([_free_position(context.mj_model, body) for body in rows])
    elif parameter.entity is None:
        elements = positions[None]
    elif parameter.column is None:
        elements = positions[rows]
    else:
        elements = positions[rows, parameter.column]
    slots = [Slot(field, Constant(np.isin(positions, elements)), Constant(nominal))]
    for other in parameter.also_scales:
        values = context.nominal(other)
        mask = np.zeros(values.shape, bool)
        mask[rows or ...] = True
        slots.append(Slot(other, Constant(mask), Constant(values)))
    materials, model = None, context.mj_model
    if field == "geom_rgba" and model is not None and len(slots) == 1:
        shown = shown_rgba(model.geom_rgba, model.geom_matid, model.mat_rgba, np)
        materials = Constant(model.geom_matid) if (shown != nominal)[rows].any() else None
    return Selection(name, parameter, tuple(slots), Constant(elements), tuple(rows), materials)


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


def _free_position(mj_model: mujoco.MjModel, body: int) -> np.ndarray:
    joint = mj_model.body_jntadr[body]
    if joint < 0 or mj_model.jnt_type[joint] != int(mujoco.mjtJoint.mjJNT_FREE):
        raise ShiftError(
            f"Body {mj_model.body(body).name!r} has no free joint; move it with body_pos_xyz."
        )
    return mj_model.jnt_qposadr[joint] + np.arange(3)
