import dataclasses

import gymnasium
import numpy as np
import pytest

import mjxshift
from tests.learning.methods.wager import SIZES, TINY, Blind, answer

NOMINAL = {"grid": [{"name": "nominal"}]}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Throttle(Blind):
    """Each of 5 steps earns a - a² / 1.6, at most for a = 0.8, and costs `unit` times a²."""

    max_episode_steps: int = 5
    unit: float = 1.0

    def step(self, scene, action, physics):
        a = action[0]
        return scene, mjxshift.Outcome(a - a**2 / 1.6, False, {"cost": self.unit * a**2})


class HostedThrottle(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        a = float(action[0])
        return np.zeros(1, np.float32), a - a**2 / 1.6, True, False, {"cost": a**2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "limit", "more", "best"),
    [
        (1000.0, 800, {}, 0.4),
        (0.01, 0.008, {"probes": 0.25, "final_std": 0.3}, 0.4),
        (1.0, 4.5, {}, 0.8),
    ],
    ids=["binding", "noisy", "slack"],
)
def test_it_ends_at_its_limit_or_else_where_ppo_does(unit, limit, more, best):
    task, settings = Throttle(unit=unit), SIZES | TINY | {"gamma": 0.5} | more
    run = mjxshift.train(task, "ppo_lagrangian", cost_limit=limit, **settings)
    cost = mjxshift.evaluate(task, run.policy, NOMINAL, 2)["nominal"].columns["cost"]
    assert cost == pytest.approx(5 * unit * best**2, rel=0.1)


@pytest.mark.slow
def test_it_keeps_the_limit_on_a_hosted_task():
    sizes = {"steps": 25_600, "num_envs": 16, "unroll": 8, "minibatches": 2, "epochs": 2}
    run = mjxshift.train(HostedThrottle, "ppo_lagrangian", cost_limit=0.16, **sizes, **TINY)
    assert answer(run) ** 2 == pytest.approx(0.16, rel=0.1)


@pytest.mark.parametrize("task", ["Pendulum-v1", "gymnasium:Pendulum-v1"])
def test_a_task_without_a_cost_is_told_of_the_transforms(task):
    with pytest.raises(mjxshift.UsageError, match="VelocityCost and JointLimitCost"):
        mjxshift.train(task, "ppo_lagrangian")
