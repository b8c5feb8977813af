"""Whether MuJoCo's constraint solver reaches the minimum under a model's settings.

Where it stops short, the settings are part of the model, and an engine that solves to the end, or
by another method, gives other numbers.

PGS and CG count as stopping short with fewer than 50 `iterations` or a `tolerance` above 1e-5, and
CG also with fewer than 3 `ls_iterations`. Other settings get a trial run in C MuJoCo, of the
nominal model under random commands. They stop short if its accelerations are off by more than 1e-5
on average.
"""

import copy
from collections.abc import Collection

import mujoco
import numpy as np

from mjxshift.physics.engine import model_digest
from mjxshift.physics.quiet import quiet_mujoco
from shifts.model.contacts import find_contacts
from shifts.model.flags import is_disabled

NEWTON = int(mujoco.mjtSolver.mjSOL_NEWTON)
MIN_ITERATIONS = 10
"""A model that allows Newton's method fewer iterations than this means to cut it short."""

# Past these, some states of most models fail, whether or not a trial run happens on them.
_MIN_FIRST_ORDER_ITERATIONS = 50
_MIN_LINE_ITERATIONS = 3
_MAX_TOLERANCE = 1e-5

_TRIAL_STEPS, _STEPS_PER_COMMAND, _STEPS_PER_SAMPLE, _MOST_KEYFRAMES = 400, 20, 4, 2
# The mean relative error of the acceleration. Gymnasium's Humanoid, with 50 passes of PGS, has
# 5e-7, and with 10 passes 5e-4.
_MAX_ERROR = 1e-5
_TRIED: dict[str, bool] = {}


def is_thorough(opt: mujoco.MjOption) -> bool:
    """Whether Newton's method reaches the minimum under these settings, on any model."""
    has_room = opt.iterations >= 20 and opt.ls_iterations >= 20
    return has_room and opt.ls_tolerance <= 0.01 and opt.tolerance <= 1e-8


def stops_short(model: mujoco.MjModel, varying: Collection[str]) -> str | None:
    """Returns the solver and its settings if MuJoCo does not converge with them."""
    opt = model.opt
    if opt.solver == NEWTON and is_thorough(opt):
        return None
    if not _has_constraints(model, varying):
        return None
    searches = opt.solver != int(mujoco.mjtSolver.mjSOL_PGS)
    is_hopeless = (
        opt.iterations < (MIN_ITERATIONS if opt.solver == NEWTON else _MIN_FIRST_ORDER_ITERATIONS)
        or opt.tolerance > _MAX_TOLERANCE
        or (searches and opt.ls_iterations < _MIN_LINE_ITERATIONS)
    )
    if not is_hopeless and _passes_trial(model):
        return None
    names = ["iterations", "tolerance", *["ls_iterations", "ls_tolerance"] * searches]
    settings = " ".join(f"opt.{name}={getattr(opt, name):g}" for name in names)
    solver = mujoco.mjtSolver(opt.solver).name.removeprefix("mjSOL_")
    return f"a solver that stops short of convergence ({solver} with {settings})"


def _has_constraints(model: mujoco.MjModel, varying: Collection[str]) -> bool:
    rows = (
        model.jnt_limited,
        model.tendon_limited,
        model.dof_frictionloss,
        model.tendon_frictionloss,
    )
    return not is_disabled(model, "CONSTRAINT") and bool(
        any(map(np.any, (*rows, model.neq, model.ncap)))
        or any(field.endswith("frictionloss") for field in varying)
        or len(find_contacts(model).sides)
    )


def _passes_trial(model: mujoco.MjModel) -> bool:
    digest = model_digest(model)
    if digest not in _TRIED:
        _TRIED[digest] = _trial_error(model) <= _MAX_ERROR
    return _TRIED[digest]


def _trial_error(model: mujoco.MjModel) -> float:
    """Runs the model under random commands, and solves some of its states again, to the end."""
    thorough, random, errors = copy.copy(model), np.random.default_rng(0), []
    thorough.opt.solver, thorough.opt.iterations, thorough.opt.tolerance = NEWTON, 100, 1e-10
    thorough.opt.ls_iterations, thorough.opt.ls_tolerance = 50, 0.01
    limited = model.actuator_ctrllimited[:, None]
    low, high = np.where(limited, model.actuator_ctrlrange, [-1, 1]).T
    data, twin = mujoco.MjData(model), mujoco.MjData(model)
    with quiet_mujoco():
        # Number -1 is the model's own pose.
        for keyframe in range(-1, min(model.nkey, _MOST_KEYFRAMES)):
            mujoco.mj_resetDataKeyframe(model, data, keyframe)
            data.qvel += random.normal(0, 0.5, model.nv)
            for step in range(0, _TRIAL_STEPS, _STEPS_PER_SAMPLE):
                if step % _STEPS_PER_COMMAND == 0:
                    data.ctrl = random.uniform(low, high)
                mujoco.mj_step(model, data, _STEPS_PER_SAMPLE)
                if data.nefc:
                    mujoco.mj_copyData(twin, model, data)
                    errors.append(_error(model, thorough, twin))
    return float(np.mean(errors or [0]))


def _error(model: mujoco.MjModel, thorough: mujoco.MjModel, data: mujoco.MjData) -> float:
    mujoco.mj_forward(model, data)
    found = data.qacc.copy()
    mujoco.mj_forward(thorough, data)
    size = np.linalg.norm(data.qacc) + np.linalg.norm(data.qacc_smooth) + mujoco.mjMINVAL
    return float(np.linalg.norm(found - data.qacc) / size)
