import copy
import dataclasses
import pickle
import subprocess
import sys

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mjxshift
from mjxshift import ShiftError, ShiftSpec, UsageError
from tests.toys import Slope, scale

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|Nothing is shown)")

HEAVY = ShiftSpec("dynamics", "uniform", {"param": "body_mass", "index": "torso", "high": 2})
ATTACK = ShiftSpec("observation", "adversarial", {"eps": 0.1, "steps": 5})


@pytest.fixture(scope="module")
def hopper():
    return gymnasium.make("mjxshift:mjxshift/Hopper-v5", shifts=[HEAVY])


def test_gymnasiums_checker_passes(hopper):
    check_env(hopper, skip_render_check=True, skip_close_check=True)
    check_env(mjxshift.make("CartPole-v1", width=32, height=32))


def test_the_spaces_the_limit_and_a_step_are_gymnasiums(hopper):
    stock = gymnasium.make("Hopper-v5")
    assert hopper.observation_space == stock.observation_space
    assert hopper.action_space == stock.action_space
    assert (hopper.spec.max_episode_steps, hopper.dt) == (1000, stock.unwrapped.dt)
    stock.reset(seed=0)
    model, data = stock.unwrapped.model, stock.unwrapped.data
    info = hopper.reset(seed=0, options={"qpos": data.qpos.tolist(), "qvel": data.qvel})[1]
    model.body("torso").mass *= info["dynamics/uniform/body_mass/torso/factor"]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    live = hopper.data
    np.testing.assert_allclose(hopper.model.dof_invweight0, model.dof_invweight0, rtol=1e-5)
    for action in np.random.default_rng(0).uniform(-1, 1, (5, 3)):
        found, expected = hopper.step(action), stock.step(action)
        np.testing.assert_allclose(found[0], expected[0], atol=1e-3)
        assert found[1:4] == pytest.approx(expected[1:4], abs=1e-3)
        assert {k: found[4][k] for k in expected[4]} == pytest.approx(expected[4], abs=1e-3)
    mujoco.mj_forward(model, data)
    np.testing.assert_allclose(live.xpos, data.xpos, atol=1e-4)


def test_a_write_that_would_be_lost_is_refused_and_set_state_works(hopper):
    hopper.reset(seed=0)
    for array in (hopper.data.xpos, hopper.model.geom_solimp):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    hopper.model.opt.timestep = 0.1
    with pytest.raises(UsageError, match=r"opt\.timestep"):
        hopper.step(np.zeros(3))
    hopper.set_state([0, 3, 0, 0, 0, 0], np.zeros(6))
    assert hopper.step(np.zeros(3))[0][6] == pytest.approx(-9.81 * 0.008, rel=1e-4)


def test_unseeded_resets_draw_anew_and_repeat_after_a_seed(hopper):
    def starts():
        return [hopper.reset(seed=3)[0][0], *(hopper.reset()[0][0] for _ in range(5))]

    assert starts() == starts() and len(set(starts())) == 6


def test_a_copy_goes_on_alike_and_apart(hopper):
    hopper.reset(seed=1)
    twin = copy.deepcopy(hopper)
    ahead = [twin.step(np.ones(3))[1] for _ in range(3)]
    assert [hopper.step(np.ones(3))[1] for _ in range(3)] == ahead
    np.testing.assert_array_equal(twin.reset()[0], hopper.reset()[0])


@pytest.mark.parametrize("task", ["CartPole-v1", "gymnasium:CartPole-v1"])
def test_the_seed_of_make_fixes_the_first_episode_and_the_samples(task):
    env = mjxshift.make(task, 4)
    np.testing.assert_array_equal(env.reset()[0], env.reset(seed=4)[0])
    expected = gymnasium.spaces.Discrete(2, seed=4)
    assert all(env.action_space.sample() == expected.sample() for _ in range(20))


def test_environments_that_share_their_programs_keep_their_own_numbers():
    def fall(env):
        env.reset(options={"state": [np.pi / 2, 0]})
        return env.step([0.0])[0][2] / (1.5 * 0.05)

    envs = [
        mjxshift.make_robust("Pendulum-v1", [scale("gravity", factor)], g=g)
        for factor, g in [(2, 10), (3, 10), (2, 4)]
    ]
    assert [fall(env) for env in envs] == pytest.approx([20, 30, 8])
    assert envs[0]._compiled is envs[1]._compiled and envs[0]._compiled.step._cache_size() == 1


def test_a_pickle_holds_the_arguments():
    env = pickle.loads(pickle.dumps(mjxshift.make("Pendulum-v1", g=3.0)))
    assert env.pure.task.g == 3.0


