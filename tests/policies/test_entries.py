"""A policy that takes one array, on a task whose observation is a dict."""

import dataclasses
import json

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError
from mjxshift.cli import main
from mjxshift.evaluation.evaluate import Evaluation, grid_for
from mjxshift.evaluation.run.identity import RunIdentity
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.evaluation.video.select import replay_of_result
from mjxshift.policies.entries import entry_of
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.mlp import MlpPolicy
from tests.policies.onnx_models import linear, saved

NOMINAL = {"episodes": 2, "grid": [{"name": "nominal"}]}
ACTIONS = gymnasium.spaces.Box(-100, 100, (1,))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gauges(mjxshift.Task):
    """One step, which earns the action. Its entries add up to 2, 6 and 9."""

    max_episode_steps: int = 1

    def constants(self):
        return {"pay": 1.0}

    def action_space(self, mj_model):
        return ACTIONS

    def reset(self, scene, key, start, physics):
        return scene

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(scene.model["pay"] * action[0], False, {})

    def observe(self, scene):
        return {"state": jnp.ones(2), "observation": jnp.full(3, 2.0), "true": jnp.full(3, 3.0)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnArgument(Gauges):
    observation: str = "state"

    def observe(self, scene):
        return super().observe(scene)[self.observation]


def mlp(size):
    ones = np.ones((size, 1), np.float32)
    return MlpPolicy((ones,), (0.0,), 0.0, 1.0, np.inf, ACTIONS.low, ACTIONS.high)


def summing(size):
    return linear(size, 1, w=np.ones((size, 1)))


KINDS = {
    "graph": lambda size: mjxshift.import_policy(summing(size)),
    "mlp": mlp,
    "frames": lambda size: FrameStackPolicy(mlp(2 * size), np.zeros(size, np.float32), 2),
    "function": lambda size: lambda obs: obs @ jnp.ones((size, 1)),
    "memory": lambda size: mjxshift.with_memory(lambda obs, m: (obs @ jnp.ones((size, 1)), m), 0.0),
    "host": lambda size: mjxshift.host_policy(lambda obs: obs @ np.ones((size, 1))),
}


@pytest.fixture(scope="module")
def space():
    return mjxshift.load(Gauges).observation_space


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_single_entry_of_its_size_is_taken_unasked(kind, space):
    assert entry_of(fitted_policy(KINDS[kind](2), space, ACTIONS)) == "state"
    with pytest.raises(
        UsageError, match=r"several .*: observation \(3\), true \(3\).*--observation"
    ):
        fitted_policy(KINDS[kind](3), space, ACTIONS)
    with pytest.raises(UsageError, match=r"state \(2\), true \(3\)"):
        fitted_policy(KINDS[kind](7), space, ACTIONS)


def test_a_policy_that_takes_the_whole_dict_keeps_it(space):
    for policy in (mlp(8), lambda obs: jax.tree.leaves(obs)[0][:1]):
        assert entry_of(fitted_policy(policy, space, ACTIONS)) == ""


@pytest.mark.slow_except("host")
@pytest.mark.parametrize("kind", ["graph", "frames", "memory", "host"])
def test_the_result_is_that_of_the_entry_which_it_names(kind):
    for size, given, entry, total in ((2, None, "state", 2), (3, "true", "true", 9)):
        result = mjxshift.evaluate(Gauges, KINDS[kind](size), NOMINAL, observation=given)
        assert (result.run.observation, *result["nominal"].returns) == (entry, total, total)


@pytest.mark.slow_except("function")
@pytest.mark.parametrize("kind", ["function", "graph"])
def test_an_attack_aims_at_the_entry(kind):
    """Left to itself it would take the entry `observation`, which this policy does not read."""
    attack = {"target": "observation", "mode": "adversarial", "params": {"eps": 0.25}}
    grid = {"episodes": 4, "grid": [{"name": "attack", "shifts": [attack]}]}
    returns = mjxshift.evaluate(Gauges, KINDS[kind](2), grid)["attack"].returns
    np.testing.assert_allclose(np.abs(returns - 2), 0.5, rtol=1e-5)


class HostedGauges(gymnasium.Env):
    action_space = ACTIONS
    observation_space = gymnasium.spaces.Dict(
        {name: gymnasium.spaces.Box(0, 9, (size,)) for name, size in (("a", 2), ("b", 3))}
    )

    def reset(self, *, seed=None, options=None):
        return {"a": np.ones(2, np.float32), "b": np.full(3, 2, np.float32)}, {}

    def step(self, action):
        return self.reset()[0], float(action[0]), True, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["graph", "host"])
