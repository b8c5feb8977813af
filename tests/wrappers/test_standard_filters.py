import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import mjxshift
from mjxshift import UsageError
from mjxshift.envs.check import check_env_specs
from mjxshift.envs.resolve import resolve
from mjxshift.wrappers.auto_reset import AutoReset
from mjxshift.wrappers.filter import Filter
from mjxshift.wrappers.standard_filters import (
    CastAction,
    CastObservation,
    ClipAction,
    FlattenObservation,
    MapObservation,
    RescaleAction,
    SelectObservation,
    StackFrames,
)

VECTOR = Box(np.float32([-1, -2, -3]), np.float32([1, 2, 3]))
GOALS = Dict(observation=Box(-9, 9, (4,), np.float64), desired_goal=Box(-5, 5, (3,), np.float64))
IMAGE = Box(0, 255, (4, 5, 3), np.uint8)


class Echo(gymnasium.Env):
    """Observes samples of a space, and keeps what it was last given and what it last gave."""

    def __init__(self, observation_space=VECTOR, action_space=VECTOR):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.step(None)[0], {}

    def step(self, action):
        self.action, self.obs = action, self.observation_space.sample()
        return self.obs, 0.0, False, False, {}


@pytest.mark.parametrize(
    ("space", "hooks", "expected"),
    [
        (VECTOR, SelectObservation([2, 0]), lambda o: o[[2, 0]]),
        (VECTOR, SelectObservation(slice(1, None)), lambda o: o[1:]),
        (GOALS, SelectObservation("desired_goal"), lambda o: o["desired_goal"]),
        (GOALS, SelectObservation(["observation"]), lambda o: {"observation": o["observation"]}),
        (IMAGE, FlattenObservation(), np.ravel),
        (GOALS, FlattenObservation(), lambda o: np.r_[o["desired_goal"], o["observation"]]),
        (
            GOALS,
            FlattenObservation(["observation", "desired_goal"]),
            lambda o: np.r_[o["observation"], o["desired_goal"]],
        ),
        (IMAGE, CastObservation(np.float32), np.float32),
        (Box(-300, 300, (9,)), CastObservation(np.uint8), lambda o: np.uint8(o.clip(0, 255))),
        (VECTOR, MapObservation(lambda o: {"twice": 2 * o}), lambda o: {"twice": 2 * o}),
    ],
)
def test_observation_filters(space, hooks, expected):
    env = hooks.wrap_hosted(Echo(space))
    obs, _ = env.reset(seed=0)
    assert obs in env.observation_space
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), obs, expected(env.unwrapped.obs)
    )


@pytest.mark.parametrize(
    ("space", "hooks", "given", "expected"),
    [
        (VECTOR, RescaleAction(0, 4), [0, 1, 4], [-1, -1, 3]),
        (VECTOR, ClipAction(), [5, -5, 1], [1, -2, 1]),
        (VECTOR, CastAction(np.float64), [0.5, 1, 2], [0.5, 1, 2]),
        (Discrete(3), ClipAction(), 7, 2),
        (Discrete(3), CastAction(np.float32), 0.8, 1),
        (Discrete(3), CastAction(np.int8), 2, 2),
    ],
)
def test_action_filters(space, hooks, given, expected):
    env = hooks.wrap_hosted(Echo(action_space=space))
    env.reset(seed=0)
    env.step(given)
    assert env.unwrapped.action in space
    np.testing.assert_allclose(env.unwrapped.action, expected)


def test_stacked_frames_match_gymnasium():
    ours = StackFrames(3).wrap_hosted(gymnasium.make("CartPole-v1"))
    theirs = gymnasium.wrappers.FrameStackObservation(gymnasium.make("CartPole-v1"), 3)
    assert ours.observation_space == theirs.observation_space
    for seed in (0, 1):
        np.testing.assert_array_equal(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0])
        for action in (0, 1, 1, 0):
            np.testing.assert_array_equal(ours.step(action)[0], theirs.step(action)[0])


