"""One forward pass: from a state and its inputs to the acceleration."""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array
from mjxshift.physics.fused.bias import bias_force
from mjxshift.physics.fused.contact_rows import contact_rows
from mjxshift.physics.fused.forces import actuation, passive_force, wrench_force
from mjxshift.physics.fused.inertia import link_inertias, mass_matrix
from mjxshift.physics.fused.joint_rows import friction_rows, limit_rows
from mjxshift.physics.fused.kinematics import Pose
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.rows import Row, System
from mjxshift.physics.fused.solver import solve
from mjxshift.physics.fused.tracer import Mask


class Inputs(NamedTuple):
    """The fields of the data that stay the same through a call."""

    ctrl: Array
    qfrc_applied: Array
    xfrc_applied: Array


class Forward(NamedTuple):
    pose: Pose
    smooth: System
    qfrc_bias: Array
    qfrc_passive: Array
    qfrc_actuator: Array
    actuator_force: Array
    qacc: Array
    unconverged: Mask


def forward(model: Model, inputs: Inputs, qpos: Array, qvel: Array, guess: Array) -> Forward:
    """`guess` is a recent acceleration. It affects how long the solver takes, not its answer."""
    pose = Pose(model, qpos)
    inertias = link_inertias(pose)
    bias = bias_force(pose, inertias, qvel)
    passive = passive_force(model, qpos, qvel)
    actuator_force, actuated = actuation(model, qpos, qvel, inputs.ctrl)
    applied = inputs.qfrc_applied + wrench_force(pose, inputs.xfrc_applied)
    smooth = System(mass_matrix(pose, inertias), actuated + applied + passive - bias)
    rows: list[Row] = []
    if model.enabled("CONSTRAINT"):
        if model.enabled("FRICTIONLOSS"):
            rows += friction_rows(model, qvel, guess)
        if model.enabled("LIMIT"):
            rows += limit_rows(model, qpos, qvel, guess)
        if model.enabled("CONTACT"):
            rows += contact_rows(pose, qvel, guess)
    qacc, unconverged = solve(model.graph, smooth, rows)
    return Forward(pose, smooth, bias, passive, actuated, actuator_force, qacc, unconverged)
