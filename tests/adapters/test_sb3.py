"""`make_sb3_vec` against Stable-Baselines3's own `DummyVecEnv`."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import mjxshift
from mjxshift import ShiftSpec, UsageError
from mjxshift.tasks import registry

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common import vec_env  # noqa: E402
from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402

LANES = 3
CART = {"shifts": [ShiftSpec("dynamics", "uniform", {"param": "length"})], "max_episode_steps": 14}
SMALL = {"seed": 0, "device": "cpu", "policy_kwargs": {"net_arch": [8]}}
PRIMITIVE = {
    "black_box_kwargs": {"verbose": 2, "replan_every": 80, "finite_horizon": True},
    "traj_gen_kwargs": {"params_bound": [-1, 1]},
}


@pytest.fixture(scope="module")
def compiled_carts():
    return mjxshift.make_sb3_vec("CartPole-v1", LANES, seed=3, **CART)


@pytest.fixture
def carts(compiled_carts):
    return copy.deepcopy(compiled_carts)


def dummy(task, **kwargs):
    """The copies share one compilation."""
    env = mjxshift.make(task, **kwargs)
    envs = vec_env.DummyVecEnv([lambda: Monitor(copy.deepcopy(env))] * LANES)
    envs.seed(3)
    return envs


def assert_alike(found, expected, tolerance):
    """Compares values, shapes and types, but for the clock's reading in `episode`."""
    assert isinstance(expected, type(found)), (found, expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected.keys() - {"t"}:
            assert_alike(found[name], expected[name], tolerance)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, tolerance)
    else:
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


def played(envs, steps):
    """Compared only at the end, so a buffer that a later step overwrites would show."""
    space = copy.deepcopy(envs.action_space)
    space.seed(0)
    record = [envs.reset(), list(envs.unwrapped.reset_infos)]
    for _ in range(steps):
        results = envs.step(np.array([space.sample() for _ in range(LANES)]))
        record.append((*results, list(envs.unwrapped.reset_infos)))
    return record


def endings(record):
    return [info for step in record[2:] for info in step[3] if "episode" in info]


def test_it_plays_as_a_dummy_vec_env(carts):
    theirs = dummy("CartPole-v1", **CART)
    assert carts.observation_space == theirs.observation_space
    assert carts.action_space == theirs.action_space
    record = played(carts, 100)
    assert_alike(record, played(theirs, 100), 1e-5)
    # Some episodes fall at the time limit, which is no timeout.
    kinds = {(end["TimeLimit.truncated"], end["episode"]["l"] == 14) for end in endings(record)}
    assert kinds == {(False, False), (False, True), (True, True)}
    assert record[2][0].flags.writeable and record[2][1].flags.writeable
    # A reset in mid-episode begins the statistics anew.
    assert_alike(played(carts, 15), played(theirs, 15), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "kwargs"),
    [
        ("PointMaze_UMaze-v3", {"max_episode_steps": 3}),
        ("SimpleReacherProMP-v0", PRIMITIVE),
        (
            "Pendulum-v1",
            {
                "transforms": [mjxshift.ActionDiscretizer(5), mjxshift.StackFrames(2)],
                "max_episode_steps": 3,
            },
        ),
    ],
)
def test_goals_primitives_and_transforms_play_as_a_dummy_vec_env(task, kwargs):
    if "Maze" in task:
        pytest.importorskip("gymnasium_robotics")
    record = played(mjxshift.make_sb3_vec(task, LANES, seed=3, **kwargs), 7)
    assert_alike(record, played(dummy(task, **kwargs), 7), 1e-3)
    assert len(endings(record)) == 2 * LANES


def test_a_hosted_task_plays_as_a_dummy_vec_env():
    ours = mjxshift.make_sb3_vec("FrozenLake-v1", LANES, seed=3)
    assert_alike(played(ours, 30), played(dummy("FrozenLake-v1"), 30), 0)


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_the_wrappers_see_what_they_see_in_a_dummy_vec_env(carts):
    def wrapped(envs):
        envs = vec_env.VecCheckNan(vec_env.VecMonitor(envs), raise_exception=True)
        return vec_env.VecNormalize(vec_env.VecFrameStack(envs, 2))

    theirs = dummy("CartPole-v1", **CART)
    assert_alike(played(wrapped(carts), 30), played(wrapped(theirs), 30), 1e-4)


def test_seeds_and_options_hold_for_one_reset(carts):
    records = []
    for envs in (carts, dummy("CartPole-v1", **CART)):
        record = [envs.seed(7)]
        for options in ([{"state": [0, 0.5, 0, 0]}, {}, {"low": 0.04}], {"low": 0.04}):
            envs.set_options(options)
            record += [envs.reset(), envs.reset()]
        record.append(envs.env_method("reset", seed=1, options={"low": 0.04}, indices=[2, 0]))
        records.append([*record, envs.step(np.ones(LANES, int))])
    assert_alike(*records, 1e-6)


