"""The hits of one geom on a height field: from the vector collider alone, and from C MuJoCo."""

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import array, identity, zeros
from mjxshift.physics.fused.codegen.cpu import CpuKernel
from mjxshift.physics.fused.codegen.ffi import Links
from mjxshift.physics.fused.codegen.memory import Buffer, for_range, spread
from mjxshift.physics.fused.codegen.tracer import Graph, equal, select
from mjxshift.physics.fused.collision.colliders import SPHERE
from mjxshift.physics.fused.collision.terrain.collider import for_hits
from mjxshift.physics.fused.collision.terrain.grid import Field, RoundedBox
from mjxshift.physics.fused.collision.workspaces import Workspaces

MOST = 32
COLUMNS = 7
"""A contact is its distance, point and normal."""


def probe(model, bits=64):
    """Returns a function from `qpos` to the contacts, their count, and whether MuJoCo is asked.

    The model's first geom is a field at the origin, and its second a free sphere or box.
    """
    graph, shape, size = Graph(bits), int(model.geom_type[1]), model.geom_size[1]
    pose = array(*(graph.input("pose", i, invariant=False) for i in range(12)))
    solid = RoundedBox(pose[3:].reshape(3, 3), array(*size), 0.0)
    if shape == SPHERE:
        solid = RoundedBox(identity(), zeros(3), size[0])
    found, count = Buffer(graph, MOST * COLUMNS), Buffer(graph, 1)
    count[0] = 0.0

    def note(hit, exists):
        point = pose[:3] + hit.surface + hit.normal * (hit.depth / 2)

        def write(slot):
            here, start = exists & equal(spread(slot), count[0]), slot * COLUMNS
            for part, value in enumerate([-hit.depth, *point, *hit.normal]):
                found[start + part] = select(here, value, found[start + part])

        for_range(graph, 0, MOST, write)
        count[0] += select(exists, 1.0, 0.0)

    field, lanes = Field.of(model, 0), pose[2] < 1e9
    asks = for_hits(graph, model.opt, shape, field, (pose[:3], solid), 0.0, lanes, note)
    outputs = {
        "contacts": array(*(found[i] for i in range(MOST * COLUMNS))).reshape(MOST, COLUMNS),
        "count": np.array(count[0]),
        "asks": np.array(select(asks, 1.0, 0.0)),
    }
    workspaces = Workspaces(model)
    links = Links({"workspaces": workspaces.address}, workspaces, str(workspaces.address))
    kernel = CpuKernel(graph, {"pose": (12,)}, outputs, np.dtype(f"float{bits}"), links)

    def run(qpos):
        poses = np.hstack([qpos[:, :3], np.zeros((len(qpos), 9))])
        for row, quaternion in zip(poses, qpos[:, 3:], strict=True):
            mujoco.mju_quat2Mat(row[3:], quaternion / np.linalg.norm(quaternion))
        blanks = dict.fromkeys(outputs, 0.0)
        results = kernel.run(np.ones(len(qpos), int), blanks | {"pose": poses})[0]
        rows = zip(results["contacts"], results["count"], strict=True)
        return [contacts[: int(count)] for contacts, count in rows], results["asks"] > 0

    return run


def mujoco_contacts(model, data, qpos):
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    contact = data.contact
    return np.column_stack([contact.dist, contact.pos, contact.frame[:, :3]])


def difference(found, expected):
    """Returns how far the worst contact is from its match, in whichever order they come."""
    if len(found) != len(expected):
        return np.inf
    gaps = np.abs(found[:, None] - expected).max(2)
    return max(gaps.min(0).max(), gaps.min(1).max()) if len(found) else 0.0
