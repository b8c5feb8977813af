"""MuJoCo's Newton solver, pass for pass: its warm start, its islands and its limits.

A model that allows few passes means the answer that they reach, and not the minimum.
"""

import operator
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import mujoco

from mjxshift.physics.convergence import NEWTON, is_thorough
from mjxshift.physics.fused.algebra import Array, Factorisation, array, norm, symmetric, zeros
from mjxshift.physics.fused.codegen.tracer import (
    Mask,
    Scalar,
    loop,
    maximum,
    negate,
    select,
    sqrt,
    when,
)
from mjxshift.physics.fused.constraints.hessian import Hessian
from mjxshift.physics.fused.constraints.islands import Islands
from mjxshift.physics.fused.constraints.line_search import Trial, line_search
from mjxshift.physics.fused.constraints.rows import Row, Rows, Solution, System, moved_dofs
from mjxshift.physics.fused.model import Model

# MuJoCo's tolerances can lie below what float32 resolves. The forces count as balanced, and a line
# as flat, within so many roundings of their terms.
_BALANCED_ROUNDINGS = 32
_FLAT_ROUNDINGS = 256
# Where only the minimum matters, a line search may end at this share of its first slope.
_ROUGH_SLOPE = 0.03


class _Pass(NamedTuple):
    """`move` leads to `qacc` from where the rows' residuals are; `inertial` is `M qacc - force`.

    `unsettled` has an entry for each tree.
    """

    number: Scalar
    qacc: Array
    move: Array
    inertial: Array
    unsettled: list[Mask]


class _Newton:
    def __init__(
        self, model: Model, smooth: System, rows: Sequence[Rows], bridges: Sequence[Rows]
    ) -> None:
        self.model, self.graph, self.smooth, self.rows = model, model.graph, smooth, rows
        # Another solver is covered only where it reaches the minimum, as the defaults do.
        self.options = model.mj.opt if model.mj.opt.solver == NEWTON else mujoco.MjOption()
        self.is_rough = self.graph.bits == 32 and is_thorough(self.options)
        self.mass = symmetric(smooth.matrix)
        self.hessian = Hessian(self.graph, smooth.matrix, rows, bridges)
        self.islands = Islands(model.mj.dof_treeid * model.enabled("ISLAND"), rows)
        self.tolerances = self.islands.sums(self.mass.diagonal()) * self.options.tolerance
        self.mobility = 1.0 / self.mass.diagonal()

    def start(self, warm: Array) -> _Pass:
        """Starts from the last acceleration or from the unconstrained one, whichever costs less."""
        free = Factorisation(self.smooth.matrix).solve(self.smooth.force)
        move, inertial = free - warm, self.mass @ warm - self.smooth.force

        def compare(row: Row, saving: Scalar) -> Scalar:
            return saving + (
                row.law.cost(row.residual) - row.law.cost(row.residual + row.basis @ move)
            )

        saving = (inertial @ move) * -0.5
        for stack in self.rows:
            saving = stack.fold(compare, saving)
        is_cold, still = (saving > 0.0) | (not self.model.enabled("WARMSTART")), zeros(len(warm))
        chosen = select(is_cold, (free, move, still), (warm, still, inertial))
        return _Pass(0.0, *chosen, [True] * self.islands.count)

    def balance(self, state: _Pass) -> tuple[Array, list[Mask], list[Mask]]:
        """Returns the gradient, and the trees in which it is within tolerance and within rounding."""
        forces = zeros(len(state.qacc))
        for stack in self.rows:
            dofs = moved_dofs(stack)
            forces[dofs] = stack.fold(partial(_moved, stack, dofs, state.move), forces[dofs])
        gradient, sums = state.inertial - forces, self.islands.sums
        is_small = [
            sqrt(s) < t for s, t in zip(sums(gradient * gradient), self.tolerances, strict=True)
        ]
        terms = (abs(forces) + abs(self.smooth.force)) * (_BALANCED_ROUNDINGS * self.graph.epsilon)
        excess = sums((gradient * gradient - terms * terms) * self.mobility)
        return gradient, is_small, [negate(part > 0.0) for part in excess]

    def improve(self, state: _Pass, gradient: Array, is_small: list[Mask]) -> _Pass:
        """Takes a step in each unsettled island, unless it promises too little."""
        direction = -self.hessian.solve(gradient, _any(state.unsettled))
        slopes = self.islands.sums(gradient * direction)
        wanted = [
            unsettled
            & (slope < 0.0)
            & negate((slope * -0.5 < tolerance) & (small | (state.number > 0.5)))
            for unsettled, slope, tolerance, small in zip(
                state.unsettled, slopes, self.tolerances, is_small, strict=True
            )
        ]
        pulled, nothing = self.mass @ direction, zeros(self.islands.count)

        def search_next(carry: Any) -> tuple[Any, Mask]:
            pending, steps, gains = carry
            members = self.islands.first(pending)
            own = self._within(members, direction)
            slope, tolerance = (
                reduce(partial(_pick, members, v), range(len(v)), 0.0)
                for v in (slopes, self.tolerances)
            )
            found = self._search(
                own, own @ self._within(members, pulled), slope, tolerance, _any(members)
            )
            steps = array(*(select(m, found.step, s) for m, s in zip(members, steps, strict=True)))
            gains = array(*(select(m, -found.cost, g) for m, g in zip(members, gains, strict=True)))
            pending = [p & negate(m) for p, m in zip(pending, members, strict=True)]
            return (pending, steps, gains), _any(pending) if self.islands.count > 1 else False

        def search_all() -> tuple[Array, Array]:
            return loop(self.graph, search_next, (wanted, nothing, nothing))[1:]

        steps, gains = when(_any(wanted), search_all, (nothing, nothing))
        move, change = (
            self._within(wanted, v) * steps[self.islands.trees] for v in (direction, pulled)
        )
        goes_on = [gain > tolerance for gain, tolerance in zip(gains, self.tolerances, strict=True)]
        return _Pass(state.number + 1.0, state.qacc + move, move, state.inertial + change, goes_on)

    def _within(self, members: list[Mask], values: Array) -> Array:
        trees = self.islands.trees
        return array(*(select(members[t], v, 0.0) for t, v in zip(trees, values, strict=True)))

    def _search(
        self, direction: Array, inertia: Scalar, slope: Scalar, tolerance: Scalar, wanted: Mask
    ) -> Trial:
        paths = [
            stack.map(lambda row: row.law.path(row.residual, row.basis @ direction))
            for stack in self.rows
        ]

        def evaluate(step: Scalar) -> Trial:
            total = array(step * step * 0.5, step, 1.0) * inertia
            for stack in paths:
                total = stack.fold(lambda path, so_far: so_far + path.at(step), total)
            return Trial(step, total[0] + slope * step, total[1] + slope, total[2])

        share = _ROUGH_SLOPE if self.is_rough else _FLAT_ROUNDINGS * self.graph.epsilon
        flat = maximum(tolerance * self.options.ls_tolerance * norm(direction), slope * -share)
        return line_search(self.graph, evaluate, slope, flat, self.options.ls_iterations, wanted)


