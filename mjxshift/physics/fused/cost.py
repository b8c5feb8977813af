"""Whether a fused kernel beats C MuJoCo. Nothing is timed, so every machine gives one answer."""

import mujoco
import numpy as np

from shifts.model.contacts import find_contacts

# A kernel takes as long for one episode as for a full vector, and C MuJoCo a time for each.
_FEWEST_EPISODES = 3
_MAX_SIMPLE_DOFS = 40
_MAX_SIMPLE_PAIRS = 1000
_MIN_SIMPLE_ITERATIONS = 10
_COSTLY_SHAPES = (int(mujoco.mjtGeom.mjGEOM_MESH), int(mujoco.mjtGeom.mjGEOM_HFIELD))


def is_worthwhile(mj_model: mujoco.MjModel, episodes: int | None) -> bool:
    """`episodes` is how many are stepped at once; None stands for many."""
    return episodes is None or episodes >= _FEWEST_EPISODES or _is_simple(mj_model)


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
    return len(sides) <= _MAX_SIMPLE_PAIRS and not np.isin(m.geom_type[sides], _COSTLY_SHAPES).any()
