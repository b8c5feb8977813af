"""The masses, inertias and places of bodies."""

import mujoco

from shifts.doubts.case import Case, Doubt, Rule, idle
from shifts.doubts.options import has_fluid
from shifts.model.mobility import find_mobility, gives_way

_FREE, _SLIDE = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)


def immovable(model: mujoco.MjModel, body: int) -> Doubt | None:
    if body == 0:
        return idle("body 0 is the world")
    if model.body_dofnum[model.body_weldid[body]]:
        return None
    if model.body_mocapid[model.body_weldid[body]] >= 0:
        return idle("no force moves a mocap body, or one that is fixed to it")
    return idle("it is fixed to the world")


def _mass(case: Case, body: int) -> Doubt | None:
    if fixed := immovable(case.model, body):
        return fixed
    if "body_inertia" in case.selection.parameter.also_scales or has_fluid(case):
        return None
    if not gives_way(case.context.found(find_mobility).shifts[body]):
        return idle("it only turns about its centre of mass; body_density scales its inertia too")
    return None


def _inertia(case: Case, body: int) -> Doubt | None:
    if fixed := immovable(case.model, body):
        return fixed
    spins, axis = case.context.found(find_mobility).spins[body], case.selection.parameter.column
    if not spins.any():
        return None if has_fluid(case) else idle("it cannot turn; body_mass is what it has to move")
    if axis is None or spins.sum() == spins[axis] or not case.model.body_inertia[body].any():
        return None
    moment = f"the moment about principal axis {axis}"
    if spins[axis]:
        return Doubt(f"edits only {moment}; body_inertia_xyz edits all three")
    return Doubt(
        f"edits only {moment}, which is not the one that the body turns about; body_inertia_xyz "
        "edits all three, and body_density the mass too"
    )


def _centre(case: Case, body: int) -> Doubt | None:
    if fixed := immovable(case.model, body):
        return fixed
    if not case.context.found(find_mobility).spins[body].any():
        return idle("it cannot turn, so it does not matter where its mass is")
    return None if case.model.body_mass[body] else idle("it has no mass")


def _place(case: Case, body: int) -> Doubt | None:
    model = case.model
    if body == 0:
        return idle("body 0 is the world")
    if model.body_mocapid[body] >= 0:
        return Doubt("moves nothing: a mocap body's place is in the state; use freejoint_pos")
    kinds = model.jnt_type[model.jnt_bodyid == body]
    if _FREE in kinds:
        return Doubt("moves nothing: a free body's place is in the state; use freejoint_pos")
    slides = model.jnt_axis[model.jnt_bodyid == body][kinds == _SLIDE]
    if model.body_parentid[body] == 0 and slides[:, 2].any():
        return Doubt(
            f"moves the root body {model.body(body).name!r}, while its joint positions stay put: "
            "the height that the task observes is no longer the true one"
        )
    return None


def _start(case: Case, body: int) -> Doubt | None:
    if case.model.body_mocapid[body] >= 0 and "mocap_pos" in case.context.driven:
        return Doubt("may be undone at once: the task places its mocap bodies at every step")
    return None


RULES: dict[str, Rule] = {
    "body_mass": _mass,
    "body_inertia": _inertia,
    "body_ipos": _centre,
    "body_pos": _place,
    "qpos0": _start,
}
