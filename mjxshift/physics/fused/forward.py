"""One forward pass: from a state and its inputs to the acceleration."""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, zeros
from mjxshift.physics.fused.constraints.contacts import ContactGroup
from mjxshift.physics.fused.constraints.equalities import Configuration, Equality
from mjxshift.physics.fused.constraints.rows import Rows, Solution, System
from mjxshift.physics.fused.constraints.solver import constrain
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.smooth.actuation import Actuation, actuation
from mjxshift.physics.fused.smooth.inertia import Inertia, link_inertias, mass_matrix
from mjxshift.physics.fused.smooth.kinematics import Pose
from mjxshift.physics.fused.smooth.lines import Line
from mjxshift.physics.fused.smooth.motion import Motions, bias_force, link_motions, wrench_force
from mjxshift.physics.fused.smooth.passive import Passive, passive_forces
from mjxshift.physics.fused.smooth.tendons import tendon_lines
from mjxshift.physics.fused.smooth.transmissions import transmissions


class HeldInputs(NamedTuple):
    """The fields of the data that stay the same through a call."""

    ctrl: Array
    qfrc_applied: Array
    xfrc_applied: Array
    mocap_pos: Array
    mocap_quat: Array
    eq_active: Array


class Forward(NamedTuple):
    """All that a pass found. `coasting` holds the links' motions if no joint accelerated."""

    inputs: HeldInputs
    pose: Pose
    qvel: Array
    inertias: list[Inertia]
    coasting: Motions
    tendons: list[Line]
    qfrc_bias: Array
    passive: Passive
    actuation: Actuation
    smooth: System
    contacts: list[ContactGroup]
    equalities: list[Equality]
    rows: list[Rows]
    solution: Solution

    @property
    def qacc(self) -> Array:
        return self.solution.qacc


def forward(
    model: Model, inputs: HeldInputs, qpos: Array, qvel: Array, guess: Array, act: Array
) -> Forward:
    """`guess` is `qacc_warmstart`. It affects the answer only of a solver that stops short."""
    pose = Pose(model, qpos, (inputs.mocap_pos, inputs.mocap_quat))
    inertias, tendons = link_inertias(pose), tendon_lines(pose)
    coasting = link_motions(pose, qvel, zeros(model.mj.nv))
    bias = bias_force(pose, inertias, tendons, coasting)
    passive = passive_forces(pose, tendons, qvel, coasting)
    lines = transmissions(pose, tendons)
    actuated = actuation(model, lines, qvel, inputs.ctrl, act, passive.gravcomp)
    applied = inputs.qfrc_applied + wrench_force(pose, inputs.xfrc_applied)
    matrix = mass_matrix(pose, inertias, tendons)
    smooth = System(matrix, actuated.force + applied + passive.total - bias)
    return Forward(
        inputs,
        pose,
        qvel,
        inertias,
        coasting,
        tendons,
        bias,
        passive,
        actuated,
        smooth,
        *constrain(Configuration(pose, tendons, coasting), inputs.eq_active, smooth, qvel, guess),
    )
