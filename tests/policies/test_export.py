"""Exported policies, as ONNX Runtime alone runs them."""

import gymnasium
import jax
import numpy as np
import pytest

import mjxshift
from mjxshift import UsageError, export_onnx, import_policy, load_policy
from mjxshift.cli import main
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.provenance import Provenance, provenance_of, with_provenance

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

RANDOM = np.random.default_rng(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.onnx"


def drawn(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def network(inputs, outputs=1, **fields):
    weights, biases = (drawn(inputs, 4) / 3, drawn(4, outputs) / 3), (drawn(4), drawn(outputs))
    bounds = {"low": np.full(outputs, -2.0), "high": np.full(outputs, 2.0)}
    return MlpPolicy(weights, biases, drawn(inputs), 1 + drawn(inputs) ** 2, 5.0, **bounds | fields)


def player(path):
    """Returns a function of one observation, which keeps the memory as the manual says."""
    session = onnxruntime.InferenceSession(path)
    types = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(uint8)": np.uint8}
    given = {x.name: np.zeros((1, *x.shape[1:]), types[x.type]) for x in session.get_inputs()}
    remembered = [name for name in given if name.startswith("memory_")]

    def act(obs):
        for name, value in (obs if isinstance(obs, dict) else {"obs": obs}).items():
            if name in given:
                given[name][0] = value
        action, *memory = session.run(None, given)
        given.update(zip(remembered, memory, strict=True))
        return action[0]

    return act


def test_a_robots_policy_has_playgrounds_interface(path):
    policy = network(48, 12, obs_keys=("state",), activation="elu", head="squash")
    export_onnx(with_provenance(policy, Provenance("Robot-v0", {"gain": 2})), path)
    session, batch = onnxruntime.InferenceSession(path), drawn(5, 48)
    assert [(x.name, x.shape) for x in session.get_inputs()] == [("obs", ["batch", 48])]
    expected = jax.jit(jax.vmap(policy))({"state": batch})
    found = session.run(["continuous_actions"], {"obs": batch})[0]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    model = onnx.load(path)
    assert (model.ir_version, model.opset_import[0].version) == (7, 13)
    operators = "Sub Div Max Min MatMul Add Elu MatMul Add Tanh Add Div Mul Add"
    assert [node.op_type for node in model.graph.node] == operators.split()

    back = import_policy(path)
    found = jax.jit(jax.vmap(back))({"other": drawn(5, 48), "state": batch})
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert provenance_of(back) == Provenance("Robot-v0", {"gain": 2})
    with pytest.raises(UsageError, match="exists"):
        export_onnx(policy, path)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "floor"), [("Hopper-v5", 2500), ("CartPole-v1", 475)])
def test_a_bundled_policy_gets_its_return_in_plain_gymnasium(task, floor, path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["export", task, "--out", str(path)])
    assert "Input obs: float32 (batch, " in capsys.readouterr().out
    env, act, returns = gymnasium.make(task), player(path), np.zeros(3)
    for seed in range(3):
        (obs, _), ends = env.reset(seed=seed), ()
        while not any(ends):
            obs, reward, *ends, _ = env.step(act(obs))
            returns[seed] += reward
    assert np.median(returns) > floor


@pytest.mark.slow
def test_a_frame_stack_begins_with_its_blank(path):
    inner, blank, seen = network(6), drawn(2), drawn(4, 2)
    export_onnx(FrameStackPolicy(inner, blank, 3), path)
    act, back, frames = player(path), import_policy(path), [blank, blank, *seen]
    memory = back.start(None)
    for step, obs in enumerate(seen):
        expected = jax.jit(inner)(np.concatenate(frames[step : step + 3]))
        again, memory = jax.jit(back.act)(obs, memory, None)
        np.testing.assert_allclose([act(obs), again], [expected] * 2, atol=1e-5)


@pytest.mark.slow
def test_transforms_go_into_the_graph_or_are_named(path):
    transforms = mjxshift.StackFrames(2), mjxshift.RescaleAction(0, 1)
    inner, seen = network(6, low=np.zeros(1), high=np.ones(1), head="squash"), drawn(3, 3)
    export_onnx(with_provenance(inner, Provenance("Pendulum-v1", transforms=transforms)), path)
    act = player(path)
    for before, obs in zip([seen[0], *seen], seen, strict=False):
        np.testing.assert_allclose(act(obs), 4 * inner(np.stack([before, obs])) - 2, atol=1e-5)
    assert provenance_of(import_policy(path)).transforms == ()

    unknown = with_provenance(inner, Provenance("Mine", transforms=transforms))
    with pytest.warns(UserWarning, match=r"StackFrames.*RescaleAction.*does not hold"):
        export_onnx(unknown, path, overwrite=True)
    assert provenance_of(import_policy(path)).texts == provenance_of(unknown).texts


@pytest.mark.slow
def test_a_discretised_action_comes_as_its_level(path):
    levels, bounds = np.array([-2.0, 0.5, 2.0]), {"low": np.zeros(1, int), "high": np.full(1, 2)}
    policy, batch = network(3, 3, head="choice", choices=(3,), **bounds), 9 * drawn(20, 3)
    export_onnx(policy.replace(levels=levels), path)
    found = onnxruntime.InferenceSession(path).run(["continuous_actions"], {"obs": batch})[0]
    np.testing.assert_array_equal(found, levels[jax.jit(jax.vmap(policy))(batch)])


@pytest.mark.slow
def test_the_vision_policy_takes_its_most_likely_choice(path):
    with pytest.warns(UserWarning, match="most likely"):
        export_onnx("ObjectNav-v0", path)
    policy = load_policy(bundled_policies("ObjectNav-v0")["default"])
    # Beside logits this large, the draw decides nothing.
    sure = policy.replace(offset=1e6 * policy.offset, scale=1e6 * policy.scale)
    act, own, key = player(path), jax.jit(sure.act), jax.random.key(0)
    space, memory = mjxshift.load("ObjectNav-v0").observation_space, policy.start(key)
    space.seed(0)
    for _ in range(10):
        obs = space.sample()
        expected, memory = own(obs, memory, key)
        assert act(obs) == expected


def test_a_policy_that_shows_too_little_is_refused(path):
    with pytest.raises(UsageError, match="Name its task"):
        export_onnx(network(4, obs_keys=("a", "b")), path)
    with pytest.raises(UsageError, match="no bundled policy"):
        export_onnx("Ant-v5", path)
    assert not path.exists()
