"""PPO, SAC and DQN on Gymnasium's own environments."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import mjxshift
from mjxshift.learning.hosted_collector import Copyable, HostedCollector
from tests.learning.toys import SMALL
from tests.toys import shift


def pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=12)


def test_the_experience_is_what_the_environment_gives_for_the_same_seeds_and_actions():
    def act(episodes, memory, actions):
        return actions, memory + 1, actions

    collector = HostedCollector(Copyable(pole(), pole), 3, jnp.int32(0))
    lanes, parts = collector.start(jax.random.key(0)), []
    for actions in np.random.default_rng(0).binomial(1, 0.8, (2, 25, 3)):
        lanes, steps, taken = collector.collect(lanes, Partial(act), actions)
        parts.append(steps.replace(choice=taken))
    steps, env = jax.tree.map(lambda *halves: np.concatenate(halves), *parts), pole()
    for lane in range(3):
        ended = True
        for t in range(50):
            step = jax.tree.map(lambda x, at=(t, lane): x[at], steps)
            if ended:
                (obs, _), length = env.reset(seed=int(step.episode_key[0])), 0
            np.testing.assert_array_equal(step.obs, obs)
            assert step.memory == length
            obs, _, terminated, truncated, _ = env.step(step.choice)
            ended, length = terminated or truncated, length + 1
            np.testing.assert_array_equal(step.next_obs, obs)
            assert (step.terminated, step.ended, step.episode_return) == (terminated, ended, length)
    assert 0 < steps.terminated.sum() < steps.ended.sum()
    assert len(np.unique(steps.episode_key[steps.length == 1], axis=0)) == (steps.length == 1).sum()


def test_one_environment_cannot_fill_several_lanes():
    with pytest.raises(mjxshift.UsageError, match="or set num_envs=1"):
        mjxshift.train(pole(), steps=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "algo", "steps", "least"),
    [("CartPole-v1", "ppo", 60_000, 400), ("Pendulum-v1", "sac", 25_000, -300)],
)
def test_the_defaults_learn_a_hosted_task(task, algo, steps, least):
    run = mjxshift.train(f"gymnasium:{task}", algo, steps=steps)
    assert run.config["engine"] == "hosted"
    result = mjxshift.evaluate(f"gymnasium:{task}", run.policy, {"grid": [{"name": "nominal"}]}, 10)
    assert result["nominal"].returns.mean() > least


@pytest.mark.slow
def test_a_hosted_run_under_shifts_resumes_with_new_episodes(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    def train(**more):
        shifts = [shift("observation", "bias", sigma=0.01)]
        settings = SMALL | {"num_envs": 2, "unroll": 32, "critic_draws": True}
        return mjxshift.train(
            "gymnasium:CartPole-v1", "ppo", shifts, 256, out=tmp_path, **settings, **more
        )

    with pytest.raises(KeyboardInterrupt):
        train(callback=interrupt)
    assert list(train().progress["steps"]) == [64, 128, 192, 256]
