"""Flax's modules and JAX functions become policies that a file holds."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

import mjxshift
from mjxshift import UsageError, import_policy, load_policy, save_policy
from mjxshift.policies.jax_import import policy_from_jax
from tests.toys import grid_of

OBS = np.array([0.3, -0.8, 1.5], np.float32)


class Actor(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.elu(nn.Dense(4)(x)))


def linen_pair():
    random, module = np.random.default_rng(0), Actor()
    like = jax.eval_shape(module.init, jax.random.key(0), OBS)
    return module, jax.tree.map(lambda x: random.normal(size=x.shape).astype(np.float32), like)


def boxes(**sizes):
    return gymnasium.spaces.Dict({k: gymnasium.spaces.Box(-9, 9, (n,)) for k, n in sizes.items()})


@pytest.mark.slow_except("pair")
@pytest.mark.parametrize("form", ["pair", "bound"])
def test_a_linen_module_is_saved_without_a_task(form, tmp_path):
    module, variables = linen_pair()
    save_policy((module, variables) if form == "pair" else module.bind(variables), tmp_path / "p")
    second, first = variables["params"].values()
    hidden = OBS @ first["kernel"] + first["bias"]
    expected = np.where(hidden > 0, hidden, np.expm1(hidden)) @ second["kernel"] + second["bias"]
    np.testing.assert_allclose(jax.jit(load_policy(tmp_path / "p"))(OBS), expected, rtol=1e-5)


@pytest.mark.slow
def test_an_nnx_module_is_saved_in_evaluation_mode_and_opens_without_flax(tmp_path, nnx):
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(3, 4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs), nnx.Linear(4, 1, rngs=rngs)
    module = nnx.Sequential(*layers)
    save_policy(module, tmp_path / "p", task="Pendulum-v1")
    assert not layers[1].deterministic
    code = "import sys; sys.modules.update(flax=None, onnx=None); import mjxshift, numpy; "
    code += f"print(mjxshift.load_policy('p')(numpy.array({OBS.tolist()}))[0])"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert float(printed) == pytest.approx(layers[2](layers[0](OBS)).item(), abs=1e-6)


@pytest.mark.slow
def test_a_pair_and_its_import_have_the_same_returns_and_gradients():
    module, variables = pair = linen_pair()
    imported = import_policy(pair, "Pendulum-v1")
    returns = [
        mjxshift.evaluate("Pendulum-v1", one, grid_of(), max_episode_steps=20)["nominal"].returns
        for one in (pair, imported)
    ]
    np.testing.assert_allclose(*returns, rtol=1e-4)
    slopes = [
        jax.jit(jax.jacrev(f))(OBS) for f in (imported.actor, lambda x: module.apply(variables, x))
    ]
    np.testing.assert_allclose(*slopes, rtol=1e-4)


@pytest.mark.slow
def test_a_memory_begins_as_it_was_given(tmp_path):
    def step(obs, memory):
        after = {"sum": memory["sum"] + obs[:1], "count": memory["count"] + 1}
        return after["sum"] / after["count"], after

    source = mjxshift.with_memory(step, {"sum": jnp.array([5.0]), "count": 1})
    save_policy(source, tmp_path / "p", task="Pendulum-v1")
    policy = load_policy(tmp_path / "p")
    act, memory = jax.jit(policy.act), policy.start(None)
    for count in (1, 2, 3):
        action, memory = act(OBS, memory, None)
        assert action[0] == pytest.approx((5 + 0.3 * count) / (1 + count))


@pytest.mark.slow
def test_a_policy_gets_the_entries_that_it_can_read():
    space = boxes(a=2, b=3, c=3)
    assert policy_from_jax(lambda obs: obs["c"] - obs["a"][0], space).obs_keys == ("a", "c")
    assert policy_from_jax(lambda obs: obs @ np.ones((2, 1)), space).obs_keys == ("a",)
    assert policy_from_jax(linen_pair(), space, None, "c").obs_keys == ("c",)
    with pytest.raises(UsageError, match=r"several entries.* b \(.*, c \("):
        policy_from_jax(linen_pair(), space)
    needs_batch = policy_from_jax(lambda obs: obs[:, 1:], space["b"])
    np.testing.assert_array_equal(needs_batch(OBS), OBS[1:])


@pytest.mark.parametrize(
    ("source", "task", "words"),
    [
        (jnp.tanh, "", "Name its task"),
        (Actor(), "", "holds no weights"),
        ((Actor(), {"Dense_0": {}}), "", "all its variables"),
        (np.tanh, "Pendulum-v1", "not a JAX function"),
        (lambda obs: obs @ np.ones(5), "Pendulum-v1", r"fails on an observation of the shape \(3,"),
        (mjxshift.host_policy(np.tanh), "Pendulum-v1", "holds code"),
    ],
)
def test_what_cannot_be_saved_says_what_to_do(source, task, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        save_policy(source, tmp_path / "p", task=task)
    assert not (tmp_path / "p").exists()
