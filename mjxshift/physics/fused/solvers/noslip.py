"""MuJoCo's noslip solver, sweep for sweep: friction alone is solved again, as if it were hard.

Each sweep gives one row after another its best friction under the normal force that it has. Few
sweeps do not converge, so the rows must come in MuJoCo's order.
"""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, Factorisation, array, support, zeros
from mjxshift.physics.fused.codegen.control import loop, when
from mjxshift.physics.fused.codegen.memory import Buffer
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import Column, Mask, Scalar, equal, negate, select, sqrt
from mjxshift.physics.fused.constraints.contacts import ContactGroup, ContactRow
from mjxshift.physics.fused.constraints.laws import DryFriction
from mjxshift.physics.fused.constraints.rows import Row, Rows, Solution, System
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.solvers.hard_friction import (
    Friction,
    contact_friction,
    joint_friction,
    softness_cost,
)
from mjxshift.physics.fused.solvers.islands import Islands


class _Root(Factorisation):
    """Splits the inverse of the mass matrix into `R.T @ R`. `R` keeps a force on its own limb."""

    def times(self, force: Array) -> Array:
        return self._eliminated(force) * array(*map(sqrt, self._inverse_pivots))

    def transpose_times(self, shift: Array) -> Array:
        x = shift * array(*map(sqrt, self._inverse_pivots))
        for k, multipliers in enumerate(self._multipliers):
            for i, multiplier in multipliers.items():
                x[k] -= multiplier * x[i]
        return x


class _Grip(NamedTuple):
    """The frictional entries of a row. `axes` holds `R @ jacobian` for each of them.

    `tree` is one on which the row acts, or -1 in lanes that do not have the row.
    """

    axes: Array
    residual: Array
    correction: Array
    friction: Friction
    tree: Scalar


class _Sweep(NamedTuple):
    """`unsettled` says, and `gains` by how much the cost has fallen, for each tree."""

    number: Scalar
    unsettled: list[Mask]
    gains: Array


class _Noslip:
    """The acceleration is the main solver's plus `R.T @ shift`."""

    def __init__(self, model: Model, mass: Array, rows: Sequence[Rows], imbalance: Array) -> None:
        self.graph, self.root = model.graph, _Root(mass)
        self.islands = Islands(model.mj.dof_treeid * model.enabled("ISLAND"), rows)
        self.shift = Buffer(self.graph, len(mass))
        for dof, value in enumerate(self.root.times(-imbalance)):
            self.shift[dof] = value

    def first_gains(self, row: Row, gains: Array) -> Array:
        """MuJoCo credits the first sweep with what the softness of every row had cost."""
        return _credited(gains, self._tree(row), softness_cost(row.law, row.residual))

    def of_joint(self, row: Row) -> _Grip:
        axes = array(*map(self.root.times, row.basis))
        return _Grip(axes, row.residual, row.correction, joint_friction(row, axes), self._tree(row))

    def of_contact(self, condim: int, rank: Column, contact: ContactRow) -> tuple[Any, Column]:
        row, frictions = contact.row, contact.touch.pair.material.friction[: condim - 1]
        if len(row.basis) == 1:
            return (), rank
        axes = array(*map(self.root.times, row.basis[1:]))
        friction = contact_friction(row, axes, frictions)
        return _Grip(axes, row.residual[1:], row.correction[1:], friction, self._tree(row)), rank

    def relax(
        self, stack: RuntimeList[Any], lanes: Mask, unsettled: list[Mask], grip: _Grip, gains: Array
    ) -> Array:
        """Gives one row its best friction in those of `lanes` in which its island is unsettled."""
        is_due = lanes & _any([u & equal(grip.tree, tree) for tree, u in enumerate(unsettled)])

        def update() -> Scalar:
            dofs = sorted({dof for axis in grip.axes for dof in support(axis)})
            axes, shift = grip.axes[:, dofs], array(*(self.shift[dof] for dof in dofs))
            residual = grip.residual + axes @ shift
            best, gain = grip.friction.best(self.graph, grip.correction, residual)
            best = select(is_due, best, grip.correction)
            stack.overwrite(grip.correction, best)
            for dof, value in zip(dofs, shift + (best - grip.correction) @ axes, strict=True):
                self.shift[dof] = value
            return gain

        return _credited(gains, grip.tree, when(is_due, update, 0.0))

    def relax_contacts(
        self, groups: Sequence[RuntimeList[Any]], unsettled: list[Mask], gains: Array
    ) -> Array:
        """Each lane takes its contacts by rank, going round the groups while it finds the next."""

        def visit(stack: RuntimeList[Any], entry: Any, carry: Any) -> Any:
            (grip, rank), (turn, gains) = entry, carry
            is_next = equal(rank, turn)
            if grip:
                gains = self.relax(stack, is_next, unsettled, grip, gains)
            return turn + select(is_next, 1.0, 0.0), gains

        def one_round(start: Any) -> tuple[Any, Mask]:
            carry = start
            for stack in groups:
                carry = stack.fold(partial(visit, stack), carry)
            return carry, (carry[0] > start[0]) & _any(unsettled)

        return loop(self.graph, one_round, (0.0, gains))[1] if groups else gains

    def _tree(self, row: Row) -> Scalar:
        trees = self.islands.trees
        tree, *others = np.unique(trees[support(abs(row.basis).sum(0))]).tolist() or [0]
        for other in others:
            tree = select(abs(row.basis[:3, trees == other]).sum() > 0.0, float(other), tree)
        return select(row.law.acts, tree * 1.0, -1.0)


