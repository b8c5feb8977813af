"""Newton's method on MuJoCo's constraint problem, made for float32 batches and for gradients.

MJX's own solver runs every line search to its iteration limit, stops on differences of costs that
float32 cannot resolve, and has no reverse derivative. This one reaches the same minimum, stops
when the forces balance to rounding, and takes its derivative from that balance.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve

from shifts.model.mjx_import import mjx
from shifts.pytree import Constant, PyTreeNode, static

MAX_PASSES = 50
_MAX_TRIALS = 30
# The forces balance when what is left is within so many roundings of their terms.
_ROUNDINGS = 8
# A line search ends when the slope has fallen to this share of the first.
_FLAT = 1e-2
# Beside a stiffer row than this allows, rounding would erase the mass from the Hessian. A friction
# pyramid stiffens as 1 / friction^2, so ice gets there; a row at the cap is as good as rigid.
_MASS_ROUNDINGS = 1024


class _Cones(PyTreeNode):
    """The elliptic contacts of one dimension: their (n, dim) rows and (n, dim - 1) friction."""

    rows: Constant = static()
    friction: jax.Array
    impratio: jax.Array

    def forces(self, error: jax.Array, stiffness: jax.Array) -> jax.Array:
        error, stiffness = error[self.rows.array], stiffness[self.rows.array]
        mu = self.friction[:, :1] / jnp.sqrt(self.impratio)
        normal, tangent = error[:, :1] * mu, error[:, 1:] * self.friction
        square = jnp.sum(tangent**2, 1, keepdims=True)
        safe_slip = jnp.sqrt(jnp.where(square > 0, square, 1))
        slip = jnp.where(square > 0, safe_slip, 0)
        pressure = stiffness[:, :1] / (mu * (1 + mu**2)) * (mu * slip - normal)
        sliding = pressure * jnp.hstack([jnp.ones_like(mu), -tangent / safe_slip * self.friction])
        touching = jnp.where(mu * normal + slip <= 0, -stiffness * error, sliding)
        return jnp.where(normal >= mu * slip, 0, touching)


class _Problem(PyTreeNode):
    """Find the acceleration `a` at which `mass @ a = smooth + jacobian.T @ forces(error(a))`.

    The force of a row that is in no cone stays between `lowest` and `highest`.
    """

    mass: jax.Array
    smooth: jax.Array
    jacobian: jax.Array
    reference: jax.Array
    stiffness: jax.Array
    lowest: jax.Array
    highest: jax.Array
    cones: tuple[_Cones, ...]

    def error(self, qacc: jax.Array) -> jax.Array:
        return _times(self.jacobian, qacc) - self.reference

    def forces(self, error: jax.Array) -> jax.Array:
        free = -self.stiffness * error
        forces = jnp.where(free < self.highest, free, self.highest)
        forces = jnp.where(free > self.lowest, forces, self.lowest)
        for cones in self.cones:
            forces = forces.at[cones.rows.array].set(cones.forces(error, self.stiffness))
        return forces

    def imbalance(self, qacc: jax.Array) -> jax.Array:
        constraint = _times(self.jacobian.T, self.forces(self.error(qacc)))
        return _times(self.mass, qacc) - self.smooth - constraint

    def correction(self, qacc: jax.Array, imbalance: jax.Array) -> jax.Array:
        """Returns the change of `qacc` that cancels `imbalance` to first order."""
        response = jax.linearize(self.forces, self.error(qacc))[1]
        hessian = self.mass - jax.vmap(response)(self.jacobian.T) @ self.jacobian
        return -cho_solve(cho_factor(hessian, lower=True), imbalance)

    def is_unbalanced(self, qacc: jax.Array, imbalance: jax.Array) -> jax.Array:
        """False for NaN too, so that an episode that has blown up holds up no other."""
        size, pushing = abs(self.jacobian), self.forces(self.error(qacc)) != 0
        rows = self.stiffness * (_times(size, abs(qacc)) + abs(self.reference))
        rows = jnp.where(pushing, jnp.minimum(rows, self.highest), 0)
        terms = _times(abs(self.mass), abs(qacc)) + abs(self.smooth) + _times(size.T, rows)
        rounding = _ROUNDINGS * jnp.finfo(qacc.dtype).eps * terms
        return jnp.sum((imbalance**2 - rounding**2) / jnp.diag(self.mass)) > 0


def _times(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """XLA fuses this with its neighbours; a batch of tiny matrix products it does not."""
    return jnp.sum(matrix * vector, -1)


def solve(model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, jax.Array]:
    """Returns `data` as `mjx.solve` does, and whether the solver gave up."""
    problem = _problem(model, data)
    qacc, gave_up = _minimum(problem, data.qacc_warmstart)
    forces = problem.forces(problem.error(qacc))
    # At the minimum this is `jacobian.T @ forces`, without the rounding of stiff rows.
    constraint = jnp.where(forces.any(), _times(problem.mass, qacc) - problem.smooth, 0)
    solved = {"qacc": qacc, "qfrc_constraint": constraint, "_impl.efc_force": forces}
    return data.tree_replace(solved), gave_up > 0


def _problem(model: mjx.Model, data: mjx.Data) -> _Problem:
    rows, contact = data._impl, data._impl.contact
    row = np.arange(rows.nefc)
    is_equality, is_friction = row < rows.ne, (row >= rows.ne) & (row < rows.ne + rows.nf)
    loss = rows.efc_frictionloss
    mass = mjx.full_m(model, data)
    mobility = _times(rows.efc_J**2, 1 / jnp.diag(mass))
    excess = rows.efc_D * mobility * _MASS_ROUNDINGS * jnp.finfo(mass.dtype).eps
    cones = []
    if model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        for dim in np.unique(contact.dim[contact.dim > 1]):
            chosen = contact.dim == dim
            places = Constant(contact.efc_address[chosen, None] + np.arange(dim))
            cones.append(_Cones(places, contact.friction[chosen, : dim - 1], model.opt.impratio))
            # The zones of a cone meet only if its rows keep their ratios.
            excess = excess.at[places.array].set(0)
    return _Problem(
        mass=mass,
        smooth=data.qfrc_smooth,
        jacobian=rows.efc_J,
        reference=rows.efc_aref,
        stiffness=rows.efc_D / jnp.maximum(excess, 1),
        lowest=jnp.where(is_friction, -loss, np.where(is_equality, -np.inf, 0)),
        highest=jnp.where(is_friction, loss, np.inf),
        cones=tuple(cones),
    )


class _Pass(NamedTuple):
    qacc: jax.Array
    imbalance: jax.Array
    unbalanced: jax.Array
    number: Any


@jax.custom_jvp
def _minimum(problem: _Problem, start: jax.Array) -> tuple[jax.Array, jax.Array]:
    def improve(last: _Pass) -> _Pass:
        direction = problem.correction(last.qacc, last.imbalance)
        qacc = last.qacc + _step_length(problem, last, direction) * direction
        imbalance = problem.imbalance(qacc)
        return _Pass(qacc, imbalance, problem.is_unbalanced(qacc, imbalance), last.number + 1)

    first = _Pass(start, problem.imbalance(start), jnp.bool_(True), 0)
    final = jax.lax.while_loop(lambda p: p.unbalanced & (p.number < MAX_PASSES), improve, first)
    return final.qacc, final.unbalanced.astype(start.dtype)


@_minimum.defjvp
def _minimum_jvp(primals: Any, tangents: Any) -> Any:
    problem, start = primals
    qacc, gave_up = _minimum(problem, start)
    _, imbalance = jax.jvp(lambda moved: moved.imbalance(qacc), (problem,), (tangents[0],))
    return (qacc, gave_up), (problem.correction(qacc, imbalance), jnp.zeros_like(gave_up))


class _Trial(NamedTuple):
    length: jax.Array
    too_short: jax.Array
    too_long: jax.Array
    searching: jax.Array
    number: Any


def _step_length(problem: _Problem, last: _Pass, direction: jax.Array) -> jax.Array:
    """Finds where the convex cost is flat along `direction`: Newton steps inside a bracket."""
    error, change = problem.error(last.qacc), _times(problem.jacobian, direction)
    first_slope, first_forces = jnp.sum(last.imbalance * direction), problem.forces(error)
    inertia = jnp.sum(direction * _times(problem.mass, direction))

    def slope_at(length: jax.Array) -> jax.Array:
        added = problem.forces(error + length * change) - first_forces
        return first_slope + length * inertia - jnp.sum(added * change)

    def try_next(trial: _Trial) -> _Trial:
        slope, curvature = jax.jvp(slope_at, (trial.length,), (jnp.ones_like(trial.length),))
        too_short = jnp.where(slope < 0, trial.length, trial.too_short)
        too_long = jnp.where(slope < 0, trial.too_long, trial.length)
        newton = trial.length - slope / curvature
        inside = (too_short < newton) & (newton < too_long)
        length = jnp.where(inside, newton, (too_short + too_long) / 2)
        searching = (abs(slope) > _FLAT * abs(first_slope)) & (newton != trial.length)
        length = jnp.where(searching, length, trial.length)
        return _Trial(length, too_short, too_long, searching, trial.number + 1)

    one = jnp.ones_like(first_slope)
    # In a batch, a balanced episode still goes through each pass, and must not prolong it.
    first = _Trial(one, 0 * one, jnp.inf * one, last.unbalanced, 0)
    return jax.lax.while_loop(
        lambda trial: trial.searching & (trial.number < _MAX_TRIALS), try_next, first
    ).length