def test_a_hosted_task_gives_the_entry_too(kind):
    for given in (None, "b"):
        result = mjxshift.evaluate(HostedGauges, KINDS[kind](3), NOMINAL, observation=given)
        assert (result.run.observation, *result["nominal"].returns) == ("b", 6, 6)


def test_a_wrong_choice_is_refused():
    with pytest.raises(UsageError, match="Unknown observation entry 'stat'"):
        mjxshift.evaluate(Gauges, mlp(2), NOMINAL, observation="stat")
    with pytest.raises(UsageError, match=r"takes 2 observations .* has 3"):
        mjxshift.evaluate(Gauges, mlp(2), NOMINAL, observation="true")
    with pytest.raises(UsageError, match="does not observe a dict"):
        mjxshift.evaluate("Pendulum-v1", mlp(3), NOMINAL, observation="state")
    with pytest.raises(UsageError, match="reads the entries state, true by their names"):
        two = mlp(5).replace(obs_keys=("state", "true"))
        mjxshift.evaluate(Gauges, two, NOMINAL, observation="state")


@pytest.mark.parametrize(
    ("task", "is_its_own"),
    [
        (OwnArgument, True),
        (lambda **kwargs: OwnArgument(**kwargs), True),
        (lambda **kwargs: Gauges(**kwargs), False),
        (lambda **dropped: Gauges(), False),
    ],
)
def test_a_task_keeps_an_argument_of_that_name(task, is_its_own):
    variants = TaskVariants(task, {}, "auto", observation="true")
    expected = ({"observation": "true"}, None) if is_its_own else ({}, "true")
    assert (variants.task_args, variants.observation) == expected


@pytest.mark.slow
def test_a_run_goes_on_only_with_the_same_weights_and_entry(tmp_path):
    def identity(made, entry):
        variants = TaskVariants(Gauges, {}, "auto", observation=entry)
        grid = grid_for(variants, NOMINAL, None, None)
        one = Evaluation(variants, saved(made, tmp_path / "p.onnx"), grid)
        return RunIdentity(one.info, one._policy, variants, grid, None)

    stored = json.loads(json.dumps(identity(summing(3), "true").header))
    assert not any(identity(summing(3), "true").differences(stored).certain)
    assert identity(linear(3, 1), "true").differences(stored).certain == ["policy"]
    assert identity(summing(3), "observation").differences(stored).certain == ["observation entry"]


@pytest.mark.slow
def test_the_commands_take_an_onnx_file_and_name_the_entry(tmp_path, capsys, monkeypatch):
    def run(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(list(arguments))
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    task, choice = "tests.policies.test_entries:Gauges", ["--observation", "true"]
    saved(summing(3), "p.onnx")
    (tmp_path / "grid.json").write_text(json.dumps(NOMINAL))
    printed = run("evaluate", task, "--policy", "p.onnx", "--grid=grid.json", "--out=r", *choice)
    assert "p.onnx (reads true)" in printed
    assert "p.onnx (reads true)" in (tmp_path / "r/report.html").read_text("utf-8")
    result = mjxshift.load_result("r")
    replay = replay_of_result(result, None, None, None, {})
    assert (result.run.observation, replay.run.observation, replay.recorded) == ("true", "true", 9)
    printed = run("search", task, "--policy", "p.onnx", "--vary=pay=1:0", "--episodes=2", *choice)
    assert "(reads true)" in printed and "Nominal return: 9" in printed
    assert "entry true" in run("import", "p.onnx", "--task", task, *choice)
    again = mjxshift.evaluate(task, "p.safetensors", NOMINAL).run
    assert (again.observation, again.policy_digest) == ("true", result.run.policy_digest)
    run("compare", "p.onnx", "p.safetensors", "--task", task, "--grid=grid.json", *choice)
    assert "p.onnx reads the observation's entry true" in run("compare", "r", "p.onnx", *choice)
