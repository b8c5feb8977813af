"""A run that takes over an earlier one's programs gives what a first run would."""

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.core import cache
from mjxshift.evaluation.run.programs import BatchPrograms
from mjxshift.policies.find import find_policy
from tests.quick import unoptimised  # noqa: F401
from tests.toys import scale, shift

pytestmark = pytest.mark.slow

HOPPER = find_policy("default", "Hopper-v5")[0]
FIRST = {
    "policy": HOPPER,
    "shifts": [scale("body_mass", 1.2, index="torso")],
    "max_episode_steps": 40,
}


def returns(**changes):
    result = mjxshift.evaluate("Hopper-v5", episodes=4, **FIRST | changes)
    return result["shifted"].returns


@pytest.mark.parametrize(
    ("changes", "is_reused"),
    [
        ({"policy": HOPPER.replace(biases=jax.tree.map(np.negative, HOPPER.biases))}, True),
        ({"shifts": [scale("body_mass", 2, index="torso")]}, True),
        ({"seed": 3}, True),
        ({"policy": HOPPER.replace(activation="relu")}, False),
        ({"shifts": [scale("body_mass", 1.2, index="foot")]}, False),
        ({"shifts": [shift("observation", "gauss", sigma=0.1)]}, False),
        ({"max_episode_steps": 30}, False),
        ({"healthy_reward": 2.0}, False),
    ],
)
def test_no_change_is_missed(changes, is_reused, monkeypatch):
    before, traces, lowered = returns(), [], BatchPrograms._lowered
    monkeypatch.setattr(BatchPrograms, "_lowered", lambda *a: traces.append(a) or lowered(*a))
    warm = returns(**changes)
    assert bool(traces) != is_reused and not np.allclose(warm, before)
    cache._slot.cache_clear()
    np.testing.assert_array_equal(warm, returns(**changes))
