"""Policy files, and the import of Stable-Baselines3's."""

import gymnasium
import jax
import numpy as np
import pytest
import safetensors.numpy

import mjxshift
from mjxshift.policies.bundled import FOLDER, bundled_policies

HOPPER = bundled_policies("Hopper-v5")["sb3"]


def test_a_policy_comes_back_as_it_was_saved(tmp_path):
    policy = mjxshift.load_policy(HOPPER).replace(activation="relu")
    mjxshift.save_policy(policy, tmp_path / "p.safetensors")
    opened = mjxshift.load_policy(tmp_path / "p.safetensors")
    assert jax.tree.structure(opened) == jax.tree.structure(policy)
    jax.tree.map(np.testing.assert_array_equal, opened, policy)
    with pytest.raises(mjxshift.UsageError, match="exists"):
        mjxshift.save_policy(policy, tmp_path / "p.safetensors")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a whole"),
        (HOPPER.read_bytes()[:-100], "not a whole"),
        (safetensors.numpy.save({"w": np.zeros(2)}), "not a whole"),
        (HOPPER.read_bytes().replace(b'version\\": 1', b'version\\": 9'), "upgrade"),
        (HOPPER.read_bytes().replace(b'"mlp', b'"xyz'), "damaged"),
    ],
    ids=range(5),
)
def test_a_truncated_or_foreign_file_is_refused(content, message, tmp_path):
    (tmp_path / "p.safetensors").write_bytes(content)
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.load_policy(tmp_path / "p.safetensors")


def test_the_bundled_policies_stay_small():
    assert sum(path.stat().st_size for path in FOLDER.glob("*.safetensors")) < 5e6


@pytest.mark.slow_except("SAC", "PPO-CartPole")
@pytest.mark.parametrize(
    ("algorithm", "task", "arguments"),
    [
        ("PPO", "Hopper-v5", {"net_arch": {"pi": [32, 16, 8], "vf": [5]}}),
        ("PPO", "CartPole-v1", {}),
        ("SAC", "Pendulum-v1", {"net_arch": [24]}),
        ("TD3", "Pendulum-v1", {"net_arch": [40, 30]}),
    ],
)
def test_an_imported_checkpoint_acts_as_its_own_predict(algorithm, task, arguments, tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make(task)]), clip_obs=2)
    model = getattr(sb3, algorithm)("MlpPolicy", env, policy_kwargs=arguments, seed=0)
    env.reset()
    seen = []
    for _ in range(100):
        env.step(np.array([env.action_space.sample()]))
        seen.append(env.get_original_obs()[0].astype(np.float32))
    model.save(tmp_path / "model.zip")
    env.save(tmp_path / "statistics.pkl")
    policy = mjxshift.import_sb3(tmp_path / "model.zip", tmp_path / "statistics.pkl")
    expected, _ = model.predict(env.normalize_obs(np.array(seen)), deterministic=True)
    np.testing.assert_allclose(jax.jit(jax.vmap(policy))(np.array(seen)), expected, atol=1e-5)