def noslip(
    model: Model,
    smooth: System,
    rows: Sequence[Rows],
    contacts: Sequence[tuple[ContactGroup, Column]],
    soft: Solution,
) -> Solution:
    """Revises Newton's solution. With each group comes the column of its contacts' ranks."""
    solver = _Noslip(model, smooth.matrix, rows, soft.imbalance)
    options, islands = model.mj.opt, solver.islands
    joints = [s.map(solver.of_joint) for s in rows if isinstance(s.layout.law, DryFriction)]
    groups = [
        group.contacts.map(partial(solver.of_contact, group.pairs[0].condim, ranks))
        for group, ranks in contacts
    ]
    tolerances = islands.sums(smooth.matrix.diagonal()) * options.noslip_tolerance

    def sweep(state: _Sweep) -> tuple[_Sweep, Mask]:
        number, unsettled, gains = state
        for stack in joints:
            gains = stack.fold(partial(solver.relax, stack, True, unsettled), gains)
        by_dof = zeros(model.mj.nv)
        by_dof[np.unique(islands.trees, return_index=True)[1]] = solver.relax_contacts(
            groups, unsettled, gains
        )
        unsettled = [
            before & negate(gain < tolerance)
            for before, gain, tolerance in zip(
                unsettled, islands.sums(by_dof), tolerances, strict=True
            )
        ]
        goes_on = _any(unsettled) & (number < options.noslip_iterations - 1.5)
        return _Sweep(number + 1.0, unsettled, zeros(islands.count)), goes_on

    gains = zeros(islands.count)
    for stack in rows:
        gains = stack.fold(solver.first_gains, gains)
    loop(model.graph, sweep, _Sweep(0.0, [True] * islands.count, gains))
    shift = array(*(solver.shift[dof] for dof in range(model.mj.nv)))
    return Solution(
        soft.qacc + solver.root.transpose_times(shift),
        zeros(model.mj.nv),
        soft.unconverged,
        lambda row: soft.forces(row) + row.correction,
    )


def _credited(gains: Array, tree: Scalar, gain: Scalar) -> Array:
    return gains + array(*(select(equal(tree, t), gain, 0.0) for t in range(len(gains))))


def _any(masks: Sequence[Mask]) -> Mask:
    return reduce(operator.or_, masks)
