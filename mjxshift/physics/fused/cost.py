"""Whether a fused kernel beats C MuJoCo. Nothing is timed, so every machine gives one answer."""

import mujoco
import numpy as np

from mjxshift.physics.fused.codegen.tracer import Graph
from mjxshift.physics.fused.collision.colliders import HFIELD, MESH
from mjxshift.physics.fused.constraints.solver import calls_mujoco
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.precision import needs_float64
from mjxshift.physics.quiet import quiet_mujoco
from shifts.model.contacts import find_contacts
from shifts.model.fields import Writes

# A kernel takes as long for one episode as for a full vector, and C MuJoCo a time for each. Spare
# lanes repeat an episode, its calls of MuJoCo's colliders included.
_FEWEST_EPISODES, _FEWEST_WITH_CALLS = 3, 8
_MAX_SIMPLE_DOFS = 40
_MAX_SIMPLE_PAIRS = 1000
_MIN_SIMPLE_ITERATIONS = 10
# The kernel's lanes share no sparsity: a contact costs the square of the degrees of freedom that
# it may couple. Models with many of both, such as a heap of boxes, are MuJoCo's.
_NEVER_CROWDED_DOFS = 30
_MOST_CONTACT_WORK = 1500
_TRIAL_SAMPLES, _STEPS_PER_SAMPLE = 20, 20


def is_worthwhile(mj_model: mujoco.MjModel, episodes: int | None) -> bool:
    """`episodes` is how many are stepped at once; None stands for many."""
    if mj_model.nv > _NEVER_CROWDED_DOFS and _contact_work(mj_model) > _MOST_CONTACT_WORK:
        return False
    if episodes is None or episodes >= _FEWEST_WITH_CALLS or _is_simple(mj_model):
        return True
    return episodes >= _FEWEST_EPISODES and not calls_mujoco(Model(mj_model, {}, Graph(32)))


def _contact_work(model: mujoco.MjModel) -> float:
    """Returns the sum of those squares over nv, once the model has been left to itself."""
    depths = np.zeros(model.nbody)
    for body in range(1, model.nbody):
        depths[body] = depths[model.body_parentid[body]] + model.body_dofnum[body]
    data, sums = mujoco.MjData(model), []
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    with quiet_mujoco():
        for _ in range(_TRIAL_SAMPLES):
            mujoco.mj_step(model, data, _STEPS_PER_SAMPLE)
            sides = depths[model.geom_bodyid[data.contact.geom]]
            sums.append(np.sum(np.where(sides.all(1), model.nv, sides.sum(1)) ** 2))
    # Float64 has half as many lanes.
    slowdown = 2 if needs_float64(model, Writes()) else 1
    return float(np.mean(sums[_TRIAL_SAMPLES // 2 :]) / model.nv * slowdown)


def _is_simple(m: mujoco.MjModel) -> bool:
    """Whether it is a figure of primitive shapes, whose kernel pays even for one episode."""
    has_plain_solver = (
        m.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL
        and m.opt.iterations >= _MIN_SIMPLE_ITERATIONS
        and not m.opt.noslip_iterations
    )
    if not has_plain_solver or m.nv > _MAX_SIMPLE_DOFS or m.neq or m.npair or m.nflex:
        return False
    sides = find_contacts(m).sides
    return len(sides) <= _MAX_SIMPLE_PAIRS and not np.isin(m.geom_type[sides], (MESH, HFIELD)).any()
