"""The gears, gains and strengths of actuators."""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from shifts.context import Context
from shifts.doubts.case import Case, Doubt, Rule, idle, listed, switched_off
from shifts.model.actuator_strength import is_own_code, shared_limits
from shifts.model.entities import shown_names
from shifts.model.flags import is_disabled
from shifts.model.parameters import ACTUATOR_STRENGTH, PARAMETERS
from shifts.model.selection import Selection
from shifts.model.slots import Change

_GAIN, _BIAS, _TRN = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtTrn
_REMEDY = "actuator_strength scales the force of any actuator"
_TAKES_FEEDFORWARD = [int(_GAIN.mjGAIN_PID), int(_GAIN.mjGAIN_DCMOTOR)]
_FIRST_GAINS = {
    int(_GAIN.mjGAIN_MUSCLE): "the range of lengths of a muscle",
    int(_GAIN.mjGAIN_DCMOTOR): "the resistance of a DC motor",
}


def is_off(case: Case, actuator: int) -> Doubt | None:
    group = int(case.model.actuator_group[actuator])
    if 0 <= group <= 30 and case.model.opt.disableactuator >> group & 1:
        return idle("the model disables its group")
    return switched_off(case.model, "ACTUATION")


def _is_plain_gain(model: mujoco.MjModel, actuator: int) -> bool:
    kind = model.actuator_gaintype[actuator]
    is_constant = not model.actuator_gainprm[actuator, 1:3].any()
    return bool(
        kind == int(_GAIN.mjGAIN_FIXED) or (kind == int(_GAIN.mjGAIN_AFFINE) and is_constant)
    )


def _bias(model: mujoco.MjModel, actuator: int) -> np.ndarray:
    has_bias = model.actuator_biastype[actuator] != int(_BIAS.mjBIAS_NONE)
    return np.asarray(model.actuator_biasprm[actuator] * has_bias)


def _gear(case: Case, actuator: int) -> Doubt | None:
    model = case.model
    if off := is_off(case, actuator):
        return off
    kind, target = model.actuator_trntype[actuator], model.actuator_trnid[actuator, 0]
    if kind in (int(_TRN.mjTRN_BODY), int(_TRN.mjTRN_SO3)):
        return Doubt(f"has no effect: adhesion and orientation servos have no gear; {_REMEDY}")
    if is_own_code(model, actuator):
        return Doubt("also scales the length and speed that its plugin or callback is given")
    if not _is_plain_gain(model, actuator) or _bias(model, actuator)[1:].any():
        return Doubt(
            "also scales the length and speed that the actuator senses, so a servo settles "
            f"elsewhere instead of getting weaker or stronger; {_REMEDY}"
        )
    entries = 6 if kind == int(_TRN.mjTRN_SITE) else 1
    if kind in (int(_TRN.mjTRN_JOINT), int(_TRN.mjTRN_JOINTINPARENT)):
        entries = int(np.count_nonzero(model.dof_jntid == target))
    gear = model.actuator_gear[model.actuator_outadr[actuator]]
    if case.selection.parameter.column == 0 and gear[1:entries].any():
        return Doubt(f"edits only the first entry of a gear that has several; {_REMEDY}")
    return None


def _gain(case: Case, actuator: int) -> Doubt | None:
    model, parameter = case.model, case.selection.parameter
    if off := is_off(case, actuator):
        return off
    if parameter == ACTUATOR_STRENGTH:
        return _strength(case, actuator)
    if parameter.column != 0:
        return None
    kind = model.actuator_gaintype[actuator]
    if is_own_code(model, actuator):
        return Doubt("edits a number that its plugin or callback need not take for a gain")
    if kind in _FIRST_GAINS:
        return Doubt(f"edits {_FIRST_GAINS[kind]}, not a gain; {_REMEDY}")
    if kind == int(_GAIN.mjGAIN_AFFINE) and not _is_plain_gain(model, actuator):
        return Doubt(f"leaves out the gain that follows length or speed, as a damper's; {_REMEDY}")
    if "actuator_biasprm" in parameter.also_scales:
        return None
    if kind in (int(_GAIN.mjGAIN_PID), int(_GAIN.mjGAIN_SO3)):
        return Doubt(f"edits one of the servo's gains alone; servo_gain scales all, and {_REMEDY}")
    if _bias(model, actuator)[1:].any():
        return Doubt(
            "scales a servo's target and not its stiffness; servo_gain scales its gains, and "
            + _REMEDY
        )
    if _bias(model, actuator).any():
        return Doubt(f"leaves the actuator's constant force as it is; {_REMEDY}")
    return None


def _is_led_by_mocap(model: mujoco.MjModel) -> bool:
    welds = (model.eq_type == int(mujoco.mjtEq.mjEQ_WELD)) & model.eq_active0.astype(bool)
    ends = np.stack([model.eq_obj1id, model.eq_obj2id], 1)
    on_sites = model.eq_objtype == int(mujoco.mjtObj.mjOBJ_SITE)
    bodies = [*ends[welds & ~on_sites].flat, *model.site_bodyid[ends[welds & on_sites]].flat]
    return bool((model.body_mocapid[model.body_weldid[bodies]] >= 0).any())


