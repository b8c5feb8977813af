"""MuJoCo's Newton solver, pass for pass: its warm start, its islands and its limits.

A model that allows few passes means the answer that they reach, and not the minimum.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mjxshift.physics.convergence import NEWTON, is_thorough
from mjxshift.physics.fused.algebra import Array, Factorisation, array, norm, symmetric, zeros
from mjxshift.physics.fused.codegen.control import loop, when
from mjxshift.physics.fused.codegen.runtime_list import RuntimeList
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    any_of,
    maximum,
    negate,
    select,
    sqrt,
)
from mjxshift.physics.fused.constraints.laws import Path
from mjxshift.physics.fused.constraints.rows import (
    Row,
    Rows,
    Solution,
    System,
    acting,
    moved_dofs,
)
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.solvers.hessian import Hessian
from mjxshift.physics.fused.solvers.islands import Islands
from mjxshift.physics.fused.solvers.line_search import Trial, line_search

# MuJoCo's tolerances can lie below what float32 resolves. The forces count as balanced, and a line
# as flat, within so many roundings of their terms.
_BALANCED_ROUNDINGS = 32
_FLAT_ROUNDINGS = 256
# Where only the minimum matters, a line search may end at this share of its first slope.
_ROUGH_SLOPE = 0.05


class _Pass(NamedTuple):
    """`move` leads to `qacc` from where the rows' residuals are; `inertial` is `M qacc - force`.

    `unsettled` has an entry for each tree. A lane `is_lost` once rounding has spoilt its Hessian.
    """

    number: Scalar
    qacc: Array
    move: Array
    inertial: Array
    unsettled: list[Mask]
    has_moved: Mask = True
    is_lost: Mask = False


class _Balance(NamedTuple):
    """The cost's (nv,) `gradient`, and for each tree what holds in its island.

    Attributes:
        is_small: whether the gradient is within MuJoCo's tolerance.
        is_rounding: whether it is no more than rounding error.
        least_gain: the fall in cost that is worth another pass.
    """

    gradient: Array
    is_small: list[Mask]
    is_rounding: list[Mask]
    least_gain: Array


class _Newton:
    def __init__(self, model: Model, smooth: System, rows: Sequence[Rows]) -> None:
        self.model, self.graph, self.smooth, self.rows = model, model.graph, smooth, rows
        # Another solver is covered only where it reaches the minimum, as the defaults do.
        self.options = model.mj.opt if model.mj.opt.solver == NEWTON else mujoco.MjOption()
        self.is_rough = self.graph.bits == 32 and is_thorough(self.options)
        self.mass = symmetric(smooth.matrix)
        self.hessian = Hessian(self.graph, smooth.matrix, rows)
        self.islands = Islands(model.mj.dof_treeid * model.enabled("ISLAND"), rows)
        self.tolerances = self.islands.sums(self.mass.diagonal()) * self.options.tolerance
        self.mobility = 1.0 / self.mass.diagonal()

    def start(self, warm: Array) -> _Pass:
        """Starts from the last acceleration or from the unconstrained one, whichever costs less."""
        free = Factorisation(self.smooth.matrix).solve(self.smooth.force)
        move, inertial = free - warm, self.mass @ warm - self.smooth.force

        def compare(row: Row, saving: Scalar) -> Scalar:
            moved = row.residual + row.basis @ move
            return saving + (row.law.cost(row.residual) - row.law.cost(moved))

        saving = (inertial @ move) * -0.5
        for stack in self.rows:
            saving = stack.fold(compare, saving)
        is_cold, still = (saving > 0.0) | (not self.model.enabled("WARMSTART")), zeros(len(warm))
        chosen = select(is_cold, (free, move, still), (warm, still, inertial))
        if self.islands.count > 1 and not is_thorough(self.options):
            # A tree that no constraint touches is in no island, and is exact without any pass.
            held = self.islands.constrained(self.rows)
            loose, within = [negate(tree) for tree in held], self.islands.within
            both = zip(chosen, (free, move, still), strict=True)
            chosen = tuple(within(held, own) + within(loose, cold) for own, cold in both)
        qacc, move, inertial = chosen
        return _Pass(0.0, qacc, move, inertial, [True] * self.islands.count)

    def balance(self, state: _Pass) -> _Balance:
        forces, sums = zeros(len(state.qacc)), self.islands.sums
        for stack in self.rows:
            dofs = moved_dofs(stack)
            # Only a solver that is cut short needs the forces of the lanes that have settled.
            needed = acting(stack, state.has_moved) if self.is_rough else None
            forces[dofs] = stack.fold(
                partial(_moved, stack, dofs, state.move), forces[dofs], needed
            )
        gradient = state.inertial - forces
        squares, terms = gradient * gradient, abs(forces) + abs(self.smooth.force)
        noise = (
            sums(terms * terms * self.mobility) * (_BALANCED_ROUNDINGS * self.graph.epsilon) ** 2
        )
        return _Balance(
            gradient,
            [sqrt(square) < t for square, t in zip(sums(squares), self.tolerances, strict=True)],
            [negate(excess > 0.0) for excess in sums(squares * self.mobility) - noise],
            array(*map(maximum, self.tolerances, noise * 0.5)),
        )

    def improve(self, state: _Pass, balance: _Balance) -> _Pass:
        """Takes a step in each unsettled island, unless it promises too little."""
        direction = -self.hessian.solve(balance.gradient, any_of(state.unsettled))
        slopes, wanted = self.islands.sums(balance.gradient * direction), []
        is_lost = state.is_lost
        for tree, slope in enumerate(slopes):
            is_lost |= state.unsettled[tree] & (slope > balance.least_gain[tree])
            may_stop = balance.is_small[tree] | (state.number > 0.5)
            wanted.append(
                state.unsettled[tree]
                & (slope * -0.5 > select(may_stop, balance.least_gain[tree], 0.0))
            )
        pulled, nothing = self.mass @ direction, zeros(self.islands.count)

        def search_next(carry: Any) -> tuple[Any, Mask]:
            pending, steps, gains = carry
            members = self.islands.first(pending)
            own = self.islands.within(members, direction)
            inertia = own @ self.islands.within(members, pulled)
            slope, tolerance = (self.islands.of(members, v) for v in (slopes, self.tolerances))
            found = self._search(own, inertia, slope, tolerance, any_of(members))
            steps = array(*(select(m, found.step, s) for m, s in zip(members, steps, strict=True)))
            gains = array(*(select(m, -found.cost, g) for m, g in zip(members, gains, strict=True)))
            pending = [p & negate(m) for p, m in zip(pending, members, strict=True)]
            return (pending, steps, gains), any_of(pending) if self.islands.count > 1 else False

        def search_all() -> tuple[Array, Array]:
            return loop(self.graph, search_next, (wanted, nothing, nothing))[1:]

        steps, gains = when(any_of(wanted), search_all, (nothing, nothing))
        lengths = steps[self.islands.trees]
        move, change = (self.islands.within(wanted, v) * lengths for v in (direction, pulled))
        goes_on = [gain > least for gain, least in zip(gains, balance.least_gain, strict=True)]
        return _Pass(
            state.number + 1.0,
            state.qacc + move,
            move,
            state.inertial + change,
            goes_on,
            any_of(wanted),
            is_lost,
        )

    def _search(
        self, direction: Array, inertia: Scalar, slope: Scalar, tolerance: Scalar, wanted: Mask
    ) -> Trial:
        # A path knows nothing of joints, so all rows of one law share a list and its code.
        paths: dict[Any, RuntimeList[Path]] = {}
        for stack in self.rows:
            law = stack.layout.law
            alike = paths.setdefault((type(law), *map(np.shape, law)), RuntimeList(self.graph))

            def add(row: Row, alike: RuntimeList[Path] = alike) -> None:
                alike.push(True, lambda: row.law.path(row.residual, row.basis @ direction))

            stack.for_each(add, acting(stack, wanted))

        def evaluate(step: Scalar) -> Trial:
            total = array(step * step * 0.5, step, 1.0) * inertia
            for stack in paths.values():
                total = stack.fold(lambda path, so_far: so_far + path.at(step), total)
            return Trial(step, total[0] + slope * step, total[1] + slope, total[2])

        flat = tolerance * self.options.ls_tolerance * norm(direction)
        flat = maximum(flat, slope * (-_FLAT_ROUNDINGS * self.graph.epsilon))
        enough = maximum(flat, slope * -_ROUGH_SLOPE) if self.is_rough else flat
        trials = self.options.ls_iterations
        return line_search(self.graph, evaluate, slope, flat, enough, trials, wanted)


def newton(model: Model, smooth: System, rows: Sequence[Rows], warm: Array) -> Solution:
    """The rows' residuals are those at `warm`, which is `qacc_warmstart`."""
    solver = _Newton(model, smooth, rows)
    ends: list[tuple[_Balance, Mask]] = []

    def one_pass(state: _Pass) -> tuple[_Pass, Mask]:
        balance, is_later = solver.balance(state), state.number > 0.5
        unsettled = [
            before & negate(balance.is_rounding[tree] | (balance.is_small[tree] & is_later))
            for tree, before in enumerate(state.unsettled)
        ]
        has_passes = state.number < solver.options.iterations - 0.5
        ends.append((balance, any_of(unsettled) & negate(has_passes)))
        goes_on = any_of(unsettled) & has_passes
        state = state._replace(unsettled=unsettled, move=zeros(len(warm)), has_moved=False)
        return when(goes_on, lambda: solver.improve(state, balance), state), goes_on

    end = loop(model.graph, one_pass, solver.start(warm))
    ((balance, is_cut),) = ends
    # Rounding error in a stiff row's force must not reach the integrator.
    is_real = [negate(rounding) & (not solver.is_rough) for rounding in balance.is_rounding]
    imbalance = solver.islands.within(is_real, balance.gradient)
    gave_up = end.is_lost | (is_cut & is_thorough(solver.options))
    return Solution(end.qacc, imbalance, gave_up, lambda row: row.law.forces(row.residual))


def _moved(stack: Rows, dofs: list[int], move: Array, row: Row, forces: Array) -> Array:
    """Brings a row's residual up to date, and adds its force on `dofs`."""
    residual = row.residual + row.basis @ move
    stack.overwrite(row.residual, residual)
    return sum(row.basis[:, dofs] * row.law.forces(residual)[:, None], forces)
