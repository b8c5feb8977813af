import jax
import numpy as np
import pytest

from primitives import PrimitiveError, ProMPDistribution

START, VIA_POINT = np.array([0.5, -1.0]), np.array([1.0, 2.0])
MEAN = np.random.default_rng(0).normal(size=10)
COVARIANCE = np.cov(np.random.default_rng(1).normal(size=(10, 30)))


def weights_to_position(time):
    """(2, 10) in float64: the fixture's five scaled Gaussians, after two with zero weight."""
    gaussians = np.exp(-1.5 * (6 * min(time / 1.5, 1) - np.arange(7)) ** 2)
    return np.kron(np.eye(2), 2 * gaussians[2:] / gaussians.sum())


@pytest.fixture(scope="module")
def generator(build):
    return build("promp", {"weights_scale": 2}, {"learn_tau": True})


@pytest.fixture(scope="module")
def prior(generator):
    return ProMPDistribution.from_moments(generator, MEAN, COVARIANCE, START, timing=[1.5])


def test_position_moments(generator, prior):
    means, covariances = jax.jit(lambda d: (d.position_mean(), d.position_covariance()))(prior)
    maps = np.array([weights_to_position(0.02 * row) for row in range(1, 101)])
    np.testing.assert_allclose(means, START + maps @ MEAN, atol=1e-5)
    np.testing.assert_allclose(covariances, maps @ COVARIANCE @ maps.mT, atol=1e-5)
    np.testing.assert_allclose(generator(prior.mean_params, START, [0, 0])[0], means, atol=1e-5)


def test_samples_have_the_moments(prior):
    keys = jax.random.split(jax.random.key(0), 20_000)
    samples = np.asarray(jax.jit(jax.vmap(prior.sample))(keys))
    assert np.all(samples[:, 0] == 1.5)
    np.testing.assert_allclose(samples[:, 1:].mean(axis=0), MEAN, atol=0.04)
    np.testing.assert_allclose(np.cov(samples[:, 1:].T), COVARIANCE, atol=0.06)


condition = jax.jit(ProMPDistribution.condition)


@pytest.mark.parametrize("variance", [[1e-8, 1e-8], [0.3, 0.01], [1e-4, np.inf]])
def test_conditioning_matches_the_gaussian_formula(prior, variance):
    posterior = condition(prior, 0.77, VIA_POINT, np.array(variance))
    seen = np.isfinite(variance)
    rows, noise = weights_to_position(0.77)[seen], np.diag(np.array(variance)[seen])
    gain = COVARIANCE @ rows.T @ np.linalg.inv(rows @ COVARIANCE @ rows.T + noise)
    surprise = (VIA_POINT - START)[seen] - rows @ MEAN
    np.testing.assert_allclose(posterior.mean, MEAN + gain @ surprise, atol=1e-5)
    np.testing.assert_allclose(
        posterior.covariance, COVARIANCE - gain @ rows @ COVARIANCE, atol=1e-5
    )


def test_a_sample_passes_through_two_via_points(generator, prior):
    tight = np.full(2, 1e-8)
    posterior = condition(condition(prior, 0.6, VIA_POINT, tight), 1.2, -VIA_POINT, tight)
    params = jax.jit(ProMPDistribution.sample)(posterior, jax.random.key(0))
    positions = np.asarray(generator(params, START, [0, 0])[0])
    np.testing.assert_allclose(positions[[29, 59]], [VIA_POINT, -VIA_POINT], atol=1e-3)


def test_demonstrations_give_the_sample_moments_of_their_weights(generator):
    weights = np.random.default_rng(2).normal(size=(6, 10))
    maps = np.array([weights_to_position(0.02 * row) for row in range(1, 101)])
    learn = jax.jit(
        lambda demos: ProMPDistribution.from_demonstrations(
            generator, demos, START, timing=[1.5], extra_variance=0.01
        )
    )
    learned = learn(START + np.einsum("tdw,nw->ntd", maps, weights))
    np.testing.assert_allclose(learned.mean, weights.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(learned.covariance, np.cov(weights.T) + 0.01 * np.eye(10), atol=1e-4)


def test_singular_and_traced_covariances(generator):
    def covariance_of(matrix):
        return ProMPDistribution.from_moments(generator, MEAN, matrix, START).covariance

    singular = np.outer(MEAN, MEAN)
    np.testing.assert_allclose(covariance_of(singular), singular, atol=1e-5)
    np.testing.assert_allclose(jax.jit(covariance_of)(COVARIANCE), COVARIANCE, atol=1e-5)


def test_bad_input(build, generator, prior):
    with pytest.raises(PrimitiveError, match="needs a ProMP, not a DMP"):
        ProMPDistribution.from_moments(build("dmp"), MEAN, COVARIANCE, START)
    with pytest.raises(PrimitiveError, match="positive semi-definite"):
        ProMPDistribution.from_moments(generator, MEAN, -COVARIANCE, START)
    with pytest.raises(PrimitiveError, match="N >= 2"):
        ProMPDistribution.from_demonstrations(generator, np.zeros((100, 2)), START)
    with pytest.raises(PrimitiveError, match="above 0"):
        prior.condition(1.0, VIA_POINT, variance=0)
