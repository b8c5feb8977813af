"""Whether float32 is enough for a model, and down to which frictions.

It is not enough if the inertia matrix is ill-conditioned, or if a constraint can be too stiff. A
friction pyramid stiffens as 1 / friction^2, so what counts is the lowest sliding friction that the
shifts can give a contact. With MuJoCo's default `solimp` and `impratio`, float32 is enough down to
0.19 under the pivoting solver, 0.09 under Newton's method cut short, and 0.02 under Newton's method
run to the minimum. With the elliptic cone it is enough for any friction.

A friction that a task, a user's shift or an edit by hand writes counts as arbitrarily low. Each
condition of an evaluation gets the precision that its own range needs. `load` and `make` compile
both kernels, because `reset` may be given other numbers, and an episode below the range takes
float64.
"""

import mujoco
import numpy as np

from mjxshift.physics.convergence import NEWTON, is_thorough
from mjxshift.physics.fused.codegen.tracer import Graph
from mjxshift.physics.fused.constraints.solver import is_simple
from mjxshift.physics.fused.model import Model
from shifts.bounds import FRICTIONS
from shifts.model.contacts import Contacts, find_contacts
from shifts.model.fields import Writes, get_field

# How much stiffer than the mass it holds a constraint may be before float32 loses the mass. The
# pivoting solver keeps the error of its last solve, and Newton's method that of its last step,
# which vanishes if it may go on to the minimum.
_STIFFNESS_PIVOTING, _STIFFNESS_CUT_SHORT, _STIFFNESS_CONVERGING = 1_000, 5_000, 100_000
# A cone's friction rows are `impratio` times as stiff as its normal, and get this much more room.
_CONE_ROOM = 10
# Past this condition number of the inertia, as in a long chain, velocities keep only five digits.
_FLOAT32_CONDITION = 20_000
# A friction this much below its floor counts as on it: shifts compute in float32.
_ROUNDING = 1e-3

Floors = dict[str, np.ndarray]
"""For each field of `FRICTIONS`, the least value of each element with which float32 is enough."""


def needs_float64(mj_model: mujoco.MjModel, varying: Writes) -> bool:
    """Whether a constraint can be too stiff for float32, or the inertia too ill-conditioned."""
    return Float32Range(mj_model).floors(varying) is None


def _most_stiffness(mj_model: mujoco.MjModel) -> float:
    if is_simple(Model(mj_model, {}, Graph(32))):
        return _STIFFNESS_PIVOTING
    converges = mj_model.opt.solver != NEWTON or is_thorough(mj_model.opt)
    return _STIFFNESS_CONVERGING if converges else _STIFFNESS_CUT_SHORT


def _least_friction(mj_model: mujoco.MjModel, stiffness: np.ndarray, most: float) -> np.ndarray:
    """Returns the sliding friction mu below which contacts of this stiffness need float64.

    MuJoCo's pyramid multiplies the stiffness by 2 impratio / (mu^2 (1 + mu^2)).
    """
    if mj_model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        return np.where(stiffness * max(1, mj_model.opt.impratio / _CONE_ROOM) > most, np.inf, 0.0)
    least_product = 2 * mj_model.opt.impratio * stiffness / most
    return np.sqrt(np.sqrt(0.25 + least_product) - 0.5)


class Float32Range:
    """What a model needs to stay in float32. It is found once, for any number of shifts."""

    def __init__(self, mj_model: mujoco.MjModel) -> None:
        self._model, self._contacts = mj_model, find_contacts(mj_model)
        stiffness, rubs = _contact_stiffness(self._contacts), self._contacts.rubs
        others = np.concatenate([stiffness[~rubs], _stiffness(_joint_solimps(mj_model))])
        most = _most_stiffness(mj_model)
        self._is_possible = (
            others.max(initial=0) <= most and _condition(mj_model) <= _FLOAT32_CONDITION
        )
        self._least = np.where(rubs, _least_friction(mj_model, stiffness, most), 0)
        self._enough = _enough_for(self._contacts, self._least)

    def floors(self, varying: Writes) -> Floors | None:
        """Returns frictions that `varying` stays above and float32 can take; None for float64.

        A floor is the element's fixed threshold or -inf, and not its own bound, so that shifts
        with other numbers mostly get the same floors and can share a compiled program.
        """
        stiffens = any(field.endswith(("solimp", "impratio")) for field in varying.model)
        if stiffens or not self._is_possible:
            return None
        floors, values = {}, {}
        for field, enough in self._enough.items():
            floor = enough * (1 - _ROUNDING)
            holds = varying.lowest_of(field) >= floor
            floors[field] = np.where(holds & (enough > 0), floor, -np.inf)
            values[field] = np.where(holds, enough, 0)
        friction = self._contacts.friction(lambda f: values.get(f, get_field(self._model, f)))
        return floors if (friction >= self._least).all() else None


def _enough_for(contacts: Contacts, least: np.ndarray) -> dict[str, np.ndarray]:
    """Returns for each friction the most that a contact asks of it, or its own value if less."""
    model = contacts.model
    of_surfaces, of_pairs = np.zeros(model.ngeom + model.nflex), np.zeros(model.npair)
    np.maximum.at(of_surfaces, contacts.sides, np.where(contacts.sets, least[:, None], 0))
    listed = contacts.pair >= 0
    of_pairs[contacts.pair[listed]] = least[listed]
    # A pair has a sliding friction for each of its two tangents.
    asked = (
        np.where(np.arange(3) < 1, of_surfaces[: model.ngeom, None], 0),
        np.where(np.arange(5) < 2, of_pairs[:, None], 0),
    )
    return {f: np.minimum(get_field(model, f), a) for f, a in zip(FRICTIONS, asked, strict=True)}


def _contact_stiffness(contacts: Contacts) -> np.ndarray:
    model, sets = contacts.model, contacts.sets
    own = np.concatenate([model.geom_solimp, model.flex_solimp])[contacts.sides]
    solimp = np.where(sets[..., None], own, own[:, ::-1]).mean(1)
    listed = contacts.pair >= 0
    solimp[listed] = model.pair_solimp[contacts.pair[listed]]
    return _stiffness(solimp)


def _joint_solimps(m: mujoco.MjModel) -> np.ndarray:
    return np.concatenate(
        [m.jnt_solimp, m.dof_solimp, m.tendon_solimp_lim, m.tendon_solimp_fri, m.eq_solimp]
    )


def _stiffness(solimps: np.ndarray) -> np.ndarray:
    impedance = np.minimum(solimps[:, :2].max(1), mujoco.mjMAXIMP)
    return np.asarray(impedance / (1 - impedance))


def _condition(mj_model: mujoco.MjModel) -> float:
    """Of the inertia matrix at rest, scaled to a unit diagonal so that units do not count."""
    if not mj_model.nv:
        return 1.0
    data, inertia = mujoco.MjData(mj_model), np.zeros((mj_model.nv, mj_model.nv))
    mujoco.mj_fwdPosition(mj_model, data)
    for row, unit in zip(inertia, np.eye(mj_model.nv), strict=True):
        mujoco.mj_mulM(mj_model, data, row, unit)
    scale = np.sqrt(np.diag(inertia))
    return float(np.linalg.cond(inertia / np.outer(scale, scale)))
