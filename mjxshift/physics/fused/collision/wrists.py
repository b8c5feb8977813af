"""Maps of the distance between geoms that are two hinges apart, as across an arm's wrist.

Such links are near in most poses, and turn too much for a plane to last. Their distance depends on
two angles alone, so it is measured on a grid while tracing.
"""

import itertools
from collections.abc import Mapping

import mujoco
import numpy as np

from mjxshift.physics.fused.codegen.memory import Buffer
from mjxshift.physics.fused.codegen.tracer import Scalar, nearest_integer, select
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import Pose

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_CELLS, _TRIAL_CELLS = 48, 3
# A pair gets a map if its usual distance is below this share of the smaller geom's radius.
_NEAR = 0.6
# Each costs a few hundredths of a second to make.
_MOST_MAPS = 8
_UNKNOWN = -1e9


def mapped_distances(
    pose: Pose, pairs: Mapping[int, tuple[int, int]], trusted: float
) -> dict[int, Scalar]:
    """Returns a lower bound on the distance of some of `pairs`, by their numbers.

    `trusted` is the share of a distance that MuJoCo has found that may be relied on.
    """
    model, mj = pose.model, pose.model.mj
    hinges = {n: found for n, geoms in pairs.items() if (found := _hinges_between(model, geoms))}
    if not hinges:
        return {}
    data, usual = mujoco.MjData(mj), {}
    for number, between in hinges.items():
        distances = _survey(mj, data, pairs[number], between, _TRIAL_CELLS)[0]
        usual[number] = np.median(distances) / mj.geom_rbound[list(pairs[number])].min()
    bounds = {}
    near = sorted((share, number) for number, share in usual.items() if 0 < share < _NEAR)
    for _, number in near[:_MOST_MAPS]:
        distances, travels = _survey(mj, data, pairs[number], hinges[number], _CELLS)
        cells = np.where(distances > 0, distances * trusted - travels, _UNKNOWN)
        place, is_mapped = 0.0, True
        for joint in hinges[number]:
            low, high = _range(mj, joint)
            cell = (pose.qpos[mj.jnt_qposadr[joint]] - low) * (_CELLS / (high - low)) - 0.5
            is_mapped &= abs(cell - (_CELLS - 1) / 2) < _CELLS / 2 - 0.01
            place = place * _CELLS + nearest_integer(cell)
        found = Buffer(model.graph, cells.size, cells)[select(is_mapped, place, 0.0)]
        bounds[number] = select(is_mapped, found, _UNKNOWN)
    return bounds


def _hinges_between(model: Model, geoms: tuple[int, int]) -> dict[int, int]:
    """Returns the geom that each turns, if two hinges alone decide how the geoms lie."""
    mj = model.mj
    first, second = (_lineage(mj, mj.geom_bodyid[geom]) for geom in geoms)
    bodies = sorted(first ^ second)
    turned = {j: geoms[body in second] for body in bodies for j in model.joints_of(body)}
    joints = list(turned)
    if len(joints) != 2 or (mj.jnt_type[joints] != _HINGE).any():
        return {}
    rows = {
        "body_pos body_quat": bodies,
        "jnt_pos jnt_axis": joints,
        "qpos0": mj.jnt_qposadr[joints],
        "geom_pos geom_quat geom_size": geoms,
    }
    varies = (
        model.varies(f, i) for fields, some in rows.items() for f in fields.split() for i in some
    )
    return {} if any(varies) or (mj.body_mocapid[bodies] >= 0).any() else turned


def _lineage(mj: mujoco.MjModel, body: int) -> set[int]:
    return {int(body), *_lineage(mj, mj.body_parentid[body])} if body else set()


def _range(mj: mujoco.MjModel, joint: int) -> tuple[float, float]:
    return tuple(mj.jnt_range[joint].tolist()) if mj.jnt_limited[joint] else (-np.pi, np.pi)


def _survey(
    mj: mujoco.MjModel, data: mujoco.MjData, geoms: tuple[int, int], turned: dict[int, int], n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns, each (n * n,), the distance in mid-cell and the most that it changes in the cell."""
    joints, movers = list(turned), list(turned.values())
    low, high = np.transpose([_range(mj, joint) for joint in joints])
    width, reach = (high - low) / n, float(mj.geom_rbound[list(geoms)].sum())
    distances, frames = [], []
    for cell in itertools.product(range(n), repeat=2):
        data.qpos[mj.jnt_qposadr[joints]] = low + width * np.add(cell, 0.5)
        mujoco.mj_kinematics(mj, data)
        distances.append(mujoco.mj_geomDistance(mj, data, *geoms, reach, None))
        frames.append((data.geom_xpos[movers] - data.xanchor[joints], data.xaxis[joints]))
    arms, axes = np.array(frames).swapaxes(0, 1)
    levers = np.linalg.norm(np.cross(arms, axes), axis=-1) + mj.geom_rbound[movers]
    return np.array(distances), levers @ (width / 2)
