"""The sensors of joint and tendon limits. They read zero unless the limit is within its margin."""

from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, minimum, negate, select
from mjxshift.physics.fused.constraints.joint_rows import limit_rows
from mjxshift.physics.fused.constraints.rows import Row
from mjxshift.physics.fused.forward import Forward
from mjxshift.physics.fused.smooth.kinematics import BALL
from mjxshift.physics.fused.smooth.lines import ball_angle, joint_line


class Limit(NamedTuple):
    """Each is positive away from the limit."""

    violation: Scalar = 0.0
    velocity: Scalar = 0.0
    force: Scalar = 0.0


def limits(result: Forward) -> dict[tuple[str, int], Limit]:
    """Returns the state of every limit, under `jnt` or `tendon` and its number."""
    model = result.pose.model
    if not model.enabled("CONSTRAINT") or not model.enabled("LIMIT"):
        return {}
    keys = [
        (kind, number)
        for kind in ("jnt", "tendon")
        for number in np.flatnonzero(getattr(model.mj, f"{kind}_limited")).tolist()
    ]

    def first_row(row: Row, carry: tuple[Mask, Scalar, Scalar]) -> tuple[Mask, Scalar, Scalar]:
        read = (True, row.basis[0] @ result.qvel, row.law.forces(row.residual)[0])
        return select(row.law.acts & negate(carry[0]), read, carry)

    # Rows that are guessed at the solution have its forces. Those that nothing reads cost nothing.
    stacks = limit_rows(result.pose, result.tendons, result.qvel, result.qacc)
    return {
        key: Limit(_violation(result, *key), *stack.fold(first_row, (False, 0.0, 0.0))[1:])
        for key, stack in zip(keys, stacks, strict=True)
    }


def _violation(result: Forward, kind: str, number: int) -> Scalar:
    model = result.pose.model
    (low, high), margin = model[f"{kind}_range"][number], model[f"{kind}_margin"][number]
    if kind == "jnt" and model.mj.jnt_type[number] == BALL:
        return minimum(0.0, high - margin - ball_angle(result.pose, number).length)
    length = (joint_line(result.pose, number) if kind == "jnt" else result.tendons[number]).length
    below = length - low - margin
    return select(below < 0.0, below, minimum(0.0, high - margin - length))
