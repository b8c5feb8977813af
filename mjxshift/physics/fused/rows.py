"""Constraint rows as the solver sees them: each kind is a small piecewise quadratic cost.

A row's `state` says which piece is assumed. `add_to` puts that piece into the linear system, and
`revised` moves to another piece where the solution contradicts the assumption.
"""

from typing import NamedTuple

import numpy as np

from mjxshift.physics.fused.algebra import Array, array
from mjxshift.physics.fused.tracer import Mask, Scalar, is_zero, maximum, negate, select


class System(NamedTuple):
    """`matrix @ qacc = force`, with the matrix given by its lower triangle."""

    matrix: Array
    force: Array


class Revision(NamedTuple):
    """Tracks one pass over the rows.

    Attributes:
        tolerance: the force below which a contradiction is rounding error.
        one_only: lanes in which only the first contradicted row may change.
        changed: lanes in which a row has changed so far.
    """

    tolerance: Scalar
    one_only: Mask
    changed: Mask

    def judge(self, excess: Scalar) -> tuple["Revision", Mask]:
        """Returns the lanes in which a row that is off by the force `excess` is to change."""
        wrong = excess > self.tolerance
        allowed = wrong & negate(self.one_only & self.changed)
        return self._replace(changed=self.changed | wrong), allowed


class Barrier(NamedTuple):
    """One-sided rows `edges @ basis` that push while their acceleration is below `targets`.

    A limit has one row; the rows of a contact's friction pyramid share three basis Jacobians.
    The state of a row is its weight while it pushes, and minus its weight while it does not.
    """

    present: Mask
    basis: Array
    edges: Array
    targets: Array
    state: Array

    @classmethod
    def guessed(
        cls, basis: Array, edges: Array, targets: Array, weights: Array, qacc: Array
    ) -> "Barrier":
        residuals = edges @ (basis @ qacc) - targets
        state = array(*(select(r < 0.0, w, -w) for r, w in zip(residuals, weights, strict=True)))
        return cls(True, basis, edges, targets, state)

    def add_to(self, system: System, state: Array) -> System:
        weighted = self.edges.T * array(*(maximum(0.0, signed) for signed in state))
        pulled = (weighted @ self.edges) @ self.basis
        matrix, force = system.matrix.copy(), system.force.copy()
        dofs = [dof for dof, column in enumerate(self.basis.T) if not all(map(is_zero, column))]
        # Adding term by term makes each one a single fused multiply-add.
        for row, pull, push in zip(self.basis, pulled, weighted @ self.targets, strict=True):
            for position, i in enumerate(dofs):
                force[i] += row[i] * push
                for j in dofs[: position + 1]:
                    matrix[i, j] += row[j] * pull[i]
        return System(matrix, force)

    def revised(self, state: Array, qacc: Array, revision: Revision) -> tuple[Array, Revision]:
        state = state.copy()
        for row, residual in enumerate(self.edges @ (self.basis @ qacc) - self.targets):
            revision, flips = revision.judge(state[row] * residual)
            state[row] = select(flips, -state[row], state[row])
        return state, revision


class DryFriction(NamedTuple):
    """Holds a joint's acceleration at `target` with a force of at most `limit`.

    `jacobian` is (nv,). The state is 0 while it holds, else the direction in which it slips.
    """

    present: Mask
    jacobian: Array
    weight: Scalar
    target: Scalar
    limit: Scalar
    state: Scalar = 0.0

    def guessed(self, qacc: Array) -> "DryFriction":
        demand = self._demand(qacc)
        return self._replace(state=select(abs(demand) > self.limit, _sign(demand), 0.0))

    def add_to(self, system: System, state: Scalar) -> System:
        weight = (1.0 - abs(state)) * self.weight
        return System(
            system.matrix + np.tril(np.outer(self.jacobian, self.jacobian)) * weight,
            system.force + self.jacobian * (weight * self.target - state * self.limit),
        )

    def revised(self, state: Scalar, qacc: Array, revision: Revision) -> tuple[Scalar, Revision]:
        demand, slips = self._demand(qacc), abs(state) > 0.5
        excess = select(slips, self.limit - state * demand, abs(demand) - self.limit)
        revision, changes = revision.judge(excess)
        # Reversing takes two passes, through holding: jumping across can cycle for ever.
        return select(changes, select(slips, 0.0, _sign(demand)), state), revision

    def _demand(self, qacc: Array) -> Scalar:
        return self.weight * (self.jacobian @ qacc - self.target)


Row = Barrier | DryFriction


def _sign(value: Scalar) -> Scalar:
    return select(value < 0.0, -1.0, 1.0)