def test_attributes_are_read_and_kept_by_lane(carts):
    theirs = dummy("CartPole-v1", **CART)
    for envs in (carts, theirs):
        envs.reset()
        envs.set_attr("level", [1, 2, 3], indices=1)
        assert envs.get_attr("level", [1]) == [[1, 2, 3]] and not envs.has_attr("level")
        assert envs.env_method("set_wrapper_attr", "new", 4, force=False) == [False] * 3
        envs.env_method("set_wrapper_attr", "level", 4, indices=[0, -1])
        assert envs.env_method("get_wrapper_attr", "level") == [4, [1, 2, 3], 4]
        assert envs.has_attr("gravity") and not envs.has_attr("action_masks")
        assert envs.env_is_wrapped(Monitor, [0, 1]) == [True, True]
        assert envs.env_is_wrapped(gymnasium.wrappers.ClipAction, 0) == [False]
        with pytest.raises(AttributeError):
            envs.env_method("compute_reward", 0, 0, {})
    assert carts.get_attr("length", [2, 0]) == pytest.approx(theirs.get_attr("length", [2, 0]))


def test_what_cannot_reach_a_lane_is_refused(carts):
    carts.reset()
    with pytest.raises(UsageError, match="would not reach"):
        carts.set_attr("gravity", 3.0, indices=0)
    with pytest.raises(UsageError, match="one compiled batch"):
        carts.env_method("step", np.zeros(LANES))
    with pytest.raises(UsageError, match="out of range"):
        carts.step(np.full(LANES, 2))
    with pytest.raises(UsageError, match="Leave it out"):
        mjxshift.make_sb3_vec("CartPole-v1", 2, arrays="jax")


@pytest.mark.slow
def test_pictures_and_pickles_are_those_of_the_lanes():
    view = {"render_mode": "rgb_array", "width": 32, "height": 32}
    ours = mjxshift.make_sb3_vec("Pendulum-v1", LANES, seed=3, **view)
    theirs = dummy("Pendulum-v1", **view)
    ours.reset(), theirs.reset()
    np.testing.assert_allclose(ours.render(), theirs.render(), atol=2)
    np.testing.assert_array_equal(ours.env_method("render", indices=1), ours.get_images()[1:2])
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
    ours.step(np.zeros((LANES, 1)))
    assert_alike(played(pickle.loads(pickle.dumps(ours)), 2), played(ours, 2), 0)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_ppo_logs_and_evaluates_episodes(carts):
    training, evaluation = (vec_env.VecNormalize(envs) for envs in (carts, copy.deepcopy(carts)))
    callback = EvalCallback(evaluation, eval_freq=32, n_eval_episodes=4, verbose=0)
    model = sb3.PPO("MlpPolicy", training, n_steps=32, batch_size=48, **SMALL).learn(96, callback)
    # CartPole pays 1 for each step, whatever `VecNormalize` makes of it.
    assert model.ep_info_buffer and all(one["r"] == one["l"] for one in model.ep_info_buffer)
    returns, lengths = evaluate_policy(model, evaluation, 5, return_episode_rewards=True)
    assert returns == lengths and 8 <= callback.last_mean_reward <= 14


@pytest.mark.slow
def test_a_saved_model_moves_to_gymnasium_and_back(tmp_path):
    ours, path = mjxshift.make_sb3_vec("Hopper-v5", LANES), tmp_path / "model"
    settings = SMALL | {"buffer_size": 300, "learning_starts": 30, "batch_size": 8}
    sb3.SAC("MlpPolicy", ours, **settings).learn(90).save(path)
    sb3.SAC.load(path, make_vec_env("Hopper-v5", LANES)).learn(45).save(path)
    model = sb3.SAC.load(path, ours).learn(45)
    assert evaluate_policy(model, ours, LANES)[0] > 0


@pytest.mark.slow
def test_hindsight_replay_gets_the_rewards_of_the_original():
    gymnasium.register_envs(pytest.importorskip("gymnasium_robotics"))
    envs = mjxshift.make_sb3_vec("PointMaze_UMaze-v3", LANES, max_episode_steps=5)
    settings = SMALL | {"buffer_size": 300, "learning_starts": 30, "batch_size": 8}
    model = sb3.SAC("MultiInputPolicy", envs, replay_buffer_class=sb3.HerReplayBuffer, **settings)
    model.learn(45)
    goals = *np.random.default_rng(0).uniform(-0.5, 0.5, (2, 20, 2)), [{}] * 20
    expected = gymnasium.make("PointMaze_UMaze-v3").unwrapped.compute_reward(*goals)
    assert 0 < expected.sum() < 20
    np.testing.assert_array_equal(envs.env_method("compute_reward", *goals), [expected] * LANES)


def test_the_extra_is_named_when_it_is_missing(monkeypatch):
    monkeypatch.setitem(registry.EXTRAS, "sb3", "a_package_that_is_missing")
    with pytest.raises(UsageError, match="needs the extra 'sb3'"):
        mjxshift.make_sb3_vec("CartPole-v1", 2)


@pytest.mark.slow
def test_no_export_loads_stable_baselines3_or_torch():
    code = (
        "from mjxshift import *; import sys; print({'stable_baselines3', 'torch'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
