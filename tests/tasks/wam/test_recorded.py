"""Episodes of the original on this MuJoCo, replayed step by step and as black boxes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp

import mjxshift
from tests.quick import unoptimised  # noqa: F401
from tests.tasks.fancy_gym import needs_models
from tests.tasks.wam.recordings import DATA, episodes, kept_steps, part

pytestmark = needs_models

VARIANTS = [
    "TableTennis4DProMP-v0",
    "TableTennisWindProDMP-v0",
    "TableTennisGoalSwitchingReplanProDMP-v0",
    "BeerPongProMP-v0",
    "BeerPongFixedReleaseProMP-v0",
    "BeerPongStepBasedProMP-v0",
]


def step_based(variant):
    return variant.replace("ProMP", "").replace("ProDMP", "")


def stacked(rows):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


def begin(env, episode):
    """Resets to a recorded start, at the step number that the original was given."""
    state = env.reset(jax.random.key(0), part(episode, "start."))
    return state.replace(t=jnp.int32(episode["t"]))


def replay(env, recorded):
    """Returns the first observation of each episode, and the state after each of its actions."""

    def run(episode):
        state = begin(env, episode)
        if "release_time" in episode:
            throw = env.scene(state).memory._replace(release_time=episode["release_time"])
            state = env.with_memory(state, throw)

        def step(state, action):
            state = env.step(state, action)
            return state, (state.obs, state.reward, state.terminated, state.info)

        return state.obs, jax.lax.scan(step, state, episode["actions"])[1]

    given = []
    for episode in recorded:
        actions = np.zeros((env.task.max_episode_steps, 7))
        actions[: len(episode["step.action"])] = episode["step.action"]
        inputs = {k: v for k, v in episode.items() if k.startswith(("start.", "t", "release"))}
        given.append(inputs | {"actions": actions})
    return jax.device_get(jax.jit(jax.vmap(run))(stacked(given)))


@pytest.mark.slow_except("TableTennis4DProMP-v0-mujoco")
@pytest.mark.parametrize(
    ("variant", "engine"),
    [(variant, "fused") for variant in VARIANTS if "Fixed" not in variant]
    + [(variant, "mujoco") for variant in ("TableTennis4DProMP-v0", "BeerPongProMP-v0")],
)
def test_the_same_actions_give_the_same_steps(variant, engine):
    recorded = {kind: one for kind, one in episodes(variant).items() if "step.action" in one}
    with jax.enable_x64():
        env = mjxshift.load(step_based(variant), engine=engine)
        first, (obs, reward, terminated, info) = replay(env, recorded.values())
    results = {"obs": obs, "reward": reward, "terminated": terminated}
    results |= {f"info.{name}": value for name, value in info.items()}
    for row, (kind, episode) in enumerate(recorded.items()):
        assert_allclose(first[row], episode["first_obs"], atol=1e-12)
        steps = part(episode, "step.")
        length = len(steps.pop("action"))
        if "StepBased" in variant:
            # The original's flag is that of the last step that it simulates, and so never set.
            steps["terminated"] = np.arange(length) == 62
        assert steps.keys() == results.keys()
        for name, expected in steps.items():
            actual = results[name][row, :length]
            actual = actual if expected.ndim == 1 else actual[kept_steps(length)]
            assert actual.dtype.kind == expected.dtype.kind or name == "reward"
            assert_allclose(actual * 1.0, expected, 1e-5, 1e-5, err_msg=f"{kind}: {name}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "bits"),
    [(variant, 64) for variant in VARIANTS] + [(VARIANTS[0], 32), (VARIANTS[3], 32)],
)
def test_the_same_parameters_give_the_same_episode(variant, bits):
    """The original's plans are float32. A state in float32 moves a landing by millimetres."""
    tolerance = {64: 1e-3, 32: 1e-2}[bits]

    def run(episode):
        def plan(state, params):
            state = env.step(state, params)
            length, success = state.info["trajectory_length"], state.info[flag]
            return state, (state.obs, state.reward, length, state.terminated, success)

        state = begin(env, episode)
        return state.obs, jax.lax.scan(plan, state, episode["params"])[1]

    recorded, flag = episodes(variant), "success" if "BeerPong" in variant else "is_success"
    given = [
        {k: v for k, v in one.items() if k.startswith(("start.", "t", "params"))}
        for one in recorded.values()
    ]
    with jax.enable_x64(bits == 64):
        env = mjxshift.load(variant)
        context, results = jax.device_get(jax.jit(jax.vmap(run))(stacked(given)))
    assert env.engine == "fused"
    for row, (kind, episode) in enumerate(recorded.items()):
        plans = part(episode, "plan.")
        obs, reward, length, terminated, success = (r[row, : len(plans["obs"])] for r in results)
        assert_allclose(context[row], episode["context"], atol=1e-6)
        assert_array_equal(length, plans["length"], kind)
        assert_array_equal(terminated, plans["terminated"] | ("StepBased" in variant), kind)
        assert success.any() == (kind in ("on_goal", "in_cup"))
        assert_allclose(reward, plans["reward"], tolerance, 1e-6, err_msg=kind)
        assert_allclose(obs, plans["obs"], atol=tolerance, err_msg=kind)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS[:4])
def test_starts_are_distributed_as_the_originals(variant):
    env = mjxshift.load(step_based(variant), engine="mujoco")

    def draw(key):
        state = env.reset(key)
        drawn = {"goal": state.obs[-2:], "ball": state.obs[14:16]}
        if "Tennis" in variant:
            rally = env.scene(state).memory
            drawn |= {"wind": rally.wind, "second_goal": rally.goals[1]}
        return drawn

    ours = jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 4000)))
    with np.load(DATA / "starts.npz") as file:
        theirs = part(file, f"{variant}/")
    ours, theirs = (np.column_stack([one[name] for name in theirs]) for one in (ours, theirs))
    assert ks_2samp(ours, theirs).pvalue.min() > 0.002
    reach = np.ptp(theirs, axis=0)
    assert_allclose((ours.min(0) - theirs.min(0)) / reach, 0, atol=0.008)
    assert_allclose((ours.max(0) - theirs.max(0)) / reach, 0, atol=0.008)
    assert_allclose(np.corrcoef(ours.T), np.corrcoef(theirs.T), atol=0.12)
