"""A start for each lane, against single environments and Gymnasium's own."""

import copy
import dataclasses

import gymnasium
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from mjxshift.hosted.resets import GivenState
from mjxshift.tasks.classic.pendulum import Pendulum

LANES = 4
# A state has as many entries as there are lanes.
STATES = np.random.default_rng(0).uniform(-0.1, 0.1, (LANES, 4)).astype(np.float32)
MASK = np.array([True, False, True, False])
LISTED = [{"state": STATES[0]}, None, {"low": 0.1, "high": 0.2}, {"state": STATES[3]}]


@pytest.fixture(scope="module")
def carts():
    return mjxshift.make_vec("CartPole-v1", LANES, autoreset_mode="disabled")


def assert_lanes_are_single_environments(envs, single, options, starts):
    actions = envs.action_space.sample()
    first, second = envs.reset(seed=5, options=options)[0], envs.step(actions)
    for lane, start in enumerate(starts):
        expected = single.reset(seed=5 + lane, options=start)[0]
        np.testing.assert_allclose(first[lane], expected, atol=1e-6)
        obs, reward, *_ = single.step(actions[lane])
        np.testing.assert_allclose(second[0][lane], obs, atol=1e-4)
        assert second[1][lane] == pytest.approx(reward, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "starts"),
    [
        ({"state": STATES}, [{"state": row} for row in STATES]),
        ({"state": STATES[1]}, [{"state": STATES[1]}] * LANES),
        (LISTED, LISTED),
        (
            {"state": STATES, "per_lane": [None, {"state": -STATES[1]}, {}, None]},
            [{"state": row} for row in STATES * [[1], [-1], [1], [1]]],
        ),
    ],
)
def test_a_lane_is_a_single_environment_with_its_start(carts, options, starts):
    assert_lanes_are_single_environments(carts, mjxshift.make("CartPole-v1"), options, starts)


@pytest.mark.slow
def test_goals_of_their_own_go_with_a_shared_pose():
    goals, qpos = np.array([[0.1, 0.05], [-0.1, 0.15]]), [0.3, -0.4, 0, 0]
    envs, single = mjxshift.make_vec("Reacher-v5", 2), mjxshift.make("Reacher-v5")
    for goal in (goals, goals[0]):
        starts = [{"goal": own, "qpos": qpos} for own in np.broadcast_to(goal, (2, 2))]
        assert_lanes_are_single_environments(envs, single, {"goal": goal, "qpos": qpos}, starts)
        obs, _ = envs.reset(options={"goal": goal})
        np.testing.assert_allclose(obs[:, 4:6], np.broadcast_to(goal, (2, 2)), atol=1e-6)


@pytest.mark.parametrize(
    "starts", [{"state": STATES}, {"per_lane": [{"state": s} for s in STATES]}]
)
def test_a_mask_leaves_the_other_lanes_alone(carts, starts):
    before, _ = carts.reset(seed=0)
    after, _ = carts.reset(options={"reset_mask": MASK} | starts)
    np.testing.assert_array_equal(after, np.where(MASK[:, None], STATES, before))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": STATES[:3]}, r"shape \(4,\), not \(3, 4\)\. .* an axis of 4"),
        ({"state": STATES[:, :3]}, r"shape \(4,\), not \(4, 3\)"),
        ({"state": [[0, 0, 0, 0], [0]]}, "one shape"),
        ({"low": [-0.1, -0.2, -0.3]}, r"shapes \{'low': \(3,\)\}"),
        ({"stat": STATES}, "start key"),
        (LISTED[:3], "list of 4"),
        ([*LISTED[:3], {"state": STATES}], r"not \(4, 4\)"),
        ([{"reset_mask": True}] * LANES, "beside the list"),
    ],
)
def test_a_refused_start_costs_nothing(carts, options, message):
    carts.reset(seed=1)
    untouched = copy.deepcopy(carts)
    with pytest.raises(UsageError, match=message):
        carts.reset(seed=2, options=options)
    assert carts.np_random_seed == 1
    np.testing.assert_array_equal(*(envs.step([1] * LANES)[0] for envs in (carts, untouched)))
    np.testing.assert_array_equal(carts.reset()[0], untouched.reset()[0])


