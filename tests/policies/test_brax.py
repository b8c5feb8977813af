"""Brax's policies, against Brax's own deterministic inference function."""

import functools
import json
import shutil

import jax
import numpy as np
import pytest
from flax import linen as nn

from mjxshift import UsageError, import_policy, load_policy
from mjxshift.cli import main
from mjxshift.policies.find import find_policy
from mjxshift.policies.jax_import import policy_from_brax

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
SIZES = {"privileged_state": (7,), "state": (5,)}


def trained(algorithm, sizes, folder=None, factory=None, **settings):
    """Returns `make_inference_fn` and parameters as `train` does, and saves them as it does."""
    statistics = pytest.importorskip("brax.training.acme.running_statistics")
    networks = pytest.importorskip(f"brax.training.agents.{algorithm}.networks")
    factory = functools.partial(
        factory or getattr(networks, f"make_{algorithm}_networks"), **settings
    )
    network = factory(sizes, 2, preprocess_observations_fn=statistics.normalize)
    like = jax.eval_shape(network.policy_network.init, jax.random.key(0))
    weights = jax.tree.map(lambda x: RANDOM.normal(0, 0.4, x.shape).astype(np.float32), like)
    numbers = {k: v for k, v in sizes.items() if len(v) == 1} if isinstance(sizes, dict) else sizes
    mean = observed(numbers)
    std = jax.tree.map(lambda x: 1 + x * x, mean)
    normaliser = statistics.init_state(mean).replace(mean=mean, std=std)
    parameters = (normaliser, weights, weights)[: 3 if algorithm == "ppo" else 2]
    if folder:
        checkpoint = pytest.importorskip(f"brax.training.agents.{algorithm}.checkpoint")
        checkpoint.save(
            folder, 1000, parameters, checkpoint.network_config(sizes, 2, True, factory)
        )
    return networks.make_inference_fn(network), parameters


def observed(sizes):
    if isinstance(sizes, dict):
        return {name: observed(size) for name, size in sizes.items()}
    return RANDOM.normal(size=sizes).astype(np.float32)


def assert_same(policy, make, parameters, sizes):
    obs = observed(sizes)
    expected = jax.jit(make(parameters, deterministic=True))(obs, jax.random.key(0))[0]
    np.testing.assert_allclose(jax.jit(policy)(obs), expected, atol=1e-5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "checkpoints/000000000010").mkdir(parents=True)
    (folder / "checkpoints/000000000010/ppo_network_config.json").write_text("{}")
    settings = {"policy_hidden_layer_sizes": (6, 4), "policy_obs_key": "privileged_state"}
    return folder, *trained("ppo", SIZES, folder / "checkpoints", activation=nn.elu, **settings)


def test_the_newest_checkpoint_of_a_run_is_imported(run, tmp_path):
    folder, *source = run
    with pytest.raises(SystemExit, match="0"):
        main(["import", str(folder), "--out", str(tmp_path / "p.safetensors")])
    policy = load_policy(tmp_path / "p.safetensors")
    assert policy.obs_keys == ("privileged_state",)
    assert_same(policy, *source, SIZES)
    assert_same(find_policy(folder / "checkpoints/000000001000", "")[0], *source, SIZES)


def test_a_checkpoint_that_does_not_fit_its_configuration_is_refused(run, tmp_path):
    with pytest.raises(UsageError, match="not a whole Brax checkpoint"):
        import_policy(run[0] / "checkpoints/000000000010")
    folder = shutil.copytree(run[0] / "checkpoints/000000001000", tmp_path / "copy")
    config = json.loads((folder / "ppo_network_config.json").read_text())
    changes = {"do not fit": {"policy_hidden_layer_sizes": [6]}, "activation": {"activation": "x"}}
    for words, change in changes.items():
        changed = config | {"network_factory_kwargs": config["network_factory_kwargs"] | change}
        (folder / "ppo_network_config.json").write_text(json.dumps(changed))
        with pytest.raises(UsageError, match=words):
            import_policy(folder)


def test_an_inference_function_that_samples_gives_its_mode(run):
    _, make, parameters = run
    with pytest.warns(UserWarning, match="samples its actions"):
        assert_same(import_policy(jax.jit(make(parameters))), make, parameters, SIZES)


@pytest.mark.parametrize("settings", [{}, {"distribution_type": "normal", "noise_std_type": "log"}])
def test_bare_parameters_say_what_is_assumed(settings):
    make, parameters = trained("ppo", SIZES, policy_hidden_layer_sizes=(4,), **settings)
    with pytest.warns(UserWarning, match=r"activation is swish.*normalize_observations.*'state'"):
        assert_same(import_policy(parameters), make, parameters, SIZES)


def test_sac(tmp_path):
    settings = {"hidden_layer_sizes": (4, 4), "policy_network_layer_norm": True}
    make, parameters = trained("sac", 5, tmp_path, **settings)
    assert_same(import_policy(tmp_path), make, parameters, 5)
    with pytest.raises(UsageError, match="do not record their activation"):
        import_policy(parameters)
    with pytest.warns(UserWarning, match="assumed that normalize_observations"):
        assert_same(import_policy(parameters, activation="relu"), make, parameters, 5)


def test_a_checkpoint_with_pictures(tmp_path):
    factory = pytest.importorskip(
        "brax.training.agents.ppo.networks_vision"
    ).make_ppo_networks_vision
    sizes = {"pixels/view": (8, 8, 3), "state": (5,)}
    settings = {"cnn_output_channels": (2,), "cnn_kernel_size": (3,), "cnn_stride": (2,)}
    settings |= {"policy_hidden_layer_sizes": (4,), "policy_obs_key": "state"}
    source = trained("ppo", sizes, tmp_path, factory, cnn_activation="relu", **settings)
    with pytest.raises(UsageError, match="size of its picture"):
        import_policy(tmp_path)
    assert_same(policy_from_brax(tmp_path, observed(sizes)), *source, sizes)
