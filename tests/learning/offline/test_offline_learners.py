"""Each offline learner finds a known answer that its baseline does not."""

import gymnasium
import jax
import numpy as np
import pytest
from scipy import optimize

import mjxshift
from tests.learning.offline.logs import SMALL, putt, putts

HOLES = np.linspace(1.2, 2.8, 9, dtype=np.float32)


def aims(algo, **settings):
    """Returns the first action for each of `HOLES`."""
    run = mjxshift.train(putt, algo, steps=3000, dataset=putts(4000), **SMALL | settings)
    return np.ravel([run.policy(np.float32([0, hole, 0])) for hole in HOLES])


@pytest.mark.slow_except("iql")
@pytest.mark.parametrize(
    ("algo", "settings"),
    [("iql", {"beta": 30}), ("atla_iql", {"beta": 30}), ("td3_bc", {"alpha": 100}), ("rorl", {})],
    ids=["iql", "atla_iql", "td3_bc", "rorl"],
)
def test_random_actions_teach_the_best_one_though_its_reward_comes_later(algo, settings):
    few = {"critics": 3} if algo == "rorl" else {}
    # A critic with kinks would have its peak at one of them.
    found = aims(algo, n_step=1, gamma=0.9, activation="silu", **settings, **few)
    np.testing.assert_allclose(found, HOLES, atol=0.2)


@pytest.mark.slow
def test_cloning_learns_the_mean_action():
    np.testing.assert_allclose(aims("bc"), 2, atol=0.15)


def one_step_log(actions, rewards, obs=None):
    """Unless they are given, the observations are noise."""
    obs = np.random.default_rng(0).normal(size=(len(rewards), 3)) if obs is None else obs
    arrays = {"observations": obs, "next_observations": obs, "actions": actions}
    return arrays | {"rewards": rewards, "terminations": np.ones(len(rewards))}


@pytest.mark.slow
def test_iql_has_the_expectile_and_the_weights_of_its_paper():
    actions = np.linspace(0, 4, 2001)
    rewards = actions / np.sqrt(np.mean(actions**2))
    settings = {"expectile": 0.9, "beta": 2, "max_weight": 1.5, "gamma": 0.8} | SMALL
    obs = np.tile(np.eye(3), (len(actions), 1))
    log = one_step_log(np.repeat(actions, 3), np.repeat(50 * rewards, 3), obs)
    learner = mjxshift.learner(putt, "iql", steps=2000, dataset=log, **settings)
    state, update = jax.jit(learner.init)(jax.random.key(0)), jax.jit(learner.update)
    for _ in range(learner.num_updates):
        state, _ = update(state)
    value = optimize.brentq(lambda v: np.where(rewards > v, 0.9, 0.1) @ (rewards - v), 0, 2)
    weights = np.minimum(np.exp(2 * (rewards - value)), 1.5)
    found = learner.state_value(state.params["value"], state.obs_moments.scale(obs))
    assert float(found.mean()) == pytest.approx(value, abs=0.02)
    found = jax.vmap(learner.policy(state))(obs)
    assert float(found.mean()) == pytest.approx(np.average(actions, weights=weights), abs=0.03)


@pytest.mark.slow
def test_td3_bc_leaves_the_data_as_far_as_its_paper_says():
    """With Q = 2 + u, the loss u^2 - alpha Q / |Q| is least where 2 u (2 + u) = alpha."""
    units = np.linspace(-1, 1, 2001)
    log = one_step_log(2 + 2 * units, 2 + units)
    run = mjxshift.train(putt, "td3_bc", steps=2000, dataset=log, gamma=0.8, alpha=2.5, **SMALL)
    found = jax.vmap(run.policy)(log["observations"])
    assert float(found.mean()) == pytest.approx(2 + 2 * 0.5, abs=0.05)


