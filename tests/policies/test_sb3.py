"""Stable-Baselines3's models act here as they do in their own environments."""

import copy
import functools
import gc
import warnings

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import mjxshift
from mjxshift import UsageError
from mjxshift.adapters.torch_actor import jax_actor
from mjxshift.cli import main
from tests.toys import grid_of

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")
vec = pytest.importorskip("stable_baselines3.common.vec_env")

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NOMINAL, SEEDS = grid_of(), range(3)
VECTOR = Box(-np.inf, np.inf, (3,), np.float64)
ENTRIES = Dict({"near": VECTOR, "far": Box(-np.inf, np.inf, (2,), np.float64)})
PICTURE = Box(0, 255, (10, 11, 3), np.uint8)


class Noise(gymnasium.Env):
    """Shows five random observations, far from the standard normal, and pays out the action."""

    def __init__(self, observations=VECTOR, actions=None):
        self.observation_space = copy.deepcopy(observations)
        self.action_space = actions or Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._seen(self.observation_space), {}

    def step(self, action):
        self.t += 1
        return self._seen(self.observation_space), float(np.sum(action)), False, self.t == 5, {}

    def _seen(self, space):
        if isinstance(space, Dict):
            return {name: self._seen(part) for name, part in space.items()}
        return self.np_random.uniform(20, 30, space.shape).astype(space.dtype)


def normalize(**settings):
    return functools.partial(vec.VecNormalize, clip_obs=1.2, **settings)


def stack(**settings):
    return functools.partial(vec.VecFrameStack, n_stack=3, **settings)


def trained(*wrappers, algorithm="PPO", make=Noise, **settings):
    """A model that has gathered statistics, with weights that let every input show."""
    env = vec.DummyVecEnv([make])
    for wrapper in wrappers:
        env = wrapper(env)
    kind = "MultiInputPolicy" if isinstance(env.observation_space, Dict) else "MlpPolicy"
    settings["policy_kwargs"] = {"net_arch": [8]} | settings.get("policy_kwargs", {})
    if algorithm == "PPO":
        settings |= {"n_steps": 12, "batch_size": 12, "n_epochs": 1}
    elif algorithm != "A2C":
        settings |= {"buffer_size": 20}
    model = getattr(sb3, algorithm)(kind, env, seed=0, device="cpu", **settings).learn(12)
    for weight in model.policy.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    return model


def own_returns(model):
    """Plays in the model's own environment, whose statistics stay as they are."""
    env, returns = model.get_env(), []
    if (normalizer := model.get_vec_normalize_env()) is not None:
        normalizer.training = False
    for seed in SEEDS:
        env.seed(seed)
        obs, actions = env.reset(), []
        for _ in range(5):
            actions.append(model.predict(obs, deterministic=True)[0])
            obs, *_ = env.step(actions[-1])
        returns.append(np.sum(actions))
    return returns


def returns(policy, task=Noise, **arguments):
    return mjxshift.evaluate(task, policy, NOMINAL, len(SEEDS), 0, **arguments)["nominal"].returns


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4)


def saved(model, folder):
    """Returns the arguments of `import_sb3`."""
    model.save(folder / "model.zip")
    if model.get_vec_normalize_env() is None:
        return folder / "model.zip", None
    model.get_vec_normalize_env().save(folder / "statistics.pkl")
    return folder / "model.zip", folder / "statistics.pkl"


def through_a_file(policy, folder):
    mjxshift.save_policy(policy, folder / "policy.safetensors")
    return mjxshift.load_policy(folder / "policy.safetensors")


PIPELINES = {
    "normalised": (VECTOR, [vec.VecMonitor, normalize()]),
    "rewards_only": (VECTOR, [normalize(norm_obs=False)]),
    "stack_outside": (VECTOR, [normalize(), stack()]),
    "stack_inside": (VECTOR, [stack(), normalize()]),
    "some_keys": (ENTRIES, [normalize(norm_obs_keys=["near"]), stack()]),
    "first_axis": (Box(0, 99, (2, 3)), [normalize(), stack(channels_order="first")]),
    "extracted": (ENTRIES, [normalize(), functools.partial(vec.VecExtractDictObs, key="far")]),
    "pictures": (PICTURE, [stack()]),
    "picture_entry": (Dict({"eye": Box(0, 255, (36, 36, 3), np.uint8), "near": VECTOR}), []),
}


@pytest.mark.slow_except("normalised", "some_keys", "pictures")
@pytest.mark.parametrize("name", PIPELINES)
def test_a_live_model_acts_behind_its_wrappers(name):
    space, wrappers = PIPELINES[name]
    task = functools.partial(Noise, space)
    model = trained(*wrappers, make=task)
    assert_same(returns(model, task()), own_returns(model))


