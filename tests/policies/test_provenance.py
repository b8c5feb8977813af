"""What a policy records of its training is honoured, or else checked."""

import json
import warnings

import gymnasium
import jax
import numpy as np
import pytest
import safetensors

import mjxshift
from mjxshift import UsageError
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.transform_texts import rebuilt, text_of
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.provenance import Provenance, doubts_about, provenance_of, with_provenance
from tests.learning.toys import SMALL
from tests.quick import unoptimised  # noqa: F401
from tests.release.cases import DATA
from tests.toys import Slope, grid_of

SHORT = {"max_episode_steps": 5}
# The second keeps every shape, so only the returns show whether it is there.
TRANSFORMS = [mjxshift.StackFrames(4, axis=0), mjxshift.RescaleAction(0, 1)]


@pytest.fixture(scope="module")
def stacked(tmp_path_factory):
    out = tmp_path_factory.mktemp("stacked")
    return mjxshift.train("Pendulum-v1", steps=128, out=out, transforms=TRANSFORMS, **SMALL)


def returns(policy, task="Pendulum-v1", **arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return mjxshift.evaluate(task, policy, grid_of(), 2, 0, **arguments)["nominal"].returns


def test_a_policy_brings_its_transforms_by_every_route(stacked):
    env = mjxshift.load("Pendulum-v1", transforms=TRANSFORMS, **SHORT)
    play = jax.jit(lambda key: mjxshift.rollout(env, stacked.policy, key, 5).reward.sum())
    expected = [play(jax.random.key(seed)) for seed in range(2)]
    file = stacked.folder / "policy.safetensors"
    for policy in (stacked.policy, stacked.folder, file, mjxshift.load_policy(file)):
        np.testing.assert_allclose(returns(policy, **SHORT), expected, rtol=1e-5)
    for given in (TRANSFORMS, TRANSFORMS[:1]):
        np.testing.assert_allclose(returns(file, transforms=given, **SHORT), expected, rtol=1e-5)
    methods = {"stacked": stacked.folder, "plain": bundled_policies("Pendulum-v1")["default"]}
    runs = mjxshift.compare(methods, grid=grid_of(), episodes=2, seed=0, **SHORT).runs
    (found,), (plain,) = (runs[method]["Pendulum-v1"] for method in methods)
    np.testing.assert_allclose(found["nominal"].returns, expected, rtol=1e-5)
    assert found.run.policy_transforms == list(map(text_of, TRANSFORMS))
    assert plain.run.policy_transforms == []


def test_rollout_warns_of_a_missing_transform(stacked):
    env = mjxshift.load("Pendulum-v1", transforms=TRANSFORMS[:1])
    with pytest.warns(UserWarning, match="trained with the transforms"):
        jax.eval_shape(lambda key: mjxshift.rollout(env, stacked.policy, key, 1), jax.random.key(0))


def test_what_an_import_or_the_fitting_warns_of_is_kept_with_the_result(tmp_path):
    policy = mjxshift.load_policy(bundled_policies("Pendulum-v1")["default"])
    policy = with_provenance(policy.replace(high=policy.high / 2), Provenance(caveats=("Mind.",)))
    mjxshift.save_policy(policy, tmp_path / "policy")
    with pytest.warns(UserWarning) as caught:
        result = mjxshift.evaluate("Pendulum-v1", tmp_path / "policy", grid_of(), 2, **SHORT)
    caveat, bounds = result.warnings
    assert caveat == "Mind." and "RescaleAction" in bounds
    assert [str(one.message) for one in caught] == [caveat, bounds]


def test_an_environment_that_stacks_by_itself_is_not_stacked_twice(stacked):
    ours = mjxshift.make("Pendulum-v1", transforms=TRANSFORMS, **SHORT)
    stock = gymnasium.wrappers.FrameStackObservation(gymnasium.make("Pendulum-v1", **SHORT), 4)
    stock = gymnasium.wrappers.RescaleAction(stock, np.float32(0), np.float32(1))
    by_hand = []
    for seed in range(2):
        (obs, _), total = stock.reset(seed=seed), 0
        for _ in range(5):
            obs, reward, *_ = stock.step(np.asarray(stacked.policy(obs)))
            total += reward
        by_hand.append(total)
    np.testing.assert_allclose(returns(stacked.folder, stock), by_hand, rtol=1e-5)
    found = returns(stacked.folder, ours)
    np.testing.assert_allclose(found, returns(stacked.folder, **SHORT), rtol=1e-5)


def test_a_file_with_transforms_has_a_version_that_the_first_release_refuses(stacked, tmp_path):
    mjxshift.save_policy(with_provenance(stacked.policy, Provenance()), tmp_path / "plain")
    for path, version in ((stacked.folder / "policy.safetensors", 2), (tmp_path / "plain", 1)):
        with safetensors.safe_open(path, "numpy") as file:
            assert json.loads(file.metadata()["mjxshift"])["version"] == version


def test_a_file_of_the_first_release_brings_the_transforms_in_its_origin():
    file = DATA / "runs/ppo-ramp-sampler/policy.safetensors"
    expected = returns(file, "CartPole-v1", transforms=[mjxshift.StackFrames(2)])
    np.testing.assert_array_equal(returns(file, "CartPole-v1"), expected)


def test_a_transform_that_holds_code_is_asked_for(tmp_path):
    def trained_with(transform):
        policy = mjxshift.load_policy(bundled_policies("Pendulum-v1")["default"])
        policy = with_provenance(policy, Provenance(transforms=(transform,)))
        mjxshift.save_policy(policy, tmp_path / "policy", overwrite=True)
        return policy

    flipped = mjxshift.MapObservation(lambda obs: -obs)
    expected = returns(trained_with(flipped), **SHORT)
    np.testing.assert_array_equal(
        returns(tmp_path / "policy", transforms=[flipped], **SHORT), expected
    )
    with pytest.warns(UserWarning, match=r"trained with the transforms \[your MapObservation"):
        result = mjxshift.evaluate("Pendulum-v1", tmp_path / "policy", grid_of(), 2, **SHORT)
    assert any("MapObservation" in text for text in result.warnings)
    doubled = [mjxshift.MapObservation(lambda obs: 2 * obs)]
    with pytest.warns(UserWarning, match=r"here has \[your MapObservation"):
        mjxshift.evaluate(
            "Pendulum-v1", tmp_path / "policy", grid_of(), 2, transforms=doubled, **SHORT
        )
    again = [mjxshift.MapObservation(lambda obs: -obs)]
    given = mjxshift.evaluate(
        "Pendulum-v1", tmp_path / "policy", grid_of(), 2, transforms=again, **SHORT
    )
    plain = mjxshift.evaluate("Pendulum-v1", None, grid_of(), 2, **SHORT)
    assert not given.warnings and mjxshift.compare({"own": given, "plain": plain}).improvements
    with pytest.raises(UsageError, match=r"takes 3 observations.*trained with the transforms"):
        mjxshift.evaluate(Slope, tmp_path / "policy", grid_of())


def test_a_card_gives_its_observation_and_arguments_to_the_policy():
    card = {"env_id": "tests.learning.toys:Aim", "env_kwargs": {"poison": 5}}
    card["observation"] = {"keys": ["goal"]}
    run = mjxshift.train(card, steps=128, start={"goal": [0.5, 0.5]}, **SMALL)
    provenance = provenance_of(run.policy)
    assert provenance.texts == [
        "FlattenObservation(keys=['goal'])",
        "CastObservation(dtype='float32')",
    ]
    arguments, start = doubts_about(TaskSpec.read(card["env_id"]), provenance)
    assert "poison=5" in arguments and "goal=[0.5, 0.5]" in start
    assert doubts_about(TaskSpec.read(card["env_id"], {"poison": 1}), provenance) == [start]


def test_an_environment_object_is_checked_for_the_arguments_of_the_training():
    trained = Provenance("Pendulum-v1", {"g": 5})
    assert "g=5" in doubts_about(TaskSpec.read(gymnasium.make("Pendulum-v1")), trained)[0]
    assert not doubts_about(TaskSpec.read(gymnasium.make("Pendulum-v1", g=5)), trained)


def test_the_policy_of_another_task_is_warned_of():
    file = bundled_policies("Walker2d-v5")["sb3"]
    with pytest.warns(UserWarning, match="trained on Walker2d-v5, not on HalfCheetah-v5"):
        mjxshift.evaluate("HalfCheetah-v5", file, grid_of(), 1, engine="mujoco", **SHORT)


@pytest.mark.parametrize(
    ("trained", "given", "is_same"),
    [
        ("Reacher5d-v0", lambda: "fancy/Reacher5d-v0", True),
        ("tests.toys:Slope", lambda: Slope, True),
        ("Slope", lambda: "tests.toys:Slope", True),
        ("Pendulum-v1", lambda: gymnasium.make("Pendulum-v1"), True),
        ("Pendulum-v1", lambda: mjxshift.make("Pendulum-v1"), True),
        ("Pendulum-v1", lambda: mjxshift.TaskSampler("Pendulum-v1"), True),
        ("Pendulum-v1", lambda: lambda: gymnasium.make("Pendulum-v1"), True),
        ("Slope", lambda: lambda: Slope(), True),
        ("Walker2d-v5", lambda: "Walker2d-v4", False),
        ("Hopper-v5", lambda: gymnasium.make("Pendulum-v1"), False),
    ],
)
def test_a_task_is_known_by_any_of_its_names(trained, given, is_same):
    assert (not doubts_about(TaskSpec.read(given()), Provenance(trained))) == is_same


@pytest.mark.parametrize(
    "transform",
    [
        mjxshift.SelectObservation(slice(1, None)),
        mjxshift.SelectObservation(np.array([2, 0])),
        mjxshift.FlattenObservation(),
        mjxshift.CastObservation(np.float16),
        mjxshift.CastAction(np.int8),
        mjxshift.ClipAction(),
        mjxshift.RescaleAction(np.float32([0.25]), 3),
        mjxshift.ActionDiscretizer([3], "random", categorical=False, action_key=("a", "b")),
        mjxshift.ObserveDraws({"dynamics/uniform/mass/factor": 1.5}),
    ],
    ids=text_of,
)
def test_a_transform_comes_back_from_its_text_and_from_its_repr(transform):
    def first_step(one):
        env = mjxshift.load("Pendulum-v1", transforms=[one])
        state = env.step(
            env.reset(jax.random.key(0)), np.eye(3, dtype=int)[0, : env.action_space.shape[0]]
        )
        return np.asarray(state.obs).tolist(), state.obs.dtype, env.action_space

    assert text_of(rebuilt(repr(transform))) == text_of(transform)
    assert first_step(rebuilt(text_of(transform))) == first_step(transform)


@pytest.mark.parametrize("text", ["print(end='x')", "StackFrames(count=print())", "", "1 +"])
def test_no_text_runs_code(text, capsys):
    assert rebuilt(text) is None and not capsys.readouterr().out
