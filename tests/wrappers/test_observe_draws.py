import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.wrappers.observe_draws import ObserveDraws
from shifts import ShiftSpec

GRAVITY = ShiftSpec("dynamics", "uniform", {"param": "gravity"})
FACTOR = "dynamics/uniform/gravity/factor"


def test_the_policy_sees_the_factor_in_force():
    env = mjxshift.load("Hopper-v5", [GRAVITY], [ObserveDraws({"absent": [1, 2], FACTOR: 1})])
    state = jax.jit(lambda key: env.step(env.reset(key), np.zeros(3)))(jax.random.key(0))
    assert env.observation_space.shape == state.obs.shape == (14,)
    factor = env.model(state).opt.gravity[2] / -9.81
    assert factor != 1
    np.testing.assert_allclose(state.obs[11:], [1, 2, factor], rtol=1e-6)


@pytest.mark.parametrize(
    ("shifts", "names", "message"), [([], None, "nothing"), ([GRAVITY], "gravity", FACTOR)]
)
def test_a_value_that_no_shift_draws_is_refused(shifts, names, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.load("Hopper-v5", shifts, [ObserveDraws(names)])


def test_a_hosted_task_shows_its_draws():

    delay = ShiftSpec("latency", "buffer", {"low": 2, "high": 5})
    env = mjxshift.make_robust("gymnasium:CartPole-v1", [delay], transforms=[ObserveDraws()])
    for obs, *_, info in (env.reset(seed=0), env.step(1)):
        assert obs in env.observation_space
        assert obs[4] == info["latency/buffer/steps"] >= 2
