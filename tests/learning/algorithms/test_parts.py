"""The learners' parts, each against a closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mjxshift.learning.algorithms.black_box_search import Played, SearchSettings, scores
from mjxshift.learning.algorithms.off_policy import transitions
from mjxshift.learning.collector import Experience
from mjxshift.learning.networks.moments import Moments
from mjxshift.learning.networks.soap import scale_by_one_sided_soap, scale_by_soap
from mjxshift.learning.on_policy import advantages, next_values


def steps_ending_by(**flags):
    """One lane with the rewards 1, 2, 4, and an end at the second step."""
    column, no = np.arange(3.0)[:, None], np.zeros((3, 1), bool)
    ends = column == 1
    flags = {"terminated": no, "diverged": no} | dict.fromkeys(flags, ends)
    obs = column[..., None]
    unread = dict.fromkeys(("episode_return", "length", "episode_key", "memory", "info", "metrics"))
    step = Experience(obs, 2**column, obs + 10, ended=ends, finished=ends, **flags, **unread)
    return jax.tree.map(jnp.asarray, step)


@pytest.mark.parametrize(
    ("end", "second"),
    [({}, 2 + 0.5 * 20 - 3), ({"terminated": 1}, 2 - 3), ({"terminated": 1, "diverged": 1}, 0)],
    ids=["time limit", "fall", "divergence"],
)
def test_advantages_bootstrap_at_a_time_limit_alone(end, second):
    values, later = np.full((3, 1), 3.0), np.array([[10.0], [20.0], [30.0]])
    found = jax.jit(advantages)(steps_ending_by(**end), values, later, 0.5, 0.8)
    np.testing.assert_allclose(found[:, 0], [1 + 5 - 3 + 0.4 * second, second, 4 + 15 - 3], 1e-6)


def test_the_critic_runs_again_only_at_steps_that_lead_elsewhere_than_the_next_begins():
    before = np.random.default_rng(0).normal(size=(6, 3, 2)).astype(np.float32)
    after, terminated = np.roll(before, -1, 0), np.zeros((6, 3), bool)
    # A time limit that shows in one element, a fall, and the rollout's last step.
    after[1, 2, 0], after[3, 0], terminated[3, 0], after[5] = 7, 8, True, 9
    marked = next_values(
        lambda obs: obs.sum(-1) + 100,
        *map(jnp.asarray, (before, before.sum(-1), after, terminated)),
    )
    again = np.array([0, 1, 0, 0, 0, 1])[:, None]
    expected = after.sum(-1) + 100 * again
    np.testing.assert_allclose(marked[~terminated], expected[~terminated], 1e-6)


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        ({}, [[2, 2, 4], [0.25, 0.5, 0.5], [11, 11, 12], [1, 1, 1]]),
        ({"terminated": 1}, [[2, 2, 4], [0, 0, 0.5], [11, 11, 12], [1, 1, 1]]),
        ({"terminated": 1, "diverged": 1}, [[1, 2, 4], [0.5, 0, 0.5], [10, 11, 12], [1, 0, 1]]),
    ],
    ids=["time limit", "fall", "divergence"],
)
def test_n_step_returns_stop_at_the_end_of_their_episode(end, expected):
    found = jax.jit(lambda steps: transitions(steps, None, 0.5, 3))(steps_ending_by(**end))
    np.testing.assert_allclose([np.ravel(part) for part in found[2:]], expected)


@pytest.mark.parametrize(("objective", "expected"), [("mean", 4), ("cvar", 1.5), ("worst", 1)])
def test_a_candidate_is_scored_over_its_draws(objective, expected):
    returns = np.array([[9.0, 1, 4, 2], [5, 5, 5, 5], [5, 5, 5, 99]])
    settings = SearchSettings(draws=4, objective=objective, tail=0.5)
    found = jax.jit(lambda: scores(Played(returns, 1, returns == 99), settings))()[:, 0]
    assert found[0] == expected
    assert found[2] < found[1] == 5, "a diverged episode counts as the worst of its draw"


def test_moments_are_those_of_all_batches_and_shrug_off_a_blow_up():
    batches = np.random.default_rng(0).normal([1, -7], [2, 0.1], (3, 50, 2))
    batches += np.reshape([0, 1, 5], (3, 1, 1))
    moments, update = Moments.unit((2,)), jax.jit(Moments.updated)
    for batch in batches:
        moments = update(moments, batch)
    np.testing.assert_allclose(moments.mean, batches.mean((0, 1)), rtol=1e-5)
    np.testing.assert_allclose(moments.variance, batches.var((0, 1)), rtol=1e-5)
    batch[0] = 1e9
    assert (update(moments, batch).std < 10 * moments.std).all()


@pytest.mark.parametrize("kind", [scale_by_soap, scale_by_one_sided_soap])
def test_soap_solves_a_regression_whose_inputs_are_nearly_collinear(kind):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 6)) * 0.02 + random.normal(size=(200, 1))
    truth, soap = random.normal(size=(6, 2)), kind(10)

    def step(carry, rate):
        params, memory = carry
        gradients = jax.grad(
            lambda p: jnp.square(inputs @ (p["kernel"] - truth) + p["bias"]).mean()
        )(params)
        directions, memory = soap.update(gradients, memory)
        return (jax.tree.map(lambda p, d: p - rate * d, params, directions), memory), None

    params = {"kernel": np.zeros((6, 2), np.float32), "bias": np.zeros(2, np.float32)}
    solve = jax.jit(
        lambda: jax.lax.scan(step, (params, soap.init(params)), np.linspace(0.03, 0, 4000))
    )
    np.testing.assert_allclose(solve()[0][0]["kernel"], truth, atol=0.01)
