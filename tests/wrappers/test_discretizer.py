import json
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from scipy import stats

import mjxshift
from mjxshift import UsageError
from mjxshift.envs.check import check_env_specs
from mjxshift.wrappers.discretizer import ActionDiscretizer

CASES = json.loads((Path(__file__).parent / "data" / "discretizer.json").read_text())["cases"]
BOX = Box(np.float32([-1, 0, -5]), np.float32([2, 0.5, -1]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_actions_match_torchrl(case):
    box = Box(np.float32(case["low"]), np.float32(case["high"]))
    by_index = ActionDiscretizer(case["num_intervals"], case["sampling"])
    one_hot = ActionDiscretizer(case["num_intervals"], case["sampling"], categorical=False)
    counts = np.array([len(values) for values in case["values"]])
    assert by_index.transform_input_spec(box) == MultiDiscrete(counts)
    assert list(one_hot.transform_input_spec(box).shape) == case["one_hot_shape"]

    indices = np.minimum(np.arange(10)[:, None], counts - 1)
    expected = [[case["values"][d][k] for d, k in enumerate(row)] for row in indices]
    np.testing.assert_allclose(by_index.inv(indices, box), expected, atol=5e-7)
    for sample in case["samples"]:
        found = one_hot.inv(np.array(sample["one_hot"], bool), box)
        np.testing.assert_allclose(found, sample["action"], atol=5e-7)


def test_random_sampling_is_uniform_within_the_interval():
    t = ActionDiscretizer([2, 3, 5], ActionDiscretizer.SamplingStrategy.RANDOM)
    draws = np.asarray(t.inv(np.ones((1000, 3), int), BOX, jax.random.key(0)))
    for column, low, width in zip(draws.T, (0.5, 1 / 6, -4.2), (1.5, 1 / 6, 0.8), strict=True):
        assert stats.kstest(column, stats.uniform(low, width).cdf).pvalue > 0.001
    with pytest.raises(UsageError, match="needs a key"):
        t.inv([1, 1, 1], BOX)


def test_half_cheetah_takes_discrete_actions_and_records_both_kinds():
    base = mjxshift.load("HalfCheetah-v4")
    t = ActionDiscretizer(np.arange(5, 11), "median", True, out_action_key="action_disc")
    env = base.append_transform(t)
    check_env_specs(env)
    policy = mjxshift.with_key(lambda obs, key: jax.random.randint(key, (6,), 0, t.num_intervals))
    steps = jax.jit(lambda key: mjxshift.rollout(env, policy, key, 4))(jax.random.key(0))
    action, chosen = steps.info["action"], steps.info["action_disc"]
    assert action.shape == chosen.shape == (4, 6)
    assert action.dtype == jnp.float32 and jnp.issubdtype(chosen.dtype, jnp.integer)
    np.testing.assert_allclose(action, -1 + 2 * (chosen + 0.5) / np.arange(5, 11), atol=1e-6)
    np.testing.assert_allclose(steps.info["reward_ctrl"], -0.1 * (action**2).sum(1), rtol=1e-5)
    with pytest.raises(UsageError, match=r"out of range.*\[4, 5, 6, 7, 8, 9\]"):
        env.step(jax.eval_shape(env.reset, jax.random.key(0)), np.array([5, 0, 0, 0, 0, 0]))


def test_a_subclass_chooses_the_spacing():
    class LogSpaced(ActionDiscretizer):
        def custom_arange(self, nint, device):
            return jnp.logspace(-2, 0, nint) - 0.01

    found = jax.jit(lambda index: LogSpaced(3).inv(index, BOX))(jnp.array([0, 1, 2]))
    np.testing.assert_allclose(found, [-1, 0.045, -1.04], rtol=1e-5)


def test_a_hosted_task_gets_the_same_random_actions_as_a_pure_one():
    t = ActionDiscretizer(4, "random", categorical=False)
    hosted, pure = (
        t.wrap_hosted(gymnasium.make("Pendulum-v1")),
        t.wrap(mjxshift.load("Pendulum-v1")),
    )
    hosted.reset(seed=3)
    hosted.action_space.seed(0)
    state, step, torques = jax.jit(pure.reset)(jax.random.key(3)), jax.jit(pure.step), set()
    for _ in range(8):
        action = hosted.action_space.sample()
        assert action in hosted.action_space
        state, info = step(state, action), hosted.step(action)[4]
        assert info["action"] == state.info["action"] == hosted.unwrapped.last_u
        assert np.floor(info["action"] + 2) == action.argmax()
        torques.add(info["action"].item())
    assert len(torques) == 8


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ActionDiscretizer(0), "whole number from 1"),
        (lambda: ActionDiscretizer(2.5), "whole number from 1"),
        (lambda: ActionDiscretizer(3, "medain"), "Did you mean 'median'"),
        (lambda: ActionDiscretizer([2, 3]).transform_input_spec(BOX), "has 3 dimensions"),
        (lambda: ActionDiscretizer(3).transform_input_spec(Discrete(2)), "continuous actions"),
        (lambda: ActionDiscretizer(3).transform_input_spec(Box(0, np.inf, (2,))), "finite"),
        (lambda: ActionDiscretizer(3).inv([0, -1, 0], BOX), "out of range"),
        (lambda: ActionDiscretizer(3).inv([0, 0.5, 0], BOX), "whole numbers"),
        (lambda: ActionDiscretizer(3).inv([0, 1], BOX), r"shape \(3,\)"),
        (lambda: ActionDiscretizer(2, categorical=False).inv([1, 1, 0, 0, 1, 0], BOX), "single 1"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("given", "named", "expected"),
    [
        (("action", "d", None, False), {}, ("median", False, "action", "d")),
        (("u", None, ActionDiscretizer.SamplingStrategy.LOW), {}, ("low", True, "u", None)),
        (("u",), {"sampling": "high"}, ("high", True, "u", None)),
        ((("arm", "u"), "d"), {"categorical": False}, ("median", False, ("arm", "u"), "d")),
        (("action",), {}, ("median", True, "action", None)),
        (("low", False, "u", "d"), {}, ("low", False, "u", "d")),
        ((None, False), {}, ("median", False, "action", None)),
    ],
)
def test_torchrls_order_of_arguments_works_beside_ours(given, named, expected):
    names = ("sampling", "categorical", "action_key", "out_action_key")
    by_name = ActionDiscretizer(3, **dict(zip(names, expected, strict=True)))
    assert repr(ActionDiscretizer(3, *given, **named)) == repr(by_name)