@pytest.mark.slow_except("stack_outside")
@pytest.mark.parametrize("name", list(PIPELINES)[:6])
def test_an_imported_model_acts_behind_its_wrappers(name, tmp_path):
    space, wrappers = PIPELINES[name]
    task = functools.partial(Noise, space)
    model = trained(*wrappers, make=task)
    policy = mjxshift.import_sb3(*saved(model, tmp_path), 3 if name == "stack_inside" else None)
    assert_same(returns(through_a_file(policy, tmp_path), task()), own_returns(model))


@pytest.mark.slow
def test_each_episode_of_a_batch_has_its_own_frames(tmp_path):
    task = functools.partial(mjxshift.make, "Pendulum-v1", max_episode_steps=6)
    model = trained(normalize(), stack(), make=task)
    imported = mjxshift.import_sb3(*saved(model, tmp_path))
    live, alone = (
        mjxshift.evaluate("Pendulum-v1", policy, NOMINAL, 9, max_episode_steps=6, batch_size=size)
        for policy, size in ((model, 4), (imported, 9))
    )
    assert_same(live["nominal"].returns, alone["nominal"].returns)


@pytest.mark.slow
def test_a_task_that_stacks_its_own_frames_gets_only_the_normalisation(tmp_path):
    model, frames = trained(normalize(), stack()), [mjxshift.StackFrames(3, axis=0)]
    normalizer = model.get_vec_normalize_env()

    def by_hand(obs):
        seen = normalizer.normalize_obs(obs.reshape(-1, 3)).reshape(obs.shape)
        return model.predict(seen, deterministic=True)[0]

    expected = returns(mjxshift.host_policy(by_hand), transforms=frames)
    for policy in (model, mjxshift.import_sb3(*saved(model, tmp_path))):
        assert_same(returns(policy, transforms=frames), expected)


@pytest.mark.slow
def test_a_picture_is_turned_for_a_model_without_an_environment(tmp_path):
    model = trained(make=lambda: Noise(PICTURE))
    loaded = sb3.PPO.load(saved(model, tmp_path)[0])
    assert_same(returns(loaded, Noise(PICTURE)), own_returns(model))


@pytest.mark.slow_except("policy", "predict")
@pytest.mark.parametrize(
    "route",
    [
        lambda model: model.policy,
        lambda model: model.actor,
        lambda model: model.predict,
        lambda model: mjxshift.host_policy(functools.partial(model.predict, deterministic=True)),
    ],
    ids=["policy", "actor", "predict", "partial"],
)
def test_every_route_finds_the_statistics_and_changes_nothing(route):
    model = trained(normalize(), algorithm="SAC")
    model.policy.set_training_mode(True)
    normalizer = model.get_vec_normalize_env()
    before = copy.deepcopy(vars(normalizer.obs_rms)), [m.training for m in model.policy.modules()]
    found = returns(route(model))
    after = vars(normalizer.obs_rms), [m.training for m in model.policy.modules()]
    np.testing.assert_equal(after, before)
    assert normalizer.training
    assert_same(found, own_returns(model))


def test_statistics_in_the_model_are_applied_once(tmp_path, capsys):
    model = trained(normalize())
    moments = model.get_vec_normalize_env().obs_rms
    model.obs_normalization = {"mean": moments.mean.tolist(), "var": moments.var.tolist()}
    model.obs_normalization |= {"clip": 1.2, "epsilon": 1e-8}
    checkpoint, statistics = saved(model, tmp_path)
    assert "actions match" in command(capsys, checkpoint, "--out", tmp_path / "p").out
    loaded, both = sb3.PPO.load(checkpoint), mjxshift.import_sb3(checkpoint, statistics)
    for policy in (model, loaded, tmp_path / "p", both):
        assert_same(returns(policy), own_returns(model))
    model.obs_normalization["mean"][0] = 0
    with pytest.warns(UserWarning, match="differs"):
        returns(model)


def command(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["import-sb3", *map(str, arguments)])
    return capsys.readouterr()


@pytest.mark.parametrize(
    ("algorithm", "space"),
    [("PPO", VECTOR), ("A2C", Box(-99, 99, (3,))), ("SAC", VECTOR), ("TD3", Box(20, 30, (3,)))],
)
def test_missing_statistics_draw_a_warning_and_absent_ones_none(algorithm, space, tmp_path):
    settings = {"algorithm": algorithm, "make": lambda: Noise(space)}
    checkpoint, _ = saved(trained(normalize(), **settings), tmp_path)
    with pytest.warns(UserWarning, match="statistics are missing"):
        mjxshift.import_sb3(checkpoint)
    with pytest.warns(UserWarning, match="statistics are missing"):
        returns(getattr(sb3, algorithm).load(checkpoint), Noise(space))
    mjxshift.import_sb3(*saved(trained(**settings), tmp_path))


