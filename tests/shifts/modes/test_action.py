import numpy as np
import pytest
from scipy import stats

from shifts import ShiftSpec

RAMP = {"type": "linear", "start": 0.5, "end": 2.0, "t1": 3}
STRENGTHS = np.array([0.5, 1.0, 1.5, 2.0])[:, None]
ACTIONS = np.array([[0.3, -0.4], [0.0, 0.0], [0.06, 0.08], [-0.2, 0.1]])


def action(mode, schedule=None, **params):
    return ShiftSpec("action", mode, params, schedule)


def test_noise_reads_the_schedule_before_the_step(play):
    run = play(action("gauss", RAMP), steps=4, episodes=500, actions=ACTIONS)
    assert stats.kstest(np.ravel((run.action - ACTIONS) / STRENGTHS / 0.05), "norm").pvalue > 1e-3


@pytest.mark.parametrize(("clip_first", "expected"), [(False, [1, -1]), (True, [0.5, -1])])
def test_the_result_is_always_clipped(play, clip_first, expected):
    spec = action("shift", shift=-0.5, clip_first=clip_first)
    assert play(spec, steps=1, actions=np.array([[3, -0.8]])).action[0, 0].tolist() == expected


@pytest.mark.parametrize("spec", [action("oppose", RAMP), action("adversarial", RAMP, eps=0.2)])
def test_oppose_shortens_the_action_and_flips_a_short_one(play, spec):
    expected = [[0.24, -0.32], [0, 0], [-0.12, -0.16], ACTIONS[3] * (1 - 0.4 / 0.05**0.5)]
    np.testing.assert_allclose(play(spec, steps=4, actions=ACTIONS).action[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    "spec", [action("rotate", RAMP), action("adversarial", RAMP, kind="rotate")]
)
def test_rotate_turns_anticlockwise(play, spec):
    expected = ACTIONS @ [1, 1j] * np.exp(1j * np.pi / 3 * STRENGTHS[:, 0])
    turned = play(spec, steps=4, actions=ACTIONS).action[0] @ [1, 1j]
    np.testing.assert_allclose(turned, expected, atol=1e-6)


def test_oppose_goal_shrinks_motion_along_the_line_to_the_goal(play):
    run = play(
        action("oppose_goal", eps=0.5),
        steps=3,
        actions=np.array([[0.6, 0.8, 0.3], [-0.6, -0.8, 0], [0.8, -0.6, 0]]),
        data={"qpos": np.array([1.0, 1.0, 9.0])},
        goal=np.array([4.0, 5.0]),
    )
    expected = [[0.3, 0.4, 0.3], [-0.3, -0.4, 0], [0.8, -0.6, 0]]
    np.testing.assert_allclose(run.action[0], expected, atol=1e-6)


def test_a_named_actuator_holds_its_command(play, hopper):
    actions = np.arange(12).reshape(4, 3) / 20
    spec = action("stuck", index=-2, value="hold", after=1)
    run = play(spec, steps=4, actions=actions, mj_model=hopper.mj_model)
    actions[2:, 1] = actions[1, 1]
    np.testing.assert_allclose(run.action[0], actions, atol=1e-7)


def test_a_drawn_actuator_is_stuck_in_a_share_of_the_episodes(play):
    run = play(
        action("stuck", value=0.9, prob=0.6, after=2), steps=4, episodes=4000, actions=ACTIONS
    )
    stuck = run.info["action/stuck/stuck"]
    np.testing.assert_allclose(stuck.mean(0), 0.3, atol=0.03)
    assert stuck.sum(-1).max() == 1
    expected = np.where(stuck & (np.arange(4) >= 2)[:, None], 0.9, ACTIONS)
    np.testing.assert_allclose(run.action, expected, atol=1e-7)


def test_actions_pass_from_the_last_shift_to_the_first(play):
    delay, offset = ShiftSpec("latency", "fixed", {"steps": 1}), action("shift", RAMP, shift=0.1)
    np.testing.assert_allclose(play(delay, offset, steps=3).action[0, :, 0], [0.05, 0.05, 0.1])
    np.testing.assert_allclose(play(offset, delay, steps=3).action[0, :, 0], [0.05, 0.1, 0.15])


def test_reward_and_cost_read_the_schedule_after_the_step(play):
    run = play(
        ShiftSpec("reward", "shift", {"shift": 1}, RAMP),
        ShiftSpec("cost", "shift", {"shift": 2}, RAMP),
        ShiftSpec("cost", "gauss", {"mu": 1, "sigma": 0}),
        ShiftSpec("cost", "uniform", {"low": 3, "high": 4, "info_key": "wear"}),
        steps=3,
        episodes=200,
        rewards=np.array([10.0, 20, 30]),
    )
    np.testing.assert_allclose(run.reward[0], [11, 21.5, 32])
    np.testing.assert_allclose(run.info["cost"][0], [3, 4, 5])
    assert stats.kstest(run.info["wear"].ravel(), stats.uniform(3, 1).cdf).pvalue > 1e-3