@pytest.mark.slow
def test_td3_bc_stays_with_data_that_has_tried_one_action_in_each_state():
    """The reward comes from the state, which the critics cannot tell from the action."""
    obs = np.random.default_rng(0).normal(size=(2000, 3))
    actions = 2 + np.tanh(obs[:, 0])
    log, gaps = one_step_log(actions, actions, obs), []
    for least in (0, 0.1):
        settings = SMALL | {"gamma": 0.8, "least_spread": least}
        run = mjxshift.train(putt, "td3_bc", steps=2000, dataset=log, **settings)
        gaps.append(np.abs(jax.vmap(run.policy)(obs)[:, 0] - actions).mean())
    assert gaps[0] > 0.5 and gaps[1] < gaps[0] / 5


def steepness(algo, **settings):
    """The hole shows exactly in a small difference of two numbers, and roughly in the third."""
    random = np.random.default_rng(0)
    hole, drift, blur, miss = random.normal(size=(4, 8000)) * [[0.5], [1], [0.3], [0.3]]
    obs = np.stack([drift, drift + 0.1 * hole, hole + blur], 1)
    log = one_step_log(np.clip(2 + hole + miss, 0, 4), -np.square(miss), obs)
    run = mjxshift.train(putt, algo, steps=1500, dataset=log, gamma=0.8, **SMALL | settings)
    slopes = np.abs(jax.vmap(jax.jacobian(run.policy))(obs[:200])).mean((0, 1))
    return slopes[:2].mean(), slopes[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "settings", "off"),
    [
        ("atla_iql", {"eps": 0.1, "attacked": 0.5}, {"eps": 0}),
        (
            "rorl",
            {"eps": 0.1, "critics": 2, "cloning": 30, "policy_smoothing": 1},
            {"policy_smoothing": 0},
        ),
    ],
    ids=["atla_iql", "rorl"],
)
def test_a_robust_method_prefers_the_sensor_that_a_small_error_cannot_spoil(algo, settings, off):
    assert steepness(algo, **settings | off)[0] > 3
    fragile, sturdy = steepness(algo, **settings)
    # By least squares on the third number alone.
    assert fragile < 0.5 and sturdy == pytest.approx(0.5**2 / (0.5**2 + 0.3**2), abs=0.05)


@pytest.mark.slow
def test_rorl_values_its_own_actions_lower_where_the_critics_disagree():
    actions = np.linspace(1.8, 2.2, 1001)
    log, state = one_step_log(actions, np.ones(1001)), None
    slopes = {}
    for weight in (0, 0.5):
        learner = mjxshift.learner(putt, "rorl", dataset=log, critics=3, ood_weight=weight, **SMALL)
        state = state or jax.jit(learner.init)(jax.random.key(0))
        batch = learner.batch(np.arange(128), state.obs_moments)
        batch = batch._replace(obs=np.ones((128, 3), np.float32))
        loss = jax.jit(jax.grad(learner.critics_loss, 3, has_aux=True))
        gradients, metrics = loss(state, batch, jax.random.key(1), state.params["critics"])
        slopes[weight] = float(sum(critic["layer2"]["bias"][0] for critic in gradients))
    # The derivative of weight * (Q - (Q - 2 deviations))^2, where raising each bias raises Q.
    expected = 0.5 * 2 * 2 * float(metrics["uncertainty"]) * learner.value_scale
    assert slopes[0.5] - slopes[0] == pytest.approx(expected, rel=1e-3) and expected > 1


@pytest.mark.slow
def test_hoppers_poor_and_good_episodes_teach_more_than_cloning_does(tmp_path):
    """The judge is Gymnasium's own Hopper."""
    pytest.importorskip("minari")
    data = mjxshift.collect("Hopper-v5", ["random", "default"], 60_000, noise=0.2, out=tmp_path)
    env, returns = gymnasium.make("Hopper-v5"), {}
    for algo in ("bc", "iql"):
        policy = mjxshift.train("Hopper-v5", algo, steps=5000, dataset=data, trials=0).policy
        act, returns[algo] = jax.jit(policy), 0
        for seed in range(5):
            obs, done = env.reset(seed=seed)[0], False
            while not done:
                obs, reward, *ends, _ = env.step(np.asarray(act(obs)))
                returns[algo], done = returns[algo] + reward / 5, any(ends)
    assert returns["iql"] > max(500, returns["bc"])
