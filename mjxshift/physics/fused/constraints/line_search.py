"""MuJoCo's exact line search, trial for trial, so that it stops where MuJoCo's stops.

It walks by Newton steps on the slope until the slope changes sign. Then it narrows that bracket,
trying in each round the Newton steps from both ends and the midpoint. Lanes are at different stages
at once, so it is written as a state that each trial moves on.
"""

from collections.abc import Callable
from typing import NamedTuple

from mjxshift.physics.fused.codegen.tracer import Graph, Mask, Scalar, loop, negate, select, when


class Trial(NamedTuple):
    """The cost at a step, measured from that at step 0, and its first two derivatives."""

    step: Scalar
    cost: Scalar
    slope: Scalar
    curvature: Scalar

    @property
    def newton_step(self) -> Scalar:
        return self.step - self.slope / self.curvature


class _End(NamedTuple):
    """An end of the bracket, and the trial of its Newton step, unless that is still `due`."""

    trial: Trial
    beyond: Trial
    due: Mask

    def narrowed(self, candidates: tuple[Trial, ...]) -> "_End":
        trial, moved = self.trial, False
        for other in candidates:
            is_flatter = (other.slope * trial.slope > 0.0) & (abs(other.slope) < abs(trial.slope))
            trial, moved = select(is_flatter, other, trial), moved | is_flatter
        return _End(trial, self.beyond, moved)


class _Search(NamedTuple):
    ahead: _End
    behind: _End
    walking: Mask
    heading: Scalar
    trials: Scalar
    searching: Mask
    best: Trial


def line_search(
    graph: Graph,
    evaluate: Callable[[Scalar], Trial],
    slope: Scalar,
    flat: Scalar,
    max_trials: int,
    wanted: Mask,
) -> Trial:
    """Returns the trial that the search ends on; step and cost are 0 where it is not `wanted`.

    Args:
        slope: at step 0, along a Newton direction, whose first step is therefore 1.
        flat: the slope that counts as zero.
    """
    origin = Trial(0.0, 0.0, slope, -slope)

    def walk(search: _Search, trial: Trial) -> _Search:
        heading = select(search.trials < 2.5, select(trial.slope < 0.0, 1.0, -1.0), search.heading)
        found = (abs(trial.slope) < flat) & (trial.cost < 0.0)
        goes_on = negate(found) & (search.trials < max_trials - 0.5)
        ends = _End(trial, trial, True), _End(search.ahead.trial, trial, False)
        walking = trial.slope * heading < -flat
        return _Search(*ends, walking, heading, search.trials, goes_on, trial)

    def narrow(search: _Search, trial: Trial) -> _Search:
        ahead, behind = search.ahead, search.behind
        candidates, best, found = (ahead.beyond, behind.beyond, trial), trial, False
        for other in candidates:
            is_best = (abs(other.slope) < flat) & (negate(found) | (other.cost < best.cost))
            best, found = select(is_best, other, best), found | is_best
        ends = ahead.narrowed(candidates), behind.narrowed(candidates)
        after_midpoint = (*ends, negate(found) & (ends[0].due | ends[1].due))
        after_ahead = (_End(ahead.trial, trial, False), behind, True)
        after_behind = (ahead, _End(behind.trial, trial, False), True)
        ahead, behind, goes_on = select(
            ahead.due, after_ahead, select(behind.due, after_behind, after_midpoint)
        )
        # What is still due cannot change the ends, so it need not be tried once the trials are up.
        is_spent = goes_on & (search.trials > max_trials - 0.5)
        lower = select(behind.trial.cost < ahead.trial.cost, behind.trial, ahead.trial)
        best = select(is_spent, select(lower.cost < 0.0, lower, origin), best)
        searching = goes_on & negate(is_spent)
        return search._replace(ahead=ahead, behind=behind, searching=searching, best=best)

    def try_next(before: _Search) -> tuple[_Search, Mask]:
        ahead, behind = before.ahead, before.behind
        midpoint = (ahead.trial.step + behind.trial.step) * 0.5
        step = select(behind.due, behind.trial.newton_step, midpoint)
        trial = evaluate(select(ahead.due, ahead.trial.newton_step, step))
        search = before._replace(trials=before.trials + 1.0)
        narrowing = search.searching & negate(search.walking)
        after = when(narrowing, lambda: narrow(search, trial), walk(search, trial))
        after = select(before.searching, after, before)
        # A lane that holds NaN must not keep the others waiting.
        searching = after.searching & (trial.curvature > 0.0)
        return after._replace(searching=searching), searching

    ends = _End(origin, origin, True), _End(origin, origin, False)
    return loop(graph, try_next, _Search(*ends, True, 1.0, 1.0, wanted, origin)).best