def newton(
    model: Model, smooth: System, rows: Sequence[Rows], bridges: Sequence[Rows], warm: Array
) -> Solution:
    """`bridges` are those of `rows` that may couple any two degrees of freedom."""
    solver = _Newton(model, smooth, rows, bridges)
    last: dict[str, Any] = {}

    def one_pass(state: _Pass) -> tuple[_Pass, Mask]:
        gradient, is_small, is_rounding = solver.balance(state)
        unsettled = [
            before & negate(rounding | (small & (state.number > 0.5)))
            for before, small, rounding in zip(state.unsettled, is_small, is_rounding, strict=True)
        ]
        has_passes = state.number < solver.options.iterations - 0.5
        last.update(gradient=solver._within([negate(r) for r in is_rounding], gradient))
        last.update(cut=_any(unsettled) & negate(has_passes))
        goes_on = _any(unsettled) & has_passes
        state = state._replace(unsettled=unsettled, move=zeros(len(warm)))
        return when(goes_on, lambda: solver.improve(state, gradient, is_small), state), goes_on

    qacc = loop(model.graph, one_pass, solver.start(warm)).qacc
    imbalance = zeros(len(warm)) if solver.is_rough else last["gradient"]
    gave_up = last["cut"] & is_thorough(solver.options)
    return Solution(qacc, imbalance, gave_up, lambda row: row.law.forces(row.residual))


def _moved(stack: Rows, dofs: list[int], move: Array, row: Row, forces: Array) -> Array:
    """Brings a row's residual up to date, and adds its force on `dofs`."""
    residual = row.residual + row.basis @ move
    stack.overwrite(row.residual, residual)
    return forces + row.law.forces(residual) @ row.basis[:, dofs]


def _pick(members: list[Mask], values: Array, so_far: Scalar, tree: int) -> Scalar:
    return select(members[tree], values[tree], so_far)


def _any(masks: Iterable[Mask]) -> Mask:
    return reduce(operator.or_, masks)
