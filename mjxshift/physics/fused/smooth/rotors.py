"""Armature and damping of joints and tendons, with what their actuators add through the gears."""

import numpy as np

from mjxshift.physics.fused.algebra import Array, zeros
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.lines import Line
from mjxshift.physics.fused.smooth.transmissions import ON_JOINTS, ON_TENDONS


def of_dofs(model: Model, quantity: str) -> Array:
    """Returns the whole `armature` or `damping` of each degree of freedom."""
    added = _reflected(model, quantity, ON_JOINTS, model.mj.njnt)
    return model[f"dof_{quantity}"] + added[model.mj.dof_jntid]


def of_tendons(model: Model, quantity: str) -> Array:
    """Returns the whole `armature` or `damping` of each tendon."""
    return model[f"tendon_{quantity}"] + _reflected(model, quantity, ON_TENDONS, model.mj.ntendon)


def armature_matrix(model: Model, tendons: list[Line]) -> Array:
    """Returns the lower triangle that the joints and `tendons` add to the mass matrix."""
    mj = model.mj
    matrix, rows = np.diag(of_dofs(model, "armature")), np.repeat(range(mj.nv), mj.M_rownnz)
    for (_, jacobian), armature in zip(tendons, of_tendons(model, "armature"), strict=False):
        # MuJoCo's matrix has no room for what would couple two branches.
        matrix[rows, mj.M_colind] += (jacobian * armature)[rows] * jacobian[mj.M_colind]
    return matrix


def _reflected(model: Model, quantity: str, kinds: tuple[int, ...], targets: int) -> Array:
    mj, totals = model.mj, zeros(targets)
    for actuator in np.flatnonzero(np.isin(mj.actuator_trntype, kinds)).tolist():
        gear, own = model["actuator_gear"][actuator, 0], model[f"actuator_{quantity}"][actuator]
        totals[mj.actuator_trnid[actuator, 0]] += own * gear * gear
    return totals
