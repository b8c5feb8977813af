"""Models of Stable-Baselines3 that are more than an MLP are imported, and converted when live."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import mjxshift
from mjxshift import UsageError
from tests.policies.test_sb3 import (
    ENTRIES,
    NOMINAL,
    SEEDS,
    VECTOR,
    Noise,
    assert_same,
    normalize,
    own_returns,
    returns,
    saved,
    sb3,
    stack,
    through_a_file,
    torch,
    trained,
    vec,
)
from tests.toys import grid_of

contrib = pytest.importorskip("sb3_contrib")

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ATTACK = [{"target": "observation", "mode": "adversarial", "params": {"eps": 0.3}}]


def recurrent(*wrappers, make=Noise, **network):
    env = vec.DummyVecEnv([make])
    for wrapper in wrappers:
        env = wrapper(env)
    is_dict = isinstance(env.observation_space, gymnasium.spaces.Dict)
    kind = "MultiInputLstmPolicy" if is_dict else "MlpLstmPolicy"
    settings = {"net_arch": [8], "lstm_hidden_size": 6} | network
    model = contrib.RecurrentPPO(
        kind, env, n_steps=12, batch_size=12, n_epochs=1, policy_kwargs=settings, seed=0
    ).learn(12)
    for weight in model.policy.parameters():
        torch.nn.init.normal_(weight, std=0.6)
    return model


def recurrent_returns(model):
    env, totals = model.get_env(), np.zeros(len(SEEDS))
    if (normalizer := model.get_vec_normalize_env()) is not None:
        normalizer.training = normalizer.norm_reward = False
    for seed in SEEDS:
        env.seed(seed)
        obs, state, done = env.reset(), None, False
        while not done:
            action, state = model.predict(obs, state, deterministic=True)
            obs, (reward,), (done,), _ = env.step(action)
            totals[seed] += reward
    return totals


SHARED = {"shared_lstm": True, "enable_critic_lstm": False}
RECURRENT = {
    "stacked": (VECTOR, None, [normalize(), stack()], {"n_lstm_layers": 2}),
    "shared": (VECTOR, Discrete(4), [normalize()], SHARED),
    "entries": (ENTRIES, MultiDiscrete([3, 2]), [normalize(norm_obs_keys=["far"])], {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_ppo_acts_as_its_predict_over_whole_episodes(name, tmp_path):
    observations, actions, wrappers, network = RECURRENT[name]
    task = functools.partial(Noise, observations, actions)
    model = recurrent(*wrappers, make=task, **network)
    imported = through_a_file(mjxshift.import_sb3(*saved(model, tmp_path)), tmp_path)
    expected = recurrent_returns(model)
    for policy in (model, imported):
        assert_same(returns(policy, task()), expected)
    with pytest.raises(UsageError, match=r"this task takes Discrete\(7\)"):
        returns(imported, Noise(observations, Discrete(7)))


@pytest.mark.slow
def test_recurrent_ppo_plays_a_batch_of_a_native_task_and_is_attacked():
    task = functools.partial(mjxshift.make, "Pendulum-v1", max_episode_steps=8)
    model = recurrent(stack(), normalize(), make=task)
    for policy in (model, mjxshift.import_policy(model)):
        result = mjxshift.evaluate(
            "Pendulum-v1", policy, grid_of(hit=ATTACK), 3, 0, max_episode_steps=8, batch_size=2
        )
        assert_same(result["nominal"].returns, recurrent_returns(model))
        assert (result["hit"].returns != result["nominal"].returns).any()


class Extractor(sb3.common.torch_layers.BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 4)
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.LayerNorm(4))

    def forward(self, obs):
        return self.layers(obs)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["PPO", "TD3", "DQN"])
def test_a_checkpoint_with_its_own_extractor_imports(algorithm, tmp_path):
    task = functools.partial(Noise, actions=Discrete(5) if algorithm == "DQN" else None)
    network = {"features_extractor_class": Extractor}
    model = trained(normalize(), algorithm=algorithm, make=task, policy_kwargs=network)
    policy = through_a_file(mjxshift.import_sb3(*saved(model, tmp_path)), tmp_path)
    assert_same(returns(policy, task()), own_returns(model))
    if algorithm == "PPO":
        with pytest.warns(UserWarning, match=r"RescaleAction\(-2, 2\)"):
            returns(policy, Noise(actions=Box(-1, 1, (1,))))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "TQC"])
def test_import_policy_takes_gsde_and_frame_stacks(algorithm, tmp_path, monkeypatch):
    monkeypatch.setattr(sb3, "TQC", contrib.TQC, raising=False)
    model = trained(stack(), normalize(), algorithm=algorithm, use_sde=True)
    assert_same(
        returns(through_a_file(mjxshift.import_policy(model), tmp_path)), own_returns(model)
    )
    bare = trained(algorithm=algorithm, use_sde=True)
    assert_same(returns(mjxshift.import_policy(saved(bare, tmp_path)[0])), own_returns(bare))


@pytest.mark.slow
def test_a_stack_of_frames_is_attacked_on_a_hosted_task(tmp_path):
    policy = mjxshift.import_sb3(*saved(trained(normalize(), stack()), tmp_path))
    result = mjxshift.evaluate(Noise, policy, grid_of(hit=ATTACK), 2, 0)
    assert (result["hit"].returns != result["nominal"].returns).any()


@pytest.mark.slow
def test_a_model_of_discrete_observations_is_converted():
    class Cells(Noise):
        def _seen(self, space):
            return self.np_random.integers(space.n)

    model = trained(make=lambda: Cells(Discrete(6)))
    assert_same(returns(model, Cells(Discrete(6))), own_returns(model))


@pytest.mark.slow
def test_a_model_with_its_own_predict_stays_on_the_host():
    class Idle(sb3.PPO):
        def predict(self, obs, **settings):
            return np.zeros((len(obs), 1)), None

    model = Idle("MlpPolicy", Noise())
    with pytest.warns(UserWarning, match="on the host.*`predict` of its own"):
        assert not mjxshift.evaluate(Noise, model, NOMINAL, 2)["nominal"].returns.any()


@pytest.mark.slow
def test_a_model_on_the_host_still_acts_behind_its_wrappers():
    model = trained(normalize(), stack())
    assert_same(returns(mjxshift.host_policy(model)), own_returns(model))
    model = recurrent(normalize())
    assert_same(returns(mjxshift.host_policy(model)), recurrent_returns(model))
