import jax
import numpy as np
import pytest
from scipy import stats

from shifts import draws

KEY = np.array([0x9E3779B9, 12345], np.uint32)


@pytest.mark.parametrize("number", [0, 1, 453773984])
def test_fold_in_is_that_of_jax(number):
    np.testing.assert_array_equal(draws.fold_in(KEY, number), jax.random.fold_in(KEY, number))


@pytest.mark.parametrize(("draw", "law"), [(draws.uniform, "uniform"), (draws.normal, "norm")])
def test_draws_follow_their_law_and_are_independent_across_steps_and_elements(draw, law):
    per_step = jax.jit(jax.vmap(lambda step: draw(draws.nth_key(KEY, step), (5,))))
    values = np.asarray(per_step(np.arange(100_000)), float)
    assert stats.kstest(values.ravel(), law).pvalue > 0.01
    neighbours = np.hstack([values[2:], values[1:-1], values[:-2]])
    for moment in (neighbours, (neighbours - values.mean()) ** 2):
        assert np.abs(np.corrcoef(moment.T) - np.eye(15)).max() < 4.5 / np.sqrt(len(values))


def test_integers_cover_both_ends_evenly():
    values = draws.integer(np.linspace(0, 1, 400, endpoint=False) + 1e-4, 2, 5)
    assert np.bincount(values).tolist() == [0, 0, 100, 100, 100, 100]


def test_a_batch_of_keys_is_refused():
    with pytest.raises(AssertionError, match=r"one key, not \(3,\); use jax.vmap"):
        draws.key_data(jax.random.split(jax.random.key(0), 3))
