"""Each learner finds the policy that is known to be best."""

import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.core.recipe import Recipe
from mjxshift.wrappers.discretizer import ActionDiscretizer
from tests.learning.toys import SMALL, Aim, hosted_slider
from tests.toys import grid_of, shift

GOALS = np.float32([[-0.75, 0.5], [-0.25, -0.5], [0.25, 0.5]])
# One episode in twenty diverges.
POISONED = Aim(poison=0.9)
# The middles of the intervals include every entry of GOALS.
INTERVALS = (4, 3)


def answers(policy):
    return np.asarray(jax.jit(jax.vmap(policy))({"goal": GOALS}))


@pytest.mark.slow
def test_ppo_is_a_pure_function_of_its_seed_and_survives_divergence():
    learn = mjxshift.learner(POISONED, "ppo", steps=60_000, gamma=0.5, learning_rate=0.01, **SMALL)
    keys = jax.vmap(jax.random.key)(np.array([0, 1, 0]))
    policies, progress = jax.device_get(jax.jit(jax.vmap(learn))(keys))
    first, second, again = (answers(jax.tree.map(lambda x, n=n: x[n], policies)) for n in range(3))
    np.testing.assert_allclose([first, second], [GOALS, GOALS], atol=0.15)
    np.testing.assert_allclose(first, again, atol=0.02)
    assert (first != second).any()
    assert progress.episodes.shape == (3, learn.num_updates) and progress.diverged.sum() > 100


@pytest.mark.slow
def test_ppo_chooses_one_hot_among_unequal_numbers_of_intervals():
    one_hot = [ActionDiscretizer(INTERVALS, categorical=False)]
    run = mjxshift.train(
        Aim, steps=100_000, transforms=one_hot, gamma=0.5, learning_rate=0.01, **SMALL
    )
    box = Aim().action_space(None)
    np.testing.assert_allclose(one_hot[0].inv(answers(run.policy), box), GOALS, atol=1e-6)


@pytest.mark.slow
def test_dqn_has_a_head_for_each_dimension_and_its_file_runs_on_the_continuous_task(tmp_path):
    transforms = [ActionDiscretizer(INTERVALS)]
    run = mjxshift.train(
        POISONED, "dqn", steps=40_000, transforms=transforms, gamma=0.5, n_step=1, depth=1
    )
    np.testing.assert_array_equal(answers(run.policy), [[0, 1], [1, 0], [2, 1]])
    assert run.progress["diverged"].sum() > 100
    mjxshift.save_policy(run.policy, tmp_path / "policy")
    env = mjxshift.load(Aim)
    policy = mjxshift.load_policy(tmp_path / "policy")
    fitted = policy.fitted(env.observation_space, env.action_space)
    np.testing.assert_allclose(answers(fitted), GOALS, atol=1e-6)


@pytest.mark.slow
def test_sac_swings_the_pendulum_up():
    run = mjxshift.train("Pendulum-v1", "sac", steps=40_000, batch_size=128, buffer_size=20_000)
    # Doing nothing earns about -1,200.
    assert (
        mjxshift.evaluate("Pendulum-v1", run.policy, grid_of(), 50)["nominal"].returns.mean() > -200
    )


def test_the_episodic_learner_answers_each_context_under_a_ramp():
    task = Aim(max_episode_steps=1, poison=0.9)
    doubled = shift("dynamics", "scale", param="gain", factor=2)
    run = mjxshift.train(task, "auto", [doubled], 60_000, ramp=0.3, draws=2, depth=1)
    assert run.config["algo"] == "episodic" and run.progress["diverged"].sum() > 100
    np.testing.assert_allclose(answers(run.policy), GOALS / 2, atol=0.03)


# For a gain g from 0.5 to 2.5, the mean of (g a - 1)^2 is least at a = E[g] / E[g^2], and its
# greatest value where the two ends of the range miss equally.
@pytest.mark.slow_except("mean")
@pytest.mark.parametrize(("objective", "best"), [("mean", 1.5 / (2.25 + 1 / 3)), ("worst", 2 / 3)])
def test_cma_es_finds_the_best_action_for_its_objective(objective, best):
    gain = shift("dynamics", "uniform", param="gain", low=0.5, high=2.5)
    settings = {
        "objective": objective,
        "draws": 1024,
        "population": 12,
        "start": {"goal": [1.0, 1]},
    }
    run = mjxshift.train(Aim(max_episode_steps=1), "cmaes", [gain], 700_000, **settings)
    np.testing.assert_allclose(run.policy.action, [best, best], atol=0.02)


def test_a_primitive_is_searched_for_on_a_hosted_task():
    box = mjxshift.BlackBox(mjxshift.RawInterfaceWrapper, "ProMP", basis_kwargs={"num_basis": 2})
    task = Recipe(hosted_slider, (box,))
    run = mjxshift.train(task, "cmaes", steps=200, population=8, draws=1)
    assert run.config["engine"] == "hosted" and run.progress["mean_return"][0] < -0.1
    assert mjxshift.evaluate(task, run.policy, grid_of(), 1)["nominal"].returns[0] > -0.02
    with pytest.raises(
        mjxshift.UsageError, match=r"plr needs a native.*These fit: episodic, ppo, cmaes"
    ):
        mjxshift.train(task, "plr")