def test_a_start_whose_value_cannot_be_taken_diverges_in_its_lane_alone(carts):
    _, info = carts.reset(options=[*LISTED[:3], {"low": 1, "high": 0}])
    assert info["diverged"].tolist() == [False, False, False, True]


def test_a_hosted_reset_that_fails_hides_no_ending_and_no_restart():
    envs, reversed_bounds = mjxshift.make_vec("gymnasium:CartPole-v1", 2), {"low": 1, "high": 0}
    envs.reset(seed=0)
    while not envs.step([1, 1])[2][0]:
        pass
    with pytest.raises(ValueError, match="bound"):
        envs.reset(options=reversed_bounds)
    _, reward, terminated, *_ = envs.step([1, 1])
    assert reward[0] == 0 and not terminated[0]
    with pytest.raises(ValueError, match="bound"):
        envs.reset(options=[None, reversed_bounds])
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([1, 1])
    envs.reset()
    assert envs.step([1, 1])[1].tolist() == [1, 1]


def test_a_start_that_fits_one_episode_and_the_lanes_is_that_of_every_lane(carts):
    bounds = [-0.1, -0.05, 0.05, 0.1]
    with pytest.warns(UserWarning, match="one start for all lanes"):
        obs, _ = carts.reset(options={"low": bounds, "high": bounds})
    np.testing.assert_allclose(obs, [bounds] * LANES)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Unchecked(Pendulum):
    start_keys = ("spin",)

    def reset(self, scene, key, start, physics):
        return scene.with_data(state=start.get("spin", np.zeros(2)))


def test_a_task_that_checks_no_shape_takes_starts_per_lane():
    envs = mjxshift.make_vec(Unchecked, 3)
    obs, _ = envs.reset(options={"spin": [[0.0, 1], [0, 2], [0, 3]]})
    assert obs[:, 2].tolist() == [1, 2, 3]
    with pytest.raises(UsageError, match="cannot start"):
        envs.reset(options={"spin": np.zeros(5)})


def test_a_hosted_lane_gets_its_own_options():
    envs = mjxshift.make_vec("gymnasium:CartPole-v1", LANES)
    listed = [{"low": 0.1, "high": 0.2}, None, {"low": -0.2}, {}]
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.reset(options={"reset_mask": MASK})
    assert_lanes_are_single_environments(envs, gymnasium.make("CartPole-v1"), listed, listed)
    before, _ = envs.reset(options={"low": 0.01, "high": 0.01})
    fixed = [{"low": value, "high": value} for value in STATES[:, 0]]
    after, _ = envs.reset(options={"reset_mask": MASK, "per_lane": fixed})
    np.testing.assert_allclose(after, np.where(MASK[:, None], STATES[:, :1], before))
    with pytest.warns(UserWarning, match="Every lane gets all"):
        envs.reset(options={"anything": STATES})


def test_a_hosted_original_takes_states_with_a_lane_axis():
    envs = mjxshift.make_vec(lambda: GivenState(gymnasium.make("InvertedPendulum-v5")), LANES)
    obs, _ = envs.reset(options={"qpos": STATES[:, :2], "qvel": [0.5, 0.25]})
    np.testing.assert_allclose(obs, np.hstack([STATES[:, :2], [[0.5, 0.25]] * LANES]))
    with pytest.raises(UsageError, match=r"\(2,\), or \(4, 2\)"):
        envs.reset(options=[None, None, None, {"qpos": [0, 0, 0]}])
    np.testing.assert_allclose([env.unwrapped.data.qpos for env in envs.envs], STATES[:, :2])
