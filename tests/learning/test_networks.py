"""Networks of a user's own, memory, and a critic that reads the shifts' draws."""

import dataclasses
import json
import subprocess
import sys

import flax.linen as nn
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.fingerprints import fingerprint
from mjxshift.learning.networks.bodies import body_of, definition_of
from tests.learning.toys import SMALL, Aim
from tests.toys import Countdown, shift

pytestmark = pytest.mark.slow

SMALL_SAC = {"num_envs": 16, "unroll": 4, "gradient_steps": 8, "batch_size": 32, "width": 32}
BRISK = {"gamma": 0, "learning_rate": 0.01}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recall(Aim):
    """The goal shows at the first step only, and only the last step counts."""

    def step(self, scene, action, physics):
        scene, outcome = super().step(scene, action, physics)
        return scene, mjxshift.Outcome(outcome.reward * (scene.t == 3))

    def observe(self, scene):
        return jnp.append(scene.data["goal"] * (scene.t == 0), scene.t)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pictured(Aim):
    """The goal is the brightness of a picture's two channels."""

    def observe(self, scene):
        return jnp.broadcast_to(scene.data["goal"], (4, 4, 2))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Paid(Countdown):
    """The action hardly matters beside the pay."""

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-0.001, 0.001, (1,))


class Convolution(nn.Module):
    @nn.compact
    def __call__(self, pictures):
        return nn.gelu(nn.Dense(16)(nn.Conv(4, (3, 3))(pictures).reshape(len(pictures), -1)))


def mean_return(task, policy):
    result = mjxshift.evaluate(task, policy, {"grid": [{"name": "nominal"}]}, 256)
    return result["nominal"].returns.mean()


def test_a_convolution_learns_and_its_file_acts_without_its_code(tmp_path):
    mjxshift.train(Pictured, network=Convolution(), steps=60_000, gamma=0, out=tmp_path, **SMALL)
    code = (
        "import sys, mjxshift, numpy as np;"
        "policy = mjxshift.load_policy('policy.safetensors');"
        "print(policy(np.broadcast_to(np.float32([0.5, -0.4]), (4, 4, 2))).tolist());"
        "assert 'flax' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), [0.5, -0.4], atol=0.1)


def test_sac_learns_with_an_nnx_module_and_leaves_it_as_it_was(nnx):
    class Normed(nnx.Module):
        def __init__(self):
            self.layer = nnx.Linear(2, 16, rngs=nnx.Rngs(0))
            self.norm = nnx.LayerNorm(16, epsilon=1.0, rngs=nnx.Rngs(0))

        def __call__(self, x):
            return nnx.silu(self.norm(self.layer(x)))

    module = Normed()
    run = mjxshift.train(Aim, "sac", network=module, steps=8_000, **BRISK, **SMALL_SAC)
    # Aiming at the middle costs 2/3 a step.
    assert mean_return(Aim, run.policy) > -0.2
    np.testing.assert_array_equal(module.layer.kernel[...], Normed().layer.kernel[...])


@pytest.mark.parametrize(
    "memory",
    [{"recurrent": "gru", "memory_size": 8}, {"network": nn.OptimizedLSTMCell(8)}],
    ids=["built-in", "own"],
)
def test_a_recurrent_policy_recalls_what_none_without_memory_can(memory, tmp_path):
    # With 6 steps to an update, half of the episodes span two.
    settings = SMALL | {"num_envs": 64, "unroll": 6, "learning_rate": 0.01}
    mjxshift.train(Recall, steps=60_000, out=tmp_path, **settings, **memory)
    # Without memory the best guess is 0, which costs 2/3.
    assert mean_return(Recall, mjxshift.load_policy(tmp_path / "policy.safetensors")) > -0.15


def test_learning_sees_the_probabilities_with_which_a_recurrent_policy_acted():
    settings = SMALL | {"unroll": 6, "learning_rate": 0, "initial_std": 1e-3}
    run = mjxshift.train(Recall, steps=500, recurrent="lstm", **settings)
    assert np.abs(run.progress["kl"]).max() < 1e-5


@pytest.mark.parametrize(("algo", "settings"), [("ppo", SMALL), ("sac", SMALL_SAC)])
def test_a_critic_that_reads_the_draws_explains_what_they_pay(algo, settings):
    drawn = [shift("dynamics", "uniform", param="pay", low=0, high=2)]
    blind, knowing = (
        mjxshift.train(Paid, algo, drawn, 8_000, critic_draws=sees, **BRISK, **settings)
        for sees in (False, True)
    )
    assert knowing.progress["value_loss"][-1] < 0.05 * blind.progress["value_loss"][-1]
    assert knowing.policy.obs_mean.shape == blind.policy.obs_mean.shape


def test_a_module_that_takes_the_batch_for_a_picture_still_keeps_the_lanes_apart():
    body = body_of(nn.Conv(4, (3, 3)), (8, 8))
    variables, x = body.init(jax.random.key(0)), jax.random.normal(jax.random.key(1), (5, 64))
    together, alone = (body.run(variables, rows, ())[0] for rows in (x, x[:1]))
    np.testing.assert_allclose(together[:1], alone, atol=1e-5)


def test_a_networks_digest_follows_its_definition_and_not_the_object(nnx):
    def digest(activation):
        network = nnx.Sequential(nnx.Linear(2, 4, rngs=nnx.Rngs(0)), activation)
        return fingerprint(definition_of(network)).digest

    assert digest(nnx.relu) == digest(nnx.relu) != digest(nnx.tanh)
    one, other, wider = (fingerprint(definition_of(nn.Dense(n))).digest for n in (4, 4, 5))
    assert one == other != wider


def test_a_network_that_cannot_serve_is_refused_before_the_training(tmp_path, nnx):
    with pytest.raises(mjxshift.UsageError, match=r"fails on .* the shape \(1, 2\)"):
        mjxshift.learner(Aim, network=nnx.Linear(3, 4, rngs=nnx.Rngs(0)))
    spectrum = nn.Sequential([nn.Dense(4), lambda x: jnp.fft.fft(x).real])
    with pytest.raises(mjxshift.UsageError, match="No file could hold"):
        mjxshift.train(Aim, network=spectrum, out=tmp_path / "run", **SMALL)
    assert not list(tmp_path.rglob("*.*"))
    run = mjxshift.train(Aim, network=spectrum, steps=128, **SMALL)
    assert run.policy({"goal": jnp.zeros(2)}).shape == (2,)


def test_seeds_of_a_recurrent_policy_train_side_by_side():
    learn = mjxshift.learner("CartPole-v1", steps=128, recurrent="gru", memory_size=4, **SMALL)
    policies, _ = jax.jit(jax.vmap(learn))(jax.random.split(jax.random.key(0), 2))
    first = jax.tree.map(lambda leaf: leaf[0], policies)
    action, memory = first.act(jnp.ones(4), first.start(None), None)
    assert int(action) in gymnasium.spaces.Discrete(2) and memory.shape == (4,)
