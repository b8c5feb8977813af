"""PPO's scheduled exploration, which is a robot's default."""

import math

import numpy as np
import pytest

import mjxshift
from tests.learning.toys import SMALL, Aim
from tests.quick import unoptimised  # noqa: F401


class Robot(Aim):
    is_robot = True


@pytest.mark.slow
def test_the_deviation_falls_geometrically():
    # With these the learnt deviation would shoot up, and the policy's mean stays at the centre.
    settings = SMALL | {"num_envs": 1024, "entropy": 100, "learning_rate": 1e-5}
    run = mjxshift.train(
        Aim(max_episode_steps=1),
        steps=6 * 8192,
        start={"goal": [0, 0.5]},
        initial_std=0.3,
        final_std=0.1,
        optimizer="adam",
        **settings,
    )
    stds = 0.3 / 3 ** (np.arange(6) / 6)
    entropy = np.log(2 * math.pi * math.e * stds**2)
    np.testing.assert_allclose(run.progress["entropy"], entropy, atol=1e-5)
    # A step costs the variance of actions with the radii 1 and 1.5.
    np.testing.assert_allclose(run.progress["mean_return"], -3.25 * stds**2, rtol=0.06)


def test_only_a_robot_with_continuous_actions_has_the_schedule_by_default():
    choices = [mjxshift.ActionDiscretizer(3)]
    assert mjxshift.learner(Robot).settings.final_std
    for other in (
        mjxshift.learner(Aim),
        mjxshift.learner(Robot, final_std=None),
        mjxshift.learner(Robot, transforms=choices),
    ):
        assert other.settings.final_std is None
    with pytest.raises(mjxshift.UsageError, match="'final_std' is for continuous actions"):
        mjxshift.learner(Robot, transforms=choices, final_std=0.1)
