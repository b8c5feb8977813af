"""The springs, dampers, friction, limits and zeros of joints and tendons."""

import mujoco
import numpy as np

from shifts.doubts.case import Case, Doubt, Rule, idle, switched_off
from shifts.model.joint_zero import zero_terms

_ON_JOINTS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


def _first_of_several(case: Case, dof: int) -> Doubt | None:
    dofs = np.flatnonzero(case.model.dof_jntid == case.model.dof_jntid[dof]).tolist()
    if case.multiplies and not getattr(case.model, case.selection.parameter.field)[dofs].any():
        return None
    if dof in case.by_name and not set(dofs) <= set(case.selection.rows):
        return Doubt(
            f"edits only the first of the joint's {len(dofs)} degrees of freedom; "
            f"use 'index: {dofs}' for all"
        )
    return None


def _linear_part(case: Case, higher_terms: np.ndarray) -> Doubt | None:
    if case.multiplies and higher_terms.any():
        return Doubt("scales only the linear term of a polynomial")
    return None


def _besides_actuator(case: Case, dof: int, *fields: np.ndarray) -> Doubt | None:
    """An actuator's own damping and armature are added to those of its joint."""
    model = case.model
    drives = np.isin(model.actuator_trntype, _ON_JOINTS)
    drives &= model.actuator_trnid[:, 0] == model.dof_jntid[dof]
    if case.multiplies and any(field[drives].any() for field in fields):
        return Doubt("does not scale the part that the joint's actuator adds")
    return None


def _damping(case: Case, dof: int) -> Doubt | None:
    model = case.model
    return (
        switched_off(model, "DAMPER")
        or _first_of_several(case, dof)
        or _linear_part(case, model.dof_dampingpoly[dof])
        or _besides_actuator(case, dof, model.actuator_damping, model.actuator_dampingpoly)
    )


def _armature(case: Case, dof: int) -> Doubt | None:
    own = case.model.actuator_armature
    return _first_of_several(case, dof) or _besides_actuator(case, dof, own)


def _friction(case: Case, dof: int) -> Doubt | None:
    return switched_off(case.model, "FRICTIONLOSS", "CONSTRAINT") or _first_of_several(case, dof)


def _force(flag: str, higher_terms: str) -> Rule:
    return lambda case, row: (
        switched_off(case.model, flag) or _linear_part(case, getattr(case.model, higher_terms)[row])
    )


def _limit(limited: str) -> Rule:
    return lambda case, row: (
        switched_off(case.model, "LIMIT", "CONSTRAINT")
        or (None if getattr(case.model, limited)[row] else idle("it is not limited in the model"))
    )


def zero(case: Case, joint: int) -> Doubt | None:
    model = case.model
    if not any(zero_terms(model, joint)):
        return idle("only a hinge or a slide has an encoder")
    wraps = (model.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)) & (model.wrap_objid == joint)
    tendons = np.repeat(np.arange(model.ntendon), model.tendon_num)[wraps]
    if model.tendon_limited[tendons].any() or model.tendon_stiffness[tendons].any():
        return Doubt("also moves the limits and the spring of a fixed tendon, which go by readings")
    return None


RULES: dict[str, Rule] = {
    "dof_damping": _damping,
    "dof_armature": _armature,
    "dof_frictionloss": _friction,
    "jnt_stiffness": _force("SPRING", "jnt_stiffnesspoly"),
    "tendon_stiffness": _force("SPRING", "tendon_stiffnesspoly"),
    "tendon_damping": _force("DAMPER", "tendon_dampingpoly"),
    "tendon_frictionloss": lambda case, _: switched_off(case.model, "FRICTIONLOSS", "CONSTRAINT"),
    **{f"jnt_{part}": _limit("jnt_limited") for part in ("range", "margin", "solref", "solimp")},
    **{f"tendon_{part}": _limit("tendon_limited") for part in ("range", "margin")},
}
