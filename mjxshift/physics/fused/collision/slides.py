"""Planes between geoms that slide and never turn against each other, as a gripper's fingers do.

One plane serves such a pair in every pose, so it is found while tracing.
"""

from collections.abc import Mapping

import mujoco
import numpy as np

from mjxshift.physics.fused.codegen.tracer import Scalar
from mjxshift.physics.fused.collision.bounds import outline
from mjxshift.physics.fused.collision.colliders import MESH
from mjxshift.physics.fused.model import Model

_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)


def planes_between_slides(
    model: Model, pairs: Mapping[int, tuple[int, int]]
) -> dict[int, tuple[Scalar, ...]]:
    """Returns, for some of `pairs`, a plane as `Clearances` keeps it.

    Its offset comes from the geoms' own extents, so a poor normal only rules out less.
    """
    mj, planes = model.mj, {}
    turning = _turning_joints(mj)[mj.geom_bodyid]
    sliding = {n: geoms for n, geoms in pairs.items() if turning[geoms[0]] == turning[geoms[1]]}
    if not sliding:
        return {}
    data, ends = mujoco.MjData(mj), np.zeros(6)
    # Fingers may touch at either end of their range.
    limited = (mj.jnt_type == _SLIDE) & mj.jnt_limited.astype(bool)
    data.qpos[mj.jnt_qposadr[limited]] = mj.jnt_range[limited].mean(1)
    mujoco.mj_kinematics(mj, data)
    for number, (first, second) in sliding.items():
        reach = float(mj.geom_rbound[[first, second]].sum())
        if not 0 < mujoco.mj_geomDistance(mj, data, first, second, reach, ends) < reach:
            continue
        normal = (ends[3:] - ends[:3]) / np.linalg.norm(ends[3:] - ends[:3])
        own, other = (normal @ data.geom_xmat[geom].reshape(3, 3) for geom in (first, second))
        taken = _extent(model, first, own) + _extent(model, second, -other)
        planes[number] = (-taken - other @ outline(model, second)[0], *own, *other)
    return planes


def _turning_joints(mj: mujoco.MjModel) -> np.ndarray:
    """Returns for each body the last joint above it that turns, or -1."""
    last = np.full(mj.nbody, -1)
    for body in range(1, mj.nbody):
        turning = np.flatnonzero((mj.jnt_bodyid == body) & (mj.jnt_type != _SLIDE))
        last[body] = turning[-1] if len(turning) else last[mj.body_parentid[body]]
    return last


def _extent(model: Model, geom: int, direction: np.ndarray) -> Scalar:
    """Returns a bound on how far a geom reaches along a unit vector in its own frame."""
    mj = model.mj
    if mj.geom_type[geom] == MESH:
        first, count = (part[mj.geom_dataid[geom]] for part in (mj.mesh_vertadr, mj.mesh_vertnum))
        return float((mj.mesh_vert[first : first + count] @ direction).max())
    centre, half, rounding, _ = outline(model, geom)
    return direction @ centre + abs(direction) @ half + rounding
