"""Constraint rows as the solver sees them: each kind is a small piecewise quadratic cost.

A row's `state` says which piece is assumed. `add_to` puts that piece into the linear system, and
`revised` moves to another piece where the solution contradicts the assumption. In lanes that do
not have the row its weight is zero, so it adds nothing there and is never contradicted.
"""

from typing import NamedTuple

from mjxshift.physics.fused.algebra import Array, add_outer, array
from mjxshift.physics.fused.codegen.runtime_list import variable
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, clip, maximum, negate, select, sign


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
        return cls(basis, edges, targets, array(*map(variable, state)))

    def add_to(self, system: System) -> System:
        weighted = self.edges.T * self._pushing()
        pulled = (weighted @ self.edges) @ self.basis
        matrix, force = system.matrix.copy(), system.force.copy()
        for row, pull, push in zip(self.basis, pulled, weighted @ self.targets, strict=True):
            add_outer(matrix, row, pull)
            force += row * push
        return System(matrix, force)

    def revised(self, qacc: Array, revision: Revision) -> tuple[Array, Revision]:
        state = self.state.copy()
        for row, residual in enumerate(self._residuals(qacc)):
            revision, flips = revision.judge(state[row] * residual)
            state[row] = select(flips, -state[row], state[row])
        return state, revision

    def forces(self, qacc: Array) -> Array:
        """Returns the force along each row of `basis`."""
        return -(self._pushing() * self._residuals(qacc)) @ self.edges

    def joint_force(self, qacc: Array) -> Array:
        return self.forces(qacc) @ self.basis

    def _pushing(self) -> Array:
        return array(*(maximum(0.0, signed) for signed in self.state))

    def _residuals(self, qacc: Array) -> Array:
        return self.edges @ (self.basis @ qacc) - self.targets


class DryFriction(NamedTuple):
    """Holds a joint's or a tendon's acceleration at `target` with a force of at most `limit`.

    `jacobian` is (nv,). The state is 0 while it holds, else the direction in which it slips.
    """

    jacobian: Array
    weight: Scalar
    target: Scalar
    limit: Scalar
    state: Scalar = 0.0

    def guessed(self, qacc: Array) -> "DryFriction":
        demand = self._demand(qacc)
        return self._replace(state=variable(select(abs(demand) > self.limit, sign(demand), 0.0)))

    def add_to(self, system: System) -> System:
        weight, matrix = (1.0 - abs(self.state)) * self.weight, system.matrix.copy()
        add_outer(matrix, self.jacobian, self.jacobian * weight)
        pull = weight * self.target - self.state * self.limit
        return System(matrix, system.force + self.jacobian * pull)

    def revised(self, qacc: Array, revision: Revision) -> tuple[Scalar, Revision]:
        demand, state, slips = self._demand(qacc), self.state, abs(self.state) > 0.5
        excess = select(slips, self.limit - state * demand, abs(demand) - self.limit)
        revision, changes = revision.judge(excess)
        # Reversing takes two passes, through holding: jumping across can cycle for ever.
        return select(changes, select(slips, 0.0, sign(demand)), state), revision

    def joint_force(self, qacc: Array) -> Array:
        return self.jacobian * -clip(self._demand(qacc), -self.limit, self.limit)

    def _demand(self, qacc: Array) -> Scalar:
        return self.weight * (self.jacobian @ qacc - self.target)


Row = Barrier | DryFriction
