"""MuJoCo 4.2's exact line search, trial for trial, so that it stops where MuJoCo's stops.

It walks by Newton steps on the slope until the slope changes sign, and then narrows that bracket:
by a Newton step from either end while those make headway, else by false position, else by halving.
Lanes are at different stages at once, so it is written as a state that each trial moves on.
"""

from collections.abc import Callable
from typing import NamedTuple

from mjxshift.physics.fused.algebra import TINY
from mjxshift.physics.fused.codegen.control import loop, when
from mjxshift.physics.fused.codegen.tracer import (
    Graph,
    Mask,
    Scalar,
    clip,
    equal,
    maximum,
    negate,
    select,
)

_FROM_LOW, _FROM_HIGH, _FALSE_POSITION, _HALVING = 0.0, 1.0, 2.0, 3.0
_MOST_STEPS_BACK = 2
_MOST_STALLS = 2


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
    """`weight` scales its slope in false position, and halves whenever the other end moves."""

    trial: Trial
    is_fresh: Mask
    weight: Scalar


class _Bracket(NamedTuple):
    """`method` gave the step that is being tried. `stalls` counts Newton steps of little gain."""

    low: _End
    high: _End
    method: Scalar
    stalls: Scalar

    @property
    def width(self) -> Scalar:
        return self.high.trial.step - self.low.trial.step

    def holds(self, step: Scalar) -> Mask:
        return (self.low.trial.step < step) & (step < self.high.trial.step)

    def proposal(self) -> tuple["_Bracket", Scalar]:
        """Returns the next step. A Newton step starts from the better end that can be used."""
        (low, low_is_fresh, low_weight), (high, high_is_fresh, high_weight) = self.low, self.high
        by_newton = self.method < _FALSE_POSITION - 0.5
        can_low = by_newton & low_is_fresh & self.holds(low.newton_step)
        can_high = by_newton & high_is_fresh & self.holds(high.newton_step)
        from_low = can_low & negate(can_high & (high.slope < -low.slope))
        from_high = can_high & negate(from_low)
        fall, rise = -low.slope * low_weight, high.slope * high_weight
        is_halving = equal(self.method, _HALVING)
        share = select(is_halving, 0.5, clip(fall / maximum(TINY, fall + rise), 0.1, 0.9))
        chosen = (select(is_halving, _HALVING, _FALSE_POSITION), low.step + self.width * share)
        chosen = select(from_high, (_FROM_HIGH, high.newton_step), chosen)
        method, step = select(from_low, (_FROM_LOW, low.newton_step), chosen)
        low_end = _End(low, low_is_fresh & negate(from_low), low_weight)
        high_end = _End(high, high_is_fresh & negate(from_high), high_weight)
        return _Bracket(low_end, high_end, method, self.stalls), step

    def narrowed(self, trial: Trial) -> "_Bracket":
        is_low, fresh = trial.slope < 0.0, _End(trial, True, 1.0)
        kept = [end._replace(weight=end.weight * 0.5) for end in (self.low, self.high)]
        low, high = select(is_low, (fresh, kept[1]), (kept[0], fresh))
        new = _Bracket(low, high, _FROM_LOW, 0.0)
        source = select(equal(self.method, _FROM_LOW), self.low.trial.slope, self.high.trial.slope)
        is_slow = (trial.slope / source > 0.5) | (self.stalls > _MOST_STALLS - 0.5)
        after_newton = (select(is_slow, _FALSE_POSITION, _FROM_LOW), self.stalls + 1.0)
        method, stalls = select(
            equal(self.method, _FALSE_POSITION), (_HALVING, self.stalls), after_newton
        )
        has_stalled = (new.width > self.width * 0.5) & negate(equal(self.method, _HALVING))
        return select(has_stalled, new._replace(method=method, stalls=stalls), new)


class _Search(NamedTuple):
    """While `walking`, `last` is the trial before. At the end it is the answer."""

    searching: Mask
    walking: Mask
    overshot: Mask
    step: Scalar
    last: Trial
    bracket: _Bracket


def line_search(
    graph: Graph,
    evaluate: Callable[[Scalar], Trial],
    slope: Scalar,
    flat: Scalar,
    flat_enough: Scalar,
    max_trials: int,
    wanted: Mask,
) -> Trial:
    """Returns the trial that the search ends on; step and cost are 0 where it is not `wanted`.

    Args:
        slope: at step 0, along a Newton direction, whose first step is therefore 1.
        flat: the slope that counts as zero.
        flat_enough: a slope, at least `flat`, that ends the search where the cost has fallen.
        max_trials: `ls_iterations`, in which step 0 counts.
    """
    origin = Trial(0.0, 0.0, slope, -slope)

    def if_better(trial: Trial) -> Trial:
        return select(trial.cost < 0.0, trial, origin)

    def is_found(trial: Trial) -> Mask:
        return (abs(trial.slope) < flat_enough) & (trial.cost < 0.0)

    def walk(search: _Search, trial: Trial, trials: Scalar) -> _Search:
        has_trials, step = trials < max_trials - 0.5, trial.newton_step
        overshot = select(trials < 2.5, trial.slope > 0.0, search.overshot)
        goes_back = (trial.slope > flat) & (step > 0.0) & (trials < _MOST_STEPS_BACK + 1.5)
        walking = has_trials & select(overshot, goes_back, trial.slope < -flat)
        searching = negate(is_found(trial)) & (has_trials | overshot)
        return _Search(searching, walking, overshot, step, trial, search.bracket)

    def enclose(search: _Search, before: Trial) -> _Search:
        trial = search.last
        other = select(search.overshot & (trial.slope > 0.0), origin, before)
        ends = _End(trial, True, 1.0), _End(other, False, 1.0)
        low, high = select(trial.step < other.step, ends, ends[::-1])
        return search._replace(bracket=_Bracket(low, high, _FROM_LOW, 0.0))

    def narrow(search: _Search, trial: Trial) -> _Search:
        bracket = search.bracket
        gains = (bracket.low.trial.slope < trial.slope) & (trial.slope < bracket.high.trial.slope)
        is_stuck = negate(gains) & equal(bracket.method, _HALVING)
        searching = negate(is_found(trial) | (abs(trial.slope) < flat) | is_stuck)
        bracket = select(gains, bracket.narrowed(trial), bracket._replace(method=_HALVING))
        return search._replace(searching=searching, last=if_better(trial), bracket=bracket)

    def propose(search: _Search, trials: Scalar) -> _Search:
        bracket, step = search.bracket.proposal()
        low, high = bracket.low.trial, bracket.high.trial
        has_root = (low.slope * high.slope < 0.0) & bracket.holds(low.step + bracket.width * 0.5)
        best = if_better(select(high.cost < low.cost, high, low))
        searching = has_root & (trials < max_trials - 0.5)
        return search._replace(searching=searching, step=step, last=best, bracket=bracket)

    def try_next(carry: tuple[Scalar, _Search]) -> tuple[tuple[Scalar, _Search], Mask]:
        trials, before = carry[0] + 1.0, carry[1]
        trial = evaluate(before.step)
        walked = select(before.searching & before.walking, walk(before, trial, trials), before)

        def in_bracket() -> _Search:
            search = select(before.walking, enclose(walked, before.last), narrow(before, trial))
            return select(search.searching, propose(search, trials), search)

        after = when(walked.searching & negate(walked.walking), in_bracket, walked)
        return (trials, after), after.searching

    unused = _End(origin, False, 1.0)
    start = _Search(wanted, True, False, 1.0, origin, _Bracket(unused, unused, _FROM_LOW, 0.0))
    return loop(graph, try_next, (1.0, start))[1].last
