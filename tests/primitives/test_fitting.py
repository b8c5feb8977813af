import jax
import numpy as np
import pytest

from primitives import PrimitiveError, fit

START = np.array([0.5, -1.0]), np.array([0.8, 0.3]), 0.2


def test_fit_recovers_the_parameters_of_a_plan(build, kind):
    generator = build(kind, {"weights_scale": 100}, {"learn_tau": True})
    params = np.append(1.5, np.random.default_rng(0).normal(size=generator.num_params - 1))
    positions, _ = generator(params, *START)
    fitted = jax.jit(lambda positions: fit(generator, positions, *START, timing=[1.5]))(positions)
    np.testing.assert_allclose(fitted, params, atol=1e-3)


def test_unscaled_dmp_follows_a_smooth_demonstration(build):
    generator = build("dmp", basis={"num_basis": 20})
    progress = np.arange(1, 101)[:, None] / 100
    demonstration = np.sin([np.pi / 2, np.pi] * progress) ** 2
    rest = np.zeros(2)
    plan = jax.jit(lambda demo: generator(fit(generator, demo, rest, rest), rest, rest)[0])
    np.testing.assert_allclose(plan(demonstration), demonstration, atol=0.01)


def test_ridge_matches_the_normal_equations(build):
    generator = build("promp", basis={"basis_generator_type": "rbf"})
    design = np.exp(-1.5 * (4 * np.arange(1, 101)[:, None] / 100 - np.arange(5)) ** 2)
    design /= design.sum(axis=1, keepdims=True)
    demonstration = np.random.default_rng(0).normal(size=(100, 2))
    expected = np.linalg.solve(design.T @ design + 3 * np.eye(5), design.T @ demonstration)
    fitted = jax.jit(lambda demo: fit(generator, demo, *START[:2], ridge=3))(demonstration)
    np.testing.assert_allclose(fitted, expected.T.ravel(), atol=1e-5)


def test_a_demonstration_on_another_time_grid_is_refused(build):
    with pytest.raises(PrimitiveError, match="resample"):
        fit(build("promp"), np.zeros((77, 2)), *START)
