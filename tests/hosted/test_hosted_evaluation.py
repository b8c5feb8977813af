import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box

import mjxshift
from mjxshift import UsageError
from mjxshift.envs.spec import TaskSpec
from mjxshift.grids.default import default_grid
from tests.toys import grid_of, scale, shift


def plain_loop(env, policy, seeds):
    returns = []
    for seed in seeds:
        (obs, _), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total, done = total + reward, terminated or truncated
        returns.append(total)
    return returns


class Walk(gymnasium.Env):
    """Ends after 1 + seed % 4 steps, each of which earns `pay` and costs 1."""

    observation_space, action_space = Box(-9, 9, (1,), float), Box(-1, 1, (1,))
    shift_parameters = ("pay",)
    pay, closed = 2.0, False

    def reset(self, *, seed=None, options=None):
        self.left = 1 + seed % 4
        return np.zeros(1), {3: "a key need not be text"}

    def step(self, action):
        self.left -= 1
        return np.zeros(1), self.pay, not self.left, False, {"cost": 1, "success": self.left == 2}

    def close(self):
        self.closed = True


def test_a_users_environment_gives_exact_episodes_and_is_left_as_it_was(tmp_path):
    env, attack = Walk(), {"target": "observation", "mode": "adversarial"}
    conditions = grid_of(drawn=[shift("dynamics", "uniform", param="pay")], attacked=[attack])
    policy = mjxshift.host_policy(lambda batch: np.zeros((len(batch), 1)))
    result = mjxshift.evaluate(env, policy, conditions, episodes=4, seed=0, out=tmp_path)
    np.testing.assert_array_equal(result["nominal"].lengths, [1, 2, 3, 4])
    np.testing.assert_array_equal(result["nominal"].returns, [2, 4, 6, 8])
    table = np.genfromtxt(tmp_path / "episodes.csv", delimiter=",", names=True)[4:8]
    (factors,) = (table[name] for name in table.dtype.names if name.endswith("factor"))
    np.testing.assert_allclose(result["drawn"].returns, factors * [2, 4, 6, 8], rtol=1e-5)
    assert table["cost"].tolist() == [1, 2, 3, 4] and len(set(factors)) == 4
    assert result["attacked"].skipped
    assert (env.pay, env.closed) == (2.0, False)


def test_a_tuple_observation_reaches_the_policy():
    def hit(obs):
        return (obs[0] < 17) * 1

    result = mjxshift.evaluate("Blackjack-v1", hit, grid_of(), episodes=20, seed=5)
    expected = plain_loop(gymnasium.make("Blackjack-v1"), hit, range(5, 25))
    np.testing.assert_array_equal(result["nominal"].returns, expected)


def test_the_lander_under_gravity_is_the_lander_built_with_that_gravity(tmp_path):
    pytest.importorskip("Box2D")
    (tmp_path / "lander.yaml").write_text(
        "env_id: LunarLander-v3\nmax_episode_steps: 60\nscore: {min: -200, max: 200}"
    )

    def brake(obs):
        return (obs[3] < -0.3) * 2

    conditions = grid_of(moon=[scale("gravity", 0.5)])
    conditions["grid"].append({"name": "built", "env_kwargs": {"gravity": -5.0}})
    result = mjxshift.evaluate(tmp_path / "lander.yaml", brake, conditions, episodes=3, seed=0)
    stock = gymnasium.make("LunarLander-v3", gravity=-5.0, max_episode_steps=60)
    np.testing.assert_allclose(result["built"].returns, plain_loop(stock, brake, range(3)), 1e-6)

    class Moon(gymnasium.Wrapper):
        """A shift acts after the reset, in which the lander takes one step."""

        def reset(self, **kwargs):
            first = self.env.reset(**kwargs)
            self.unwrapped.world.gravity = (0, -5)
            return first

    moon = Moon(gymnasium.make("LunarLander-v3", max_episode_steps=60))
    np.testing.assert_allclose(result["moon"].returns, plain_loop(moon, brake, range(3)), 1e-6)


def test_the_landers_parameters_are_open_by_hand():
    pytest.importorskip("Box2D")
    env = mjxshift.make("LunarLanderContinuous-v3")
    stock = gymnasium.make("LunarLanderContinuous-v3")
    mjxshift.get_adapter(env).apply("engine_power", factor=0)
    for _ in range(2):
        env.reset(seed=0), stock.reset(seed=0)
        np.testing.assert_allclose(env.step([1, 0])[0], stock.step([-1, 0])[0], atol=1e-3)
    with pytest.raises(UsageError, match="make_robust"):
        mjxshift.get_adapter(stock).apply("engine_power", factor=0)


def test_a_policy_that_does_not_fit_is_refused_before_any_episode():
    with pytest.raises(UsageError, match=r"shape \(1,\)"):
        mjxshift.evaluate(Walk, lambda obs: jnp.zeros(2), grid_of())


def test_a_default_grid_has_the_parameters_that_can_act():
    grid = default_grid(TaskSpec.read(Walk).context())["grid"]
    assert "pay_1.3" in [row["name"] for row in grid]
    pytest.importorskip("Box2D")
    calm, windy = (TaskSpec.read("LunarLander-v3", {"enable_wind": on}) for on in (False, True))
    left_out = windy.context().parameters.keys() - calm.context().parameters.keys()
    assert left_out == {"enable_wind", "wind_power", "turbulence_power"}
