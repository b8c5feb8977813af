import copy

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import mjxshift
from mjxshift import ShiftSpec, UsageError

LANES, LIMIT = 5, 16
DRAW = "dynamics/uniform/length/factor"
TASK = {
    "shifts": [
        ShiftSpec("dynamics", "uniform", {"param": "length"}),
        ShiftSpec("latency", "fixed", {"steps": 2}),
    ],
    "max_episode_steps": LIMIT,
}


@pytest.fixture(scope="module")
def single():
    return mjxshift.make("CartPole-v1", **TASK)


def assert_same(found, expected):
    """Compares infos where their masks hold."""
    assert found.keys() == expected.keys()
    for name in (name for name in expected if not name.startswith("_")):
        mask = expected[f"_{name}"]
        np.testing.assert_array_equal(found[f"_{name}"], mask)
        if name == "final_info":
            assert_same(found[name], expected[name])
        else:
            np.testing.assert_allclose(
                np.stack(found[name][mask]), np.stack(expected[name][mask]), atol=1e-5
            )


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_each_mode_follows_sync_vector_env(single, mode):
    ours = gymnasium.make_vec("mjxshift:mjxshift/CartPole-v1", LANES, autoreset_mode=mode, **TASK)
    assert ours.metadata["autoreset_mode"] is mode
    ours = RecordEpisodeStatistics(ours)
    loop = SyncVectorEnv([lambda: copy.deepcopy(single)] * LANES, autoreset_mode=mode)
    assert ours.observation_space == loop.observation_space
    assert ours.action_space == loop.action_space
    np.testing.assert_allclose(ours.reset(seed=3)[0], loop.reset(seed=3)[0], atol=1e-6)
    returns, ends, draws = np.zeros(LANES), np.zeros(2), set()
    for actions in np.random.default_rng(0).integers(2, size=(80, LANES)):
        found, expected = ours.step(actions), loop.step(actions)
        for one, other in zip(found[:4], expected[:4], strict=True):
            np.testing.assert_allclose(one, other, atol=1e-5, strict=True)
        _, reward, terminated, truncated, info = found
        returns, ended = returns + reward, terminated | truncated
        if ended.any():
            np.testing.assert_array_equal(info.pop("episode")["r"][ended], returns[ended])
            del info["_episode"]
        assert_same(info, expected[4])
        returns[ended], ends = 0, ends + np.sum([terminated, truncated], 1)
        draws |= set(info[DRAW])
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
                ours.step(actions)
            starts = [env.reset(options={"reset_mask": ended})[0] for env in (ours, loop)]
            np.testing.assert_allclose(*starts, atol=1e-5)
    assert ends.min() > 3 and len(draws) > 20
    assert ours.unwrapped._compiled.step._cache_size() == 1


def test_a_lane_is_the_same_in_any_batch_and_a_nan_stays_in_its_lane():
    actions = np.random.default_rng(0).uniform(-1, 1, (3, 40, 3))
    one, many = mjxshift.make("Hopper-v5", 19), mjxshift.make_vec("Hopper-v5", 40, seed=0)
    np.testing.assert_allclose(many.reset()[0][19], one.reset()[0], atol=1e-7)
    actions[1, 18] = np.nan
    steps = [many.step(row) for row in actions]
    for step, row in zip(steps, actions, strict=True):
        assert np.isfinite(step[0]).all() and np.isfinite(step[1]).all()
        np.testing.assert_allclose(step[0][19], one.step(row[19])[0], atol=1e-5)
    assert [np.flatnonzero(step[4]["diverged"]).tolist() for step in steps] == [[], [18], []]
    assert steps[1][2][18] and steps[2][0][18, 0] == pytest.approx(1.25, abs=0.01)


def test_jax_arrays_stay_jax_arrays(single):
    envs = mjxshift.to_gymnasium(single.pure, 2, arrays="jax", autoreset_mode="same_step")
    envs.reset(seed=[8, 1])
    single.reset(seed=1)
    ended = False
    while not ended:
        results, expected = envs.step(jax.numpy.ones(2, int)), single.step(1)
        ended = results[2][1]
    assert all(isinstance(part, jax.Array) for part in results[:4])
    np.testing.assert_allclose(results[4]["final_obs"][1], expected[0], atol=1e-5)


def test_a_hosted_task_runs_in_a_loop():
    envs = mjxshift.make_vec("FrozenLake-v1", 3, seed=0, autoreset_mode="same_step")
    assert envs.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    stock = gymnasium.make_vec("FrozenLake-v1", 3, vector_kwargs={"autoreset_mode": "SameStep"})
    envs.reset(), stock.reset(seed=0)
    for _ in range(20):
        np.testing.assert_array_equal(envs.step([1, 2, 1])[0], stock.step([1, 2, 1])[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_envs": 0}, "'num_envs'"),
        ({"autoreset_mode": "next"}, "next_step"),
        ({"arrays": "torch"}, "numpy, jax"),
        ({"task_id": gymnasium.make("FrozenLake-v1")}, "Give a function"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        mjxshift.make_vec(**{"task_id": "CartPole-v1", "num_envs": 2} | arguments)
