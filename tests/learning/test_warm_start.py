"""A run that begins with what another has learnt."""

import dataclasses
import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest
import safetensors.numpy

import mjxshift
from mjxshift.envs.spec import TaskSpec
from mjxshift.learning.checkpoints import by_name
from mjxshift.learning.kept import KeptState, learnt_arrays
from mjxshift.learning.train import Training
from mjxshift.learning.warm_start import _fitting
from mjxshift.policies.bundled import bundled_policies
from tests.learning.drift import Drift, DriftingFunction
from tests.learning.toys import GAIN, SMALL, Aim

pytestmark = pytest.mark.slow

OFF_POLICY = {"num_envs": 16, "unroll": 8, "width": 16, "depth": 1, "gradient_steps": 4}
GOALS = {"goal": np.random.default_rng(0).uniform(-1, 1, (32, 2)).astype(np.float32)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FarAim(Aim):
    """Its observations lie far from those of `Aim`."""

    def observe(self, scene):
        return {"goal": scene.data["goal"] + 1}


class Named(nn.Module):
    """Its layer has a name that attention gives one."""

    width: int

    @nn.compact
    def __call__(self, x):
        return nn.tanh(nn.Dense(self.width, name="key")(x))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    out = tmp_path_factory.mktemp("source")
    return mjxshift.train(Aim, steps=128 * 20, out=out, keep_every=1280, **SMALL)


def begun(warm_start, algo="ppo", task=Aim, transforms=(), **settings):
    """Returns the first policy of a run, and by name what it takes; all else is zeros."""
    spec = TaskSpec.read(task, shifts=GAIN if task is Aim else (), transforms=transforms)
    job = Training(spec, None, algo, 256, 1, settings or SMALL, warm_start)
    leaves = job._warm_start.applied(job._compiled.zeros())
    return job._compiled.policy(leaves), by_name(job._compiled.as_tree(leaves))


def assert_acts_alike(one, other):
    np.testing.assert_allclose(jax.vmap(one)(GOALS), jax.vmap(other)(GOALS), atol=1e-6)


def test_a_kept_state_brings_the_critic_and_no_counter(source):
    policy, state = begun(source.folder)
    kept = safetensors.numpy.load_file(source.folder / "checkpoints/2560/state.safetensors")
    assert_acts_alike(policy, source.policy)
    for name in (
        ".params['critic']['layer0']['kernel']",
        ".value_moments.mean",
        ".params['log_std']",
    ):
        np.testing.assert_array_equal(state[name], kept[name])
    assert state[".updates"] == 0 and not [name for name in kept if "lanes" in name]

    earlier = source.folder / "checkpoints/1280"
    policy, state = begun(earlier, **SMALL, initial_std=2.0)
    assert_acts_alike(policy, mjxshift.load_policy(earlier / "policy.safetensors"))
    assert not state[".params['log_std']"].any()


def test_a_policy_alone_is_taken_up_and_its_statistics_hold(source, tmp_path):
    file = shutil.copy(source.folder / "policy.safetensors", tmp_path / "mine")
    assert_acts_alike(begun(file)[0], source.policy)
    after = mjxshift.train(FarAim, steps=128, warm_start=file, **SMALL).policy
    # The first batch lies about 1 away, and would by itself set the mean.
    np.testing.assert_allclose(after.obs_mean - source.policy.obs_mean, 0.01, atol=0.003)


def test_sac_begins_with_a_policy_or_with_a_state_without_the_replay_memory(tmp_path):
    run = mjxshift.train(Aim, "sac", steps=128 * 40, out=tmp_path, keep_every=10**6, **OFF_POLICY)
    file = tmp_path / "checkpoints/5120/state.safetensors"
    kept, critic = safetensors.numpy.load_file(file), ".agent.target[1]['layer0']['kernel']"
    assert file.stat().st_size < 10_000
    for source, has_critic in ((run, True), (run.policy, False)):
        policy, state = begun(source, "sac", **OFF_POLICY)
        assert_acts_alike(policy, run.policy)
        assert np.array_equal(state[critic], kept[critic]) == has_critic


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_bundled_policys_choices_are_taken_up(algo):
    policy = begun("default", algo, "CartPole-v1", activation="relu")[0]
    bundled = mjxshift.load_policy(bundled_policies("CartPole-v1")["default"])
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, 1e-6), policy, bundled)


