"""Shifts for MJX code that uses nothing else of mjxshift."""

import copy
from collections.abc import Callable, Sequence

import jax
import mujoco
import numpy as np

from shifts.base import Frame
from shifts.context import Context
from shifts.draws import key_data
from shifts.errors import ShiftError
from shifts.model.constants import derived_fields, set_const
from shifts.model.fields import Masks, Writes, changed_fields
from shifts.model.local import make_data, put_model
from shifts.model.mjx_import import mjx
from shifts.spec import SpecLike
from shifts.stack import no_refresh
from shifts.stack_builder import build_stack


def build(
    specs: Sequence[SpecLike], mj_model: mujoco.MjModel
) -> Callable[..., tuple[mjx.Model, mjx.Data]]:
    """Returns `apply(model, data, key, t=0) -> (model, data)`, which makes one episode's edits.

    `model` is the unshifted `mjx.put_model(mj_model)`. The result steps under stock `mjx.step`,
    derived constants included. `t` is the control step at which schedules are read.
    """
    stack = build_stack(specs, Context(mj_model, dt=mj_model.opt.timestep))
    for position, layer in enumerate(stack.layers, 1):
        if not layer.shift.overrides("edit_model"):
            raise ShiftError(
                f"Shift {position} ({layer.label}) acts while an episode runs, and shifts.build "
                "only edits a model. Use mjxshift.load, or run the hooks of shifts.build_stack."
            )
        if "hfield_size" in (layer.shift.writes() or Writes()).model:
            raise ShiftError(
                f"Shift {position} ({layer.label}) changes a height field's size, which MJX fixes "
                "when it converts the model. Use mjxshift.load, or set `hfield_size` before that."
            )
    sample = Frame(put_model(mj_model), make_data(mj_model))
    varying = stack.writes(sample).model
    with_rows = with_friction_rows(mj_model, varying)
    resized = None if with_rows is mj_model else make_data(with_rows)

    def apply(
        model: mjx.Model, data: mjx.Data, key: jax.Array, t: jax.Array | int = 0
    ) -> tuple[mjx.Model, mjx.Data]:
        if resized is not None:
            model = model.tree_replace(
                {
                    "_impl.dof_hasfrictionloss": with_rows.dof_frictionloss > 0,
                    "_impl.tendon_hasfrictionloss": with_rows.tendon_frictionloss > 0,
                }
            )
            data = data.replace(_impl=resized._impl)
        started, frame = stack.reset(Frame(model, data), key_data(key), no_refresh)
        edited = frame.model if isinstance(t, int) and t == 0 else started.drift(frame.model, t)
        stale = derived_fields(mj_model, changed_fields(model, edited))
        return set_const(edited, stale), frame.data

    return apply


def with_friction_rows(mj_model: mujoco.MjModel, varying: Masks) -> mujoco.MjModel:
    """Returns a model in which every friction loss that varies is positive.

    MJX decides at conversion what gets a friction row, so a loss raised later would not act.
    """
    for field in ("dof_frictionloss", "tendon_frictionloss"):
        raised = varying.get(field, np.False_) & (getattr(mj_model, field) <= 0)
        if raised.any():
            mj_model = copy.copy(mj_model)
            getattr(mj_model, field)[raised] = 1.0
    return mj_model