def _strength(case: Case, actuator: int) -> Doubt | None:
    model = case.model
    if len(case.selection.rows) == model.nu and case.context.found(_is_led_by_mocap):
        return Doubt(
            "does not weaken the robot as a whole: a mocap body pulls it along by a weld, which "
            "is no actuator"
        )
    takes_force = model.actuator_ctrlspec[actuator] & int(mujoco.mjtCtrlInput.mjINPUT_FF)
    if model.actuator_gaintype[actuator] in _TAKES_FEEDFORWARD and takes_force:
        return Doubt("cannot scale the force that is commanded through the 'ff' input")
    for bounded in case.context.found(shared_limits).values():
        if np.delete(bounded, case.selection.rows, 0)[:, bounded[actuator]].any():
            return Doubt(
                "leaves the actuatorfrcrange that it shares with other actuators as it is; "
                "put them in 'index' too"
            )
    has_force = model.actuator_gainprm[actuator].any() or _bias(model, actuator).any()
    return None if has_force else idle("it gives no force")


def _range(limited: str) -> Rule:
    def rule(case: Case, actuator: int) -> Doubt | None:
        row = case.model.actuator_ctrladr[actuator] if "ctrl" in limited else actuator
        is_limited = getattr(case.model, limited)[row]
        return is_off(case, actuator) or (None if is_limited else idle("it is not limited"))

    return rule


def force_doubts(
    context: Context, selection: Selection, changes: Sequence[Change]
) -> Iterator[str]:
    """Yields what keeps the actuators' forces from following these changes."""
    model, parameter = context.mj_model, selection.parameter
    assert model is not None
    if parameter == ACTUATOR_STRENGTH and min(change.factor for change in changes) < 0:
        yield "actuator_strength can become negative, which no actuator is."
    is_gear = parameter == PARAMETERS["actuator_gear"]
    if not (is_gear or parameter in (PARAMETERS["actuator_gain"], PARAMETERS["servo_gain"])):
        return
    on_joints = context.found(shared_limits)["jnt_actfrcrange"]
    if not any(map(np.any, (on_joints, model.actuator_forcelimited, model.tendon_actfrclimited))):
        return
    least = np.min([np.abs(selection.slots[0].changed(change)[:, 0]) for change in changes], 0)
    most = np.max([np.abs(selection.slots[0].changed(change)[:, 0]) for change in changes], 0)
    capped = []
    for actuator in selection.rows:
        if not _is_plain_gain(model, actuator) or _bias(model, actuator).any():
            continue
        output = model.actuator_outadr[actuator]
        row = output if is_gear else actuator
        nominal = abs(selection.slots[0].nominal.array[row, 0])
        if least[row] == most[row] == nominal:
            continue
        gain, gear = model.actuator_gainprm[actuator, 0], model.actuator_gear[output, 0]
        gain, gear = (gain, most[row]) if is_gear else (most[row], gear)
        if _is_capped(model, actuator, abs(gain), abs(gear), on_joints[actuator], is_gear):
            capped.append(shown_names(model, "actuator")[actuator])
    if capped:
        yield (
            f"A force limit caps {listed(capped)} whatever {selection.name} is; "
            "actuator_strength scales the limits too."
        )


def _is_capped(
    model: mujoco.MjModel, motor: int, gain: float, gear: float, joints: np.ndarray, is_gear: bool
) -> bool:
    """Whether the largest command meets a limit that comes after the edited number."""
    control = model.actuator_ctrladr[motor]
    is_bounded = model.actuator_ctrllimited[control] and not is_disabled(model, "CLAMPCTRL")
    command = np.abs(model.actuator_ctrlrange[control]).max() if is_bounded else mujoco.mjMAXVAL
    force, slack = gain * command, 1 + 1e-6
    ranges = [model.actuator_forcerange[motor]] if model.actuator_forcelimited[motor] else []
    tendon = model.actuator_trnid[motor, 0]
    if (
        model.actuator_trntype[motor] == int(_TRN.mjTRN_TENDON)
        and model.tendon_actfrclimited[tendon]
    ):
        ranges.append(model.tendon_actfrcrange[tendon])
    for limit in (np.abs(ends).max() for ends in ranges):
        if force > limit * slack and not is_gear:
            return True
        force = min(force, limit)
    return bool((force * gear > np.abs(model.jnt_actfrcrange[joints]).max(1) * slack).any())


RULES: dict[str, Rule] = {
    "actuator_gear": _gear,
    "actuator_gainprm": _gain,
    "actuator_ctrlrange": _range("actuator_ctrllimited"),
    "actuator_forcerange": _range("actuator_forcelimited"),
}