def test_a_users_learner_and_a_users_network_begin_with_their_kept_state(tmp_path):
    run = mjxshift.train(Aim, DriftingFunction, steps=256, out=tmp_path / "a", keep_every=999)
    again = mjxshift.train(Aim, DriftingFunction, steps=128, seed=1, warm_start=run)
    # The phase is a whole number, so it begins anew.
    step = np.sin(2 * np.arange(1, 5)).reshape(2, 2) / 10
    expected = jax.vmap(run.policy)(GOALS) + GOALS["goal"] @ step
    np.testing.assert_allclose(jax.vmap(again.policy)(GOALS), expected, atol=1e-6)

    own = {"num_envs": 4, "unroll": 8, "epochs": 1, "optimizer": "adam", "network": Named(4)}
    watched = {"keep_every": 999, "eval_grid": {"grid": [{"name": "nominal"}]}}
    run = mjxshift.train(Aim, steps=64, out=tmp_path / "b", **watched, **own)
    assert_acts_alike(begun(run, **own)[0], run.policy)
    with pytest.raises(mjxshift.UsageError, match=r"\['key'\].* has the shape \(4,\) there"):
        begun(run, **own | {"network": Named(5)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (SMALL | {"width": 8}, r"hidden layers \[16\] with tanh.*Set depth=1, width=16"),
        (SMALL | {"activation": "relu"}, "activation=tanh"),
        ({"algo": "sac", **OFF_POLICY}, "the policy clips its actions"),
        ({"task": "Pendulum-v1"}, "takes 2 observations"),
        ({"transforms": [mjxshift.RescaleAction(-3, 3)]}, "Give the transforms"),
    ],
)
@pytest.mark.filterwarnings("ignore:The policy was trained to act")
def test_what_does_not_fit_is_refused_with_the_cause(source, arguments, message):
    with pytest.raises(mjxshift.UsageError, match=f"The warm start from .*{message}"):
        begun(source.folder, **arguments)


def test_a_source_that_cannot_serve_is_named(source, tmp_path):
    copy = shutil.copytree(source.folder, tmp_path / "copy")
    with pytest.raises(mjxshift.UsageError, match="would replace its own warm start"):
        mjxshift.train(Aim, warm_start=copy / "checkpoints/1280", out=copy, overwrite=True, **SMALL)
    with pytest.raises(mjxshift.UsageError, match="this kind of policy alone"):
        begun(lambda obs: obs["goal"])
    (copy / "checkpoints/1280/state.safetensors").write_bytes(b"cut")
    with pytest.raises(mjxshift.UsageError, match=r"Cannot read .*state\.safetensors"):
        begun(copy / "checkpoints/1280")
    (copy / "policy.safetensors").rename(copy / "checkpoint.safetensors")
    with pytest.raises(mjxshift.UsageError, match=r"unfinished.*such as .*2560"):
        begun(copy)


def test_it_is_part_of_the_runs_identity_wherever_its_files_lie(tmp_path):
    def train(warm_start, **options):
        out = tmp_path / "run"
        return mjxshift.train(Aim, Drift, steps=256, out=out, warm_start=warm_start, **options)

    source = mjxshift.train(Aim, Drift, steps=256, out=tmp_path / "source", keep_every=128)
    with pytest.raises(ZeroDivisionError):
        train(source.folder, callback=lambda now: 1 / 0)
    for other in (None, source.folder / "checkpoints/128"):
        with pytest.raises(mjxshift.UsageError, match=r"differs in: warm_start\."):
            train(other)
    assert "warm_start" in train(shutil.copytree(source.folder, tmp_path / "moved")).config
    assert "warm_start" not in source.config


def test_a_methods_own_state_is_taken_whole_and_only_by_the_same_method():
    def state(bounds, critic):
        layer = {"kernel": np.ones((critic, 4)), "bias": np.ones(4)}
        extra = {"bounds": np.ones(bounds), "counts": np.ones(3, int)}
        return learnt_arrays({"critic": layer, "extra": extra, "step": np.int32(7)})

    def taken(shapes, method="same"):
        return sorted(
            name[2] for name in _fitting(KeptState(state(2, 5), "same"), shapes, method)[0]
        )

    assert taken(state(2, 5)) == ["c", "c", "e", "e"]
    assert taken(state(2, 5), "other") == taken(state(3, 5)) == ["c", "c"]
    assert taken(state(2, 6)) == ["e", "e"]
