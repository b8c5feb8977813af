import dataclasses

import jax.numpy as jnp
import pytest

import mjxshift
from tests.learning.methods.wager import QUIET, SIZES, TINY, Blind, answer
from tests.toys import shift

WIDE = [shift("dynamics", "uniform", param="x", low=0.5, high=15)]
LOW, HIGH = "dynamics/uniform/x/low", "dynamics/uniform/x/high"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Guess(Blind):
    """Costs the squared distance from the hidden x, which `WIDE` draws from 0.05 to 1.5."""

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(-jnp.square(action[0] - scene.model["x"]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cliff(Blind):
    """Earns the action, but only up to 6 times the nominal x. Every return is negative."""

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(jnp.where(scene.model["x"] < 0.6, action[0], -1.0) - 50)


@pytest.mark.slow
def test_the_range_grows_until_its_ends_earn_the_threshold():
    """Each end is then 0.2 to 0.22 from the guess, at 0.29 of its way. PPO has the whole range."""
    rules = {"widen_above": -(0.2**2), "narrow_below": -(0.22**2), "stride": 0.01}
    run = mjxshift.train(Guess, "adr", WIDE, **rules, **SIZES, **TINY, **QUIET)
    assert run.progress[LOW][-1] == pytest.approx(1 - 0.29 * 0.5, abs=0.02)
    assert run.progress[HIGH][-1] == pytest.approx(1 + 0.29 * 14, abs=0.4)
    assert answer(run) == pytest.approx(0.296, abs=0.03)
    plain = mjxshift.train(Guess, "ppo", WIDE, **SIZES, **TINY, **QUIET)
    assert answer(plain) == pytest.approx(0.775, abs=0.04)


@pytest.mark.slow
def test_without_thresholds_a_boundary_stops_where_the_return_falls():
    run = mjxshift.train(Cliff, "adr", WIDE, stride=0.02, **SIZES, **TINY, **QUIET)
    assert run.progress[LOW][-1] == pytest.approx(0.5)
    assert run.progress[HIGH][-20:] == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"widen_above": 1}, "or neither"),
        ({"widen_above": -2, "narrow_below": -1}, "no higher"),
        ({"ramp": 0.5}, "leave out 'ramp'"),
    ],
)
def test_it_refuses(given, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.learner(Guess, "adr", WIDE, **given)


def test_it_says_that_it_has_nothing_to_do_without_shifts():
    with pytest.warns(UserWarning, match="no shifts to widen"):
        mjxshift.learner(Guess, "adr")
