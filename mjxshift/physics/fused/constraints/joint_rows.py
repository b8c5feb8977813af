"""The constraint rows of limits and of friction loss, on joints and tendons."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, array, unit_vector
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Scalar, is_zero, minimum, select
from mjxshift.physics.fused.constraints.impedance import softness
from mjxshift.physics.fused.constraints.laws import Barrier, DryFriction
from mjxshift.physics.fused.constraints.rows import Row, Rows
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.kinematics import BALL, Pose
from mjxshift.physics.fused.smooth.lines import Line, ball_angle, joint_line


class _Compliance(NamedTuple):
    solref: Array
    solimp: Array
    inverse_weight: Scalar


def limit_rows(pose: Pose, tendons: list[Line], qvel: Array, guess: Array) -> list[Rows]:
    model, mj, limits = pose.model, pose.model.mj, []
    for joint in np.flatnonzero(mj.jnt_limited).tolist():
        (low, high), margin = model["jnt_range"][joint], model["jnt_margin"][joint]
        weight = model["dof_invweight0"][mj.jnt_dofadr[joint]]
        compliance = _Compliance(model["jnt_solref"][joint], model["jnt_solimp"][joint], weight)
        if mj.jnt_type[joint] == BALL:
            line = ball_angle(pose, joint)
            sides = [(-1.0, high - margin - line.length)]
        else:
            line = joint_line(pose, joint)
            sides = _sides(line.length, low + margin, high - margin)
        limits.append((line.jacobian, compliance, sides))
    for tendon in np.flatnonzero(mj.tendon_limited).tolist():
        (low, high), margin = model["tendon_range"][tendon], model["tendon_margin"][tendon]
        sides = _sides(tendons[tendon].length, low + margin, high - margin)
        limits.append((tendons[tendon].jacobian, _of_tendon(model, tendon, "lim"), sides))

    def row(jacobian: Array, compliance: _Compliance, sign: Scalar, violation: Scalar) -> Row:
        soft = softness(model, *compliance, violation)
        target = -soft.stiffness * violation - soft.damping * (sign * (jacobian @ qvel))
        law = Barrier(array([1.0]), array(select(violation < 0.0, soft.weight, 0.0)))
        return Row.guessed(model.graph, array(jacobian * sign), array(target), law, guess)

    stacks: list[Rows] = []
    for jacobian, compliance, sides in limits:
        stacks.append(RuntimeList(model.graph))
        for sign, violation in sides:
            stacks[-1].push(violation < 0.0, partial(row, jacobian, compliance, sign, violation))
    return stacks


def _sides(length: Scalar, low: Scalar, high: Scalar) -> list[tuple[Scalar, Scalar]]:
    """Returns the direction and the violation of each row that a range needs."""
    below, above = length - low, high - length
    if is_zero(high < low):
        # Both ends cannot be passed at once, so one row serves them.
        return [(select(below < above, 1.0, -1.0), minimum(below, above))]
    return [(1.0, below), (-1.0, above)]


def friction_rows(model: Model, tendons: list[Line], qvel: Array, guess: Array) -> list[Rows]:
    frictions = []
    for dof, limit in enumerate(model["dof_frictionloss"]):
        fields = ("dof_solref", "dof_solimp", "dof_invweight0")
        compliance = _Compliance(*(model[field][dof] for field in fields))
        frictions.append((unit_vector(model.mj.nv, dof), compliance, limit))
    for tendon, limit in enumerate(model["tendon_frictionloss"]):
        frictions.append((tendons[tendon].jacobian, _of_tendon(model, tendon, "fri"), limit))

    def row(jacobian: Array, compliance: _Compliance, limit: Scalar) -> Row:
        soft = softness(model, *compliance, 0.0)
        law = DryFriction(*select(limit > 0.0, (soft.weight, limit), (0.0, 0.0)))
        target = -soft.damping * (jacobian @ qvel)
        return Row.guessed(model.graph, array(jacobian), array(target), law, guess)

    stacks: list[Rows] = []
    for jacobian, compliance, limit in frictions:
        stacks.append(RuntimeList(model.graph))
        stacks[-1].push(limit > 0.0, partial(row, jacobian, compliance, limit))
    return stacks


def _of_tendon(model: Model, tendon: int, kind: str) -> _Compliance:
    fields = (f"tendon_solref_{kind}", f"tendon_solimp_{kind}", "tendon_invweight0")
    return _Compliance(*(model[field][tendon] for field in fields))