def test_the_command_claims_a_match_only_for_the_whole_pipeline(tmp_path, capsys):
    warnings.filterwarnings("default", "The .* was trained")

    def imported(model, *more):
        checkpoint, _ = saved(model, tmp_path)
        return command(capsys, checkpoint, "--out", tmp_path / "p", "--overwrite", *more)

    out, err = imported(trained(normalize()))
    assert "match" not in out and "--vecnormalize" in err
    out, err = imported(trained(algorithm="SAC", make=lambda: Noise(Box(-99, 99, (3,)))))
    assert "match" not in out and "does not show" in err
    narrow = trained(make=lambda: Noise(actions=Box(-1, 1, (1,))))
    out, err = imported(narrow, "--task", "Pendulum-v1")
    assert "match" not in out and "RescaleAction" in err
    out, err = imported(trained(normalize(norm_obs=False)))
    assert "match" in out and not err


@pytest.mark.slow
def test_statistics_that_are_not_the_models_draw_a_warning(tmp_path):
    checkpoint, statistics = saved(trained(normalize()), tmp_path)
    with pytest.warns(UserWarning, match="new one"):
        returns(sb3.PPO.load(checkpoint, vec.VecNormalize(vec.DummyVecEnv([Noise]))))
    alone = sb3.PPO.load(checkpoint).policy
    gc.collect()
    with pytest.warns(UserWarning, match="without its model"):
        returns(alone)
    with pytest.warns(UserWarning, match="trained without"):
        mjxshift.import_sb3(saved(trained(), tmp_path)[0], statistics)


@pytest.mark.slow_except("SAC-settings0")
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("SAC", {"clip_mean": 0.5, "activation_fn": torch.nn.ELU}),
        ("SAC", {"clip_mean": 0.0}),
        ("PPO", {"squash_output": True}),
        ("A2C", {}),
    ],
)
def test_a_model_with_state_dependent_exploration_imports(algorithm, settings, tmp_path):
    model = trained(normalize(), algorithm=algorithm, use_sde=True, policy_kwargs=settings)
    policy = through_a_file(mjxshift.import_sb3(*saved(model, tmp_path)), tmp_path)
    assert_same(returns(policy), own_returns(model))


def test_other_bounds_draw_a_warning_whose_remedy_works(tmp_path):
    model = trained(make=lambda: gymnasium.wrappers.RescaleAction(Noise(), *np.float32([-1, 1])))
    for policy in (model, mjxshift.import_sb3(*saved(model, tmp_path))):
        with pytest.warns(UserWarning, match=r"RescaleAction\(-1, 1\)"):
            returns(policy)
        rescaled = returns(policy, transforms=[mjxshift.RescaleAction(-1, 1)])
        assert_same(rescaled, 2 * np.array(own_returns(model)))
    with pytest.warns(UserWarning, match="trained on observations"):
        returns(trained(), Noise(Box(0, 50, (3,))))


def test_other_spaces_are_refused(tmp_path):
    model = trained(stack(), make=lambda: Noise(actions=gymnasium.spaces.Discrete(2)))
    checkpoint, _ = saved(model, tmp_path)
    for policy in (model, mjxshift.import_sb3(checkpoint, frame_stack=3)):
        with pytest.raises(UsageError, match=r"this task takes Discrete\(3\)"):
            returns(policy, Noise(actions=gymnasium.spaces.Discrete(3)))
    for policy in (sb3.PPO.load(checkpoint), mjxshift.import_sb3(checkpoint)):
        with pytest.raises(UsageError, match="VecFrameStack"):
            returns(policy, Noise(actions=gymnasium.spaces.Discrete(2)))


def test_a_wrapper_that_cannot_be_honoured_draws_a_warning_unless_the_task_has_it():
    class Own(vec.VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            return self.venv.step_wait()

    def halved():
        return gymnasium.wrappers.TransformObservation(Noise(), lambda obs: obs / 2, VECTOR)

    with pytest.warns(UserWarning, match="has Own"):
        returns(trained(Own))
    model = trained(make=halved)
    with pytest.warns(UserWarning, match="has TransformObservation"):
        returns(model)
    assert_same(returns(model, halved()), own_returns(model))
    halve = mjxshift.MapObservation(lambda obs: obs / 2)
    assert_same(returns(model, transforms=[halve]), own_returns(model))


@pytest.mark.slow_except("SAC")
@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_an_attack_aims_at_the_deterministic_normalised_action(algorithm, tmp_path):
    model = trained(normalize(), algorithm=algorithm)
    twin, obs = mjxshift.import_sb3(*saved(model, tmp_path)), np.float32([24, 25, 26])
    expected = model.predict(model.get_env().normalize_obs(obs), deterministic=True)[0]
    for given in (model, model.policy):
        action, slope = jax.value_and_grad(lambda x: jax_actor(given)(x)[0])(obs)  # noqa: B023
        assert_same(action, expected[0])
        assert_same(slope, jax.grad(lambda x: twin(x)[0])(obs))
    assert slope.any()
