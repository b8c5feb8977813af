"""Gathers a model's constraints and solves them, by the quicker of two routes that is right."""

from typing import NamedTuple

from mjxshift.physics.convergence import NEWTON, is_thorough
from mjxshift.physics.fused.algebra import Array, Factorisation, zeros
from mjxshift.physics.fused.collision.colliders import COLLIDERS, shapes_of
from mjxshift.physics.fused.collision.surfaces import touching_pairs
from mjxshift.physics.fused.constraints.contacts import ELLIPTIC, ContactGroup
from mjxshift.physics.fused.constraints.equalities import Configuration, Equality, equalities
from mjxshift.physics.fused.constraints.joint_rows import friction_rows, limit_rows
from mjxshift.physics.fused.constraints.rows import Rows, Solution, System
from mjxshift.physics.fused.constraints.tabled_pairs import TabledContacts
from mjxshift.physics.fused.constraints.unrolled_pairs import unrolled_contacts
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.solvers.newton import newton
from mjxshift.physics.fused.solvers.noslip import noslip
from mjxshift.physics.fused.solvers.pivoting import pivot

# Past these, writing every pair out makes a kernel longer and no faster.
_MOST_UNROLLED_PAIRS = 200
_MOST_UNROLLED_DOFS = 30


class Constraints(NamedTuple):
    contacts: list[ContactGroup]
    equalities: list[Equality]
    rows: list[Rows]
    solution: Solution


def is_simple(model: Model) -> bool:
    """Whether the pairs are written out and the pivoting solver runs, in place of Newton's."""
    mj = model.mj
    if mj.opt.solver == NEWTON and not is_thorough(mj.opt):
        return False
    if mj.neq or mj.opt.noslip_iterations or mj.nv > _MOST_UNROLLED_DOFS:
        return False
    pairs = touching_pairs(model)
    return bool(
        not (pairs and (mj.opt.cone == ELLIPTIC or model.contact_detail.in_gap))
        and len(pairs) <= _MOST_UNROLLED_PAIRS
        and all(shapes_of(mj, pair.geoms) in COLLIDERS for pair in pairs)
    )


def needs_order(model: Model) -> bool:
    """Whether the result depends on the order of the contacts."""
    return model.mj.opt.noslip_iterations > 0 or model.contact_detail.in_order


def calls_mujoco(model: Model) -> bool:
    """Whether the kernel hands any pair of geoms to MuJoCo's colliders."""
    shapes = (shapes_of(model.mj, pair.geoms) for pair in touching_pairs(model))
    return any(needs_order(model) or both not in COLLIDERS for both in shapes)


def constrain(
    configuration: Configuration, eq_active: Array, smooth: System, qvel: Array, guess: Array
) -> Constraints:
    """`guess` is `qacc_warmstart`."""
    pose, tendons, model = configuration.pose, configuration.tendons, configuration.pose.model
    pairs, ties = touching_pairs(model), []
    if model.enabled("CONSTRAINT") and model.enabled("EQUALITY"):
        ties = equalities(configuration, eq_active, qvel, guess)
    rows = [tie.rows for tie in ties]
    if model.enabled("CONSTRAINT") and model.enabled("FRICTIONLOSS"):
        rows += friction_rows(model, tendons, qvel, guess)
    if model.enabled("CONSTRAINT") and model.enabled("LIMIT"):
        rows += limit_rows(pose, tendons, qvel, guess)
    simple, overflowed, ranks = is_simple(model), False, []
    if simple or not pairs:
        contacts = unrolled_contacts(pose, pairs, (qvel, guess))
    else:
        tabled = TabledContacts(pose, pairs, (qvel, guess), in_order=needs_order(model))
        contacts, overflowed, ranks = tabled.groups, tabled.overflowed, tabled.ranks
    rows = [stack for stack in (*rows, *(group.rows for group in contacts)) if stack.capacity]
    if not rows:
        qacc = Factorisation(smooth.matrix).solve(smooth.force)
        solution = Solution(qacc, zeros(len(qacc)), False, lambda row: zeros(len(row.basis)))
    elif simple:
        solution = pivot(model.graph, smooth, rows)
    else:
        solution = newton(model, smooth, rows, guess)
        if model.mj.opt.noslip_iterations > 0:
            solution = noslip(model, smooth, rows, [*zip(contacts, ranks, strict=True)], solution)
    return Constraints(
        contacts, ties, rows, solution._replace(unconverged=solution.unconverged | overflowed)
    )