@pytest.mark.parametrize("limit", [3, 203])
def test_gymnasiums_time_limit_is_the_tasks(limit):
    env = gymnasium.make("mjxshift/Pendulum-v1", max_episode_steps=limit)
    env.reset(seed=0)
    assert [env.step([0.0])[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_registering_loads_no_jax():
    code = (
        "import sys, mjxshift, gymnasium; gymnasium.spec('mjxshift/fancy_ProMP-Reacher5d-v0');"
        "assert not {'jax', 'mujoco'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_any_pure_environment_is_adapted():
    pure = mjxshift.load("Pendulum-v1", transforms=[mjxshift.ActionDiscretizer(5)])
    env = mjxshift.to_gymnasium(pure)
    env.reset(seed=9)
    expected = jax.jit(lambda key: pure.step(pure.reset(key), jnp.array([4])))(jax.random.key(9))
    obs, *_, info = env.step([4])
    np.testing.assert_allclose(obs, expected.obs, atol=1e-6)
    assert info["action"] == pytest.approx([1.6])
    with pytest.raises(UsageError, match="out of range"):
        env.step([5])


def test_a_tasks_own_width_is_not_the_viewers():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Wide(Slope):
        width: int = 1

    assert mjxshift.make(Wide, width=7, render_mode=None).pure.task.width == 7


def test_a_nan_ends_the_episode_and_is_reported(hopper):
    hopper.reset(seed=0)
    obs, reward, terminated, _, info = hopper.step([np.nan] * 3)
    assert np.isfinite(obs).all() and reward == 0 and terminated and info["diverged"]
    assert not hopper.reset()[1]["diverged"]


@pytest.mark.parametrize("task", ["Pendulum-v1", "gymnasium:Pendulum-v1"])
def test_an_attack_waits_for_its_actor_and_aims_through_filters(task):
    env = mjxshift.make_robust(task, [ATTACK], transforms=[mjxshift.SelectObservation([2])])
    with pytest.raises(ShiftError, match="bind_actor"):
        env.reset()
    assert mjxshift.bind_actor(env, lambda obs: 3 * obs[:1]) == 1
    # A linear actor is moved most from the edge of the box.
    change = env.reset(seed=0)[0] - env.unwrapped._get_obs()[2]
    assert abs(change) == pytest.approx(0.1, abs=1e-6)


@pytest.mark.slow
def test_a_pytorch_actor_is_attacked_as_its_jax_twin_is():
    torch = pytest.importorskip("torch")
    weights = np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32)
    env, seen = mjxshift.make_robust("Pendulum-v1", [ATTACK]), []
    for actor in (lambda x: jnp.tanh(x @ weights), lambda x: torch.tanh(x @ torch.tensor(weights))):
        mjxshift.bind_actor(env, actor)
        with torch.no_grad():
            seen.append([env.reset(seed=0)[0], env.step([0.0])[0]])
    np.testing.assert_allclose(*seen, atol=1e-6)


@pytest.mark.slow
def test_stable_baselines3_learns_through_the_adapter():
    sb3 = pytest.importorskip("stable_baselines3")
    pytest.importorskip("torch").set_num_threads(1)
    heavier = ShiftSpec("dynamics", "uniform", {"param": "masspole"})
    env = mjxshift.make_robust("CartPole-v1", [heavier], max_episode_steps=200)
    agent = sb3.PPO("MlpPolicy", env, n_steps=512, batch_size=128, learning_rate=3e-3, seed=0)
    lengths = [episode["l"] for episode in agent.learn(4096).ep_info_buffer]
    assert np.mean(lengths[-8:]) > 60, "random actions last about 22 steps"


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda env: env.step(np.zeros(4)), r"shape \(3,\), not \(4,\)"),
        (lambda env: env.step("left"), "array of numbers"),
        (lambda env: env.reset(seed=-1), "A seed is"),
        (lambda env: env.reset(options={"qposs": [0]}), "Did you mean 'qpos'"),
        (lambda env: env.reset(options={"qpos": "high"}), "must hold numbers"),
        (lambda env: env.set_state([0], [0]), r"shape \(6,\)"),
        (lambda env: mjxshift.make("Hopper-v5", render_mode="rgb"), "Unknown render mode"),
        (lambda env: mjxshift.make("Hopper-v5", frameskip=2, width=9), "'frame_skip'"),
        (lambda env: mjxshift.make("FrozenLake-v1", width=9), "width"),
        (lambda env: mjxshift.make("FrozenLake-v1", engine="fused"), "hosted"),
        (lambda env: mjxshift.make(env.pure), "to_gymnasium"),
        (lambda env: mjxshift.to_gymnasium(mjxshift.AutoReset(env.pure)), "Leave out AutoReset"),
        (lambda env: mjxshift.build_pipeline("Hopper-v5", []), "use make_robust"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(hopper, attempt, message):
    hopper.reset(seed=0)
    expected = copy.deepcopy(hopper)
    with pytest.raises(UsageError, match=message):
        attempt(hopper)
    assert hopper.step(np.ones(3))[1] == expected.step(np.ones(3))[1]
    np.testing.assert_array_equal(hopper.reset()[0], expected.reset()[0])


def test_a_goal_task_offers_hindsight_replay_its_reward():
    pytest.importorskip("gymnasium_robotics")
    env = mjxshift.make("PointMaze_UMaze-v3")
    stock = gymnasium.make("gymnasium_robotics:PointMaze_UMaze-v3")
    assert env.observation_space == stock.observation_space
    goals = np.random.default_rng(0).uniform(0, 1, (2, 20, 2))
    found, expected = (
        e.get_wrapper_attr("compute_reward")(*goals, [{}] * 20) for e in (env, stock)
    )
    assert 0 < expected.sum() < 20
    np.testing.assert_array_equal(found, expected)