def test_frames_do_not_cross_episodes_on_either_side_of_an_auto_reset():
    def run(*transforms):
        env = mjxshift.load("Pendulum-v1", transforms=transforms, max_episode_steps=3)
        return jax.jit(lambda key: mjxshift.rollout(env, [1.0], key, 7))(jax.random.key(0))

    inside, outside = run(StackFrames(2), AutoReset), run(AutoReset, StackFrames(2))
    np.testing.assert_allclose(inside.obs, outside.obs, rtol=1e-6)
    np.testing.assert_allclose(inside.next_obs, outside.next_obs, rtol=1e-6)
    np.testing.assert_array_equal(inside.obs[3, 0], inside.obs[3, 1])
    np.testing.assert_array_equal(inside.next_obs[2, 0], inside.obs[2, 1])


def test_check_env_specs_names_what_is_wrong():
    class Outside(Filter):
        def observation(self, obs):
            return obs + 100

        def transform_observation_space(self, space):
            return space

    class Growing(Filter):
        def next_observation(self, obs, memory):
            return obs, jnp.zeros(2)

    with pytest.raises(UsageError, match="after reset lies outside"):
        check_env_specs(mjxshift.load("Pendulum-v1", transforms=[Outside()]))
    with pytest.raises(UsageError, match=r"wrapped.*'absent' after reset"):
        check_env_specs(mjxshift.load("Pendulum-v1", transforms=[Growing()]))


@pytest.mark.parametrize(
    ("space", "hooks", "message"),
    [
        (GOALS, SelectObservation(["observaton"]), "Did you mean 'observation'"),
        (VECTOR, SelectObservation([3]), "Cannot select"),
        (VECTOR, FlattenObservation(["goal"]), "is no dict"),
        (VECTOR, StackFrames(2, axis=1), "no axis 1"),
        (VECTOR, RescaleAction(1, 1), "'low' below 'high'"),
    ],
)
def test_a_filter_that_does_not_fit_says_why(space, hooks, message):
    with pytest.raises(UsageError, match=message):
        hooks.wrap_hosted(Echo(space))


def carded(space, adapter):
    recipe = resolve({"env_id": Echo(space), "observation": adapter})
    env = recipe.task()
    for transform in recipe.transforms:
        env = transform.wrap_hosted(env)
    return env


def test_a_card_joins_entries_with_a_relative_goal():
    env = carded(GOALS, {"keys": ["observation", "desired_goal"], "relative_goal": True})
    obs, raw = env.reset(seed=0)[0], env.unwrapped.obs
    expected = np.r_[raw["observation"], raw["desired_goal"] - raw["observation"][:3]]
    assert obs.dtype == np.float32
    np.testing.assert_allclose(obs, expected, atol=1e-6)


def test_a_card_stacks_gray_images_channel_first():
    env = carded(IMAGE, {"frames": 2, "gray": True})
    env.reset(seed=0)
    images = [env.unwrapped.obs]
    obs = env.step(np.zeros(3))[0]
    assert env.observation_space == Box(0, 255, (2, 4, 5), np.uint8)
    luma = np.array([*images, env.unwrapped.obs]) @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(obs, luma - 0.5, atol=0.501)


def test_a_card_file_gives_arguments_and_anchors_and_places_its_faults(tmp_path):
    path = tmp_path / "card.yaml"
    path.write_text(
        "env_id: Pendulum-v1\nenv_kwargs: {g: 3}\nmax_episode_steps: 7\nscore: {min: -9, max: 10}\n"
    )
    recipe = resolve(path, {"g": 4})
    assert (recipe.task.g, recipe.task.max_episode_steps, recipe.score_anchors) == (4, 7, (-9, 10))
    path.write_text("env_id: Pendulum-v1\nmax_episode_steps: many\n")
    with pytest.raises(UsageError, match=r"line 2: 'max_episode_steps' must be a whole number"):
        resolve(path)
