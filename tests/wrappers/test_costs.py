import json

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import mjxshift
from mjxshift import JointLimitCost, StackFrames, VelocityCost
from mjxshift.cli import application
from mjxshift.envs.spec import TaskSpec
from mjxshift.policies.provenance import Provenance, as_trained
from tests.toys import shift

NOISE = shift("observation", "gauss", sigma=5.0)
slow = pytest.mark.slow


def near_a_limit(env, info):
    joints = [env.model.joint(i) for i in range(env.model.njnt) if env.model.jnt_limited[i]]
    shares = [(env.data.qpos[j.qposadr[0]] - j.range[0]) / np.ptp(j.range) for j in joints]
    return min(shares) < 0.02 or max(shares) > 0.98


def speed(info):
    return np.hypot(info["x_velocity"], info["y_velocity"])


@pytest.mark.parametrize("prefix", ["gymnasium:", pytest.param("", marks=slow)])
@pytest.mark.parametrize(
    ("task", "cost", "oracle"),
    [
        ("HalfCheetah-v5", VelocityCost(0.3), lambda _, info: info["x_velocity"] > 0.3),
        ("Swimmer-v5", VelocityCost(0.7), lambda _, info: speed(info) > 0.7),
        ("Swimmer-v5", VelocityCost(0.2, forward=True), lambda _, info: info["x_velocity"] > 0.2),
        ("HalfCheetah-v5", JointLimitCost(0.02), near_a_limit),
    ],
    ids=["vertical", "planar", "forward", "joints"],
)
def test_the_cost_follows_from_gymnasium_s_own_numbers(prefix, task, cost, oracle):
    shifts = [NOISE, shift("cost", "shift", shift=0.25)]
    env = mjxshift.make(prefix + task, shifts=shifts, transforms=[cost], engine="auto")
    stock, found, expected = gymnasium.make(task).unwrapped, [], []
    env.reset(seed=0)
    stock.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1, 1, (40, *env.action_space.shape)):
        stock.set_state(np.array(env.unwrapped.data.qpos), np.array(env.unwrapped.data.qvel))
        expected.append(0.25 + oracle(stock, stock.step(action)[-1]))
        found.append(env.step(action)[-1]["cost"])
    assert found == expected and set(found) == {0.25, 1.25}


def test_a_task_that_reports_no_velocity_gives_that_of_its_free_joint():
    class Silent(gymnasium.Wrapper):
        def step(self, action):
            return *self.env.step(action)[:4], {}

    env = VelocityCost(0.3).wrap_hosted(Silent(gymnasium.make("Ant-v5")))
    env.reset(seed=0)
    steps = [env.step(action) for action in np.random.default_rng(0).uniform(-1, 1, (30, 8))]
    costs = [info["cost"] for *_, info in steps]
    assert costs == [np.hypot(*obs[13:15]) > 0.3 for obs, *_ in steps] and set(costs) == {0, 1}


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (["VelocityCost(1)"], "x_velocity"),
        (["JointLimitCost"], "limited hinge or slide"),
        ([mjxshift.AutoReset, "VelocityCost(1)"], "before AutoReset"),
        (["VelocityCost(-1)"], "must not be negative"),
        (["VelocityCost('fast')"], "'limit' must be a finite number"),
        (["VelocityCost"], "missing .* 'limit'"),
        (["VelocityCost(speed=1)"], "unexpected keyword argument 'speed'"),
        (["JointLimitCost(5)"], "a share of a joint's range"),
        (["VelocityCosts(1)"], "Unknown transform.*VelocityCost"),
        (["VelocityCost(limit=1"], "a Python call with plain values"),
        (["StackFrames(print())"], "a Python call with plain values"),
    ],
)
def test_it_refuses(transforms, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.load("Pendulum-v1", transforms=transforms)


def test_a_transform_may_be_given_as_it_is_typed():
    texts = [" mjxshift.VelocityCost(2)", "JointLimitCost", "StackFrames(3, axis=0)"]
    expected = VelocityCost(2.0), JointLimitCost(0.05), StackFrames(3, 0)
    assert TaskSpec.read("Hopper-v5", transforms=texts).transforms == expected
    assert TaskSpec.read("Hopper-v5", transforms=texts[0]).transforms == expected[:1]


@pytest.mark.parametrize(
    ("trained", "given", "used"),
    [
        ([StackFrames(2), VelocityCost(1)], [], [VelocityCost(1), StackFrames(2)]),
        ([VelocityCost(1), StackFrames(2)], [StackFrames(2)], [VelocityCost(1), StackFrames(2)]),
        ([VelocityCost(1)], [VelocityCost(2)], [VelocityCost(2)]),
        ([StackFrames(2)], [JointLimitCost()], [JointLimitCost(), StackFrames(2)]),
    ],
)
def test_a_task_gets_the_policy_s_costs_unless_it_is_given_some(trained, given, used):
    spec = TaskSpec.read("Hopper-v5", transforms=given)
    completed, warning = as_trained(spec, Provenance(transforms=tuple(trained)))
    assert list(completed.transforms) == used and warning is None


def test_an_environment_that_is_lent_with_the_cost_does_not_count_it_twice():
    spec = TaskSpec.read(VelocityCost(1).wrap_hosted(gymnasium.make("Hopper-v5")))
    assert as_trained(spec, Provenance(transforms=(VelocityCost(1),)))[0].transforms == ()


@slow
def test_a_run_s_cost_comes_back_in_its_evaluation_unless_another_is_given(tmp_path):
    """At a margin of almost a half every step costs. With none, the pole falls before one does."""
    task, run, grid = "InvertedPendulum-v5", tmp_path / "run", tmp_path / "grid.json"
    attack = shift("observation", "adversarial", eps=0.01)
    grid.write_text(json.dumps({"episodes": 4, "grid": [{"name": "it", "shifts": [attack]}]}))

    def command(*words):
        result = CliRunner().invoke(application(), list(map(str, words)))
        assert result.exit_code == 0, result.exception

    def columns(out, *options):
        command("evaluate", task, "--policy", run, "--grid", grid, "--out", out, *options)
        return mjxshift.load_result(out)["it"].columns

    sizes = ["--steps", "1", "--set", "optimizer=adam", "--set", "depth=0"]
    command("train", task, "--transform", "JointLimitCost(0.4999999)", *sizes, "--out", run)
    own = columns(tmp_path / "own")
    assert own["cost"].tolist() == own["length"].tolist()
    assert not columns(tmp_path / "other", "--transform", "JointLimitCost(0)")["cost"].any()
