"""Warnings about edits that are valid but do nothing, or not what they seem to."""

import mujoco
import numpy as np

from shifts.context import Context
from shifts.model.entities import entity_names
from shifts.model.geom_pairs import colliding_pairs
from shifts.model.selection import Selection
from shifts.modes.edits import Factor

# A normal draw this many standard deviations out turns up about once in 30,000 episodes.
_PLAUSIBLE_DEVIATIONS = 4
_VISUAL_ENTITIES = ("material", "light", "camera")


def check_selection(context: Context, selection: Selection) -> None:
    """Warns about what follows from the choice of parameter alone."""
    parameter, model = selection.parameter, context.mj_model
    if selection.in_data and context.schedule is not None:
        context.warn("freejoint_pos acts at reset only, with the schedule's value at step 0.")
    if model is None:
        return
    if parameter.field == "opt.wind" and model.opt.density == 0 and model.opt.viscosity == 0:
        context.warn("wind has no effect: this model has no fluid (density and viscosity are 0).")
    if parameter.field == "jnt_range" and not model.jnt_limited[list(selection.rows)].any():
        context.warn("jnt_range has no effect: none of these joints is limited.")
    if selection.name == "actuator_gain" and model.actuator_biasprm[list(selection.rows)].any():
        context.warn(
            "On a servo, actuator_gain scales the target and not the stiffness; "
            "servo_gain scales the whole force."
        )
    if parameter.entity == "body" and selection.rows == (0,):
        context.warn("This edit has no effect: body 0 is the world.")
    is_visual = parameter.entity in _VISUAL_ENTITIES or parameter.field == "geom_rgba"
    if is_visual and not _sees_pixels(context):
        context.warn(f"{selection.name} changes only pictures, and this task observes none.")
    if parameter.field == "body_pos":
        _check_moved_roots(context, selection)


def check_factor(
    context: Context, selection: Selection, factor: Factor, origin: float | None
) -> None:
    """Warns about a factor or, with an `origin`, about a drawn value."""
    nominal = selection.slots[0].nominal.array
    if origin is None and not selection.nominal.any():
        context.warn(
            f"Scaling {selection.name} has no effect, because it is zero; use 'set' to raise it."
        )
    if context.schedule is not None and factor.kind != "fixed":
        context.warn("With a schedule, a random edit is drawn again before every step.")
    lowest = factor.a - _PLAUSIBLE_DEVIATIONS * factor.b if factor.kind == "gauss" else factor.a
    if origin is None:
        written = [nominal * lowest * strength for strength in context.strengths]
    else:
        written = [origin + (lowest - origin) * strength for strength in context.strengths]
    check_value(context, selection, np.broadcast_to(np.minimum(*written), nominal.shape))


def check_value(context: Context, selection: Selection, lowest: np.ndarray) -> None:
    """Warns about the lowest values that the edit plausibly writes, shaped like the field."""
    slot = selection.slots[0]
    was_positive = slot.mask.array & (slot.nominal.array > 0)
    if selection.parameter.positive and (lowest[was_positive] <= 0).any():
        context.warn(
            f"{selection.name} can become zero or negative; such episodes are flagged unphysical."
        )
    if slot.field == "geom_friction":
        edited = np.where(slot.mask.array, lowest, slot.nominal.array)
        _check_friction(context, selection, edited[:, 0])


def _sees_pixels(context: Context) -> bool:
    space = context.observation_space
    if space is None:
        return True
    parts = space.spaces.values() if isinstance(getattr(space, "spaces", None), dict) else [space]
    return any(len(part.shape or ()) >= 2 for part in parts)


def _check_moved_roots(context: Context, selection: Selection) -> None:
    model = context.mj_model
    assert model is not None
    for body in selection.rows:
        slides = (model.jnt_bodyid == body) & (model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE))
        if model.body_parentid[body] == 0 and model.jnt_axis[slides, 2].any():
            context.warn(
                f"This edit also moves the root body {model.body(body).name!r}, while its joint "
                "positions stay put: the height that the task observes is no longer the true one."
            )


def _check_friction(context: Context, selection: Selection, edited: np.ndarray) -> None:
    model = context.mj_model
    assert model is not None
    if model.opt.fricmix != int(mujoco.mjtFricMix.mjFRICMIX_MAX):
        return
    names = [name or f"geom {row}" for row, name in enumerate(entity_names(model, "geom"))]
    ruling: dict[str, None] = {}
    for pair in colliding_pairs(model):
        for geom, other in (pair, pair[::-1]):
            if geom not in selection.rows or other in selection.rows:
                continue
            has_friction = model.geom_condim[[geom, other]].max() > 1
            rank = model.geom_priority[other] - model.geom_priority[geom]
            if has_friction and (rank > 0 or (rank == 0 and edited[other] > edited[geom])):
                ruling[repr(names[other])] = None
    if ruling:
        context.warn(
            "A contact takes the larger friction of its two geoms, so that of "
            f"{', '.join(ruling)} rules instead of this edit. Edit both sides, or use 'index: all'."
        )
