"""The mountings of sensors."""

import mujoco
import numpy as np

from shifts.doubts.case import Case, Doubt, Rule

_TRN = mujoco.mjtTrn
PULLS = "changes the motion too, because a tendon, an actuator or an equality acts at the site"


def pulling_sites(model: mujoco.MjModel, turned: bool = False) -> set[int]:
    """Returns the sites whose place or, if `turned`, whose orientation decides on a force."""
    on_sites = np.isin(model.actuator_trntype, [int(_TRN.mjTRN_SITE), int(_TRN.mjTRN_SLIDERCRANK)])
    held = model.eq_objtype == int(mujoco.mjtObj.mjOBJ_SITE)
    stops = (model.wrap_type == int(mujoco.mjtWrap.mjWRAP_SITE)) & (not turned)
    return {
        *model.actuator_trnid[on_sites].flat,
        *model.eq_obj1id[held],
        *model.eq_obj2id[held],
        *model.wrap_objid[stops],
    }


def _place(case: Case, site: int) -> Doubt | None:
    """A site without a sensor is no mistake: the task may observe where it is."""
    return Doubt(PULLS) if site in case.context.found(pulling_sites) else None


RULES: dict[str, Rule] = {"site_pos": _place}
