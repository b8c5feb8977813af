"""The constraint rows of joint limits and of friction loss."""

import numpy as np

from mjxshift.physics.fused.algebra import Array, array, zeros
from mjxshift.physics.fused.impedance import softness
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rows import Barrier, DryFriction
from mjxshift.physics.fused.tracer import Scalar, is_zero, minimum, select, when


def limit_rows(model: Model, qpos: Array, qvel: Array, guess: Array) -> list[Barrier]:
    rows = []
    for joint in np.flatnonzero(model.mj.jnt_limited).tolist():
        (low, high), margin = model["jnt_range"][joint], model["jnt_margin"][joint]
        position = qpos[model.mj.jnt_qposadr[joint]]
        below, above = position - (low + margin), (high - margin) - position
        if is_zero(high - low < margin * 2.0):
            # Both ends cannot be reached at once, so one row serves them.
            sides = [(select(below < above, 1.0, -1.0), minimum(below, above))]
        else:
            sides = [(1.0, below), (-1.0, above)]
        rows += [_limit(model, joint, sign, violation, qvel, guess) for sign, violation in sides]
    return rows


def _limit(
    model: Model, joint: int, sign: Scalar, violation: Scalar, qvel: Array, guess: Array
) -> Barrier:
    dof = model.mj.jnt_dofadr[joint]

    def build() -> Barrier:
        solref, solimp = model["jnt_solref"][joint], model["jnt_solimp"][joint]
        soft = softness(model, solref, solimp, violation, model["dof_invweight0"][dof])
        target = soft.push - soft.damping * (sign * qvel[dof])
        basis = array(_unit(model, dof))
        return Barrier.guessed(basis, array([sign]), array(target), array(soft.weight), guess)

    present = violation < 0.0
    return when(present, build)._replace(present=present)


def friction_rows(model: Model, qvel: Array, guess: Array) -> list[DryFriction]:
    rows = []
    for dof, limit in enumerate(model["dof_frictionloss"]):
        if not is_zero(limit > 0.0):
            solref, solimp = model["dof_solref"][dof], model["dof_solimp"][dof]
            soft = softness(model, solref, solimp, 0.0, model["dof_invweight0"][dof])
            target = -soft.damping * qvel[dof]
            row = DryFriction(limit > 0.0, _unit(model, dof), soft.weight, target, limit)
            rows.append(row.guessed(guess))
    return rows


def _unit(model: Model, dof: int) -> Array:
    jacobian = zeros(model.mj.nv)
    jacobian[dof] = 1.0
    return jacobian
