"""The native Meta-World and Fetch tasks beside their originals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.core.scene import Scene
from mjxshift.tasks.metaworld.ids import NATIVE
from tests import quick
from tests.tasks.manipulation import originals
from tests.tasks.originals import errors, stacked
from tests.tasks.test_parity import MODEL_FIELDS, columns, distribution_gap

FETCH = ("FetchReachDense-v4", "FetchPushDense-v4", "FetchSlide-v4", "FetchPickAndPlace-v4")
GRASPING = """assembly basketball bin-picking push pick-out-of-hole pick-place pick-place-wall
    peg-insert-side peg-unplug-side shelf-place stick-pull stick-push sweep""".split()  # noqa: SIM905
DRAWS = 1000

# In float64. Meta-World keeps some of its constants in float32, which sets the floor.
TOLERANCE = 1e-6


def pair(name):
    if name in NATIVE:
        pytest.importorskip("metaworld")
        return originals.MetaWorld(name), mjxshift.load(f"metaworld:{name}-v3", engine="mujoco")
    pytest.importorskip("gymnasium_robotics")
    return originals.Fetch(name), mjxshift.load(name, engine="mujoco")


def check_steps(source, env, **visits):
    """Returns the original's steps. Contacts of a cylinder come and go with the last digit, so
    only float64 can show that they are the native task's."""
    native = originals.Native(env)
    starts, actions, expected = originals.visit(source, **visits)
    assert errors(native.replay(starts, actions)[1], expected).max() < TOLERANCE

    layouts, first_two = originals.begin(source, 8)
    firsts, seconds = native.replay(layouts, np.full((8, 1, 4), 0.5))
    ours = jax.tree.map(lambda a, b: np.concatenate([a[:, None], b], 1), firsts, seconds.obs)
    assert errors(ours, first_two).max() < TOLERANCE

    assert env.observation_space == source.observation_space
    assert env.action_space == source.env.action_space
    assert env.dt == pytest.approx(source.env.dt)
    for field in set(MODEL_FIELDS) - {"body_pos"}:
        ours, theirs = getattr(env.mj_model, field), getattr(source.env.model, field)
        np.testing.assert_array_equal(ours, theirs, err_msg=field)
    return expected


@pytest.mark.slow_except("FetchReach")
@pytest.mark.parametrize("name", FETCH)
def test_a_fetch_task_is_its_original(name):
    with jax.enable_x64():
        expected = check_steps(*pair(name), episodes=3, length=50)
    if name == "FetchPickAndPlace-v4":
        assert expected.obs["achieved_goal"][..., 2].max() > 0.5


@pytest.mark.slow_except("reach-v3", "door-lock")
@pytest.mark.parametrize("name", NATIVE, ids="{}-v3".format)
def test_a_metaworld_task_is_its_original(name):
    with jax.enable_x64():
        source, env = pair(name)
        expected = check_steps(source, env, episodes=3, length=128, strays=64)

        def lay_out(key):
            placed, goal = env.task.layout(key, {})
            return {"object": placed, "goal": goal}

        drawn = quick.jit(jax.vmap(lay_out))(jax.random.split(jax.random.key(0), DRAWS))
        last = source.layout()
        layout = env.task.layout(jax.random.key(0), last)
        nominal = Scene(jax.tree.map(jnp.asarray, env.task_info.nominal.model), None)
        body_pos = env.task.furnish(nominal, *layout).model.body_pos

    assert 0 < expected.info["success"].mean() < 1
    if name in GRASPING:
        assert expected.info["grasp_success"].any()
    np.testing.assert_allclose(body_pos, source.env.model.body_pos, atol=TOLERANCE)
    np.testing.assert_allclose(env.task.workspace, [source.env.mocap_low, source.env.mocap_high])
    assert set(env.task.start_keys) == {"qpos", "qvel", "mocap_pos", *last}
    ours, theirs = columns({key: drawn[key] for key in last}), columns(source.layouts(DRAWS))
    # Equal distributions pass this in all but one column in ten thousand.
    assert distribution_gap(ours, theirs) < np.sqrt(-np.log(1e-4 / 2) / DRAWS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["faucet-open", "plate-slide", "stick-push"])
def test_float32_makes_no_brake_of_faces_that_just_meet(name):
    """The faucet's head on its stem, and the plate and the thermos on the table."""
    pytest.importorskip("metaworld")
    env = mjxshift.load(f"metaworld:{name}-v3")
    starts, actions, expected = originals.visit(originals.MetaWorld(name), 1, 64)
    steps = originals.Native(env).replay(starts, actions)[1]
    assert env.engine == "fused" and expected.info["success"].any()
    assert errors(steps.obs, expected.obs).max() < 1e-3


@pytest.mark.slow
def test_the_plug_starts_with_the_originals_spin_in_float32():
    pytest.importorskip("metaworld")
    source, layouts, theirs = originals.MetaWorld("peg-unplug-side"), [], []
    for _ in range(originals.Native.SIZE):
        source.reset()
        layouts.append(source.layout())
        theirs.append(source.env.data.qvel[-3:].copy())
    native = originals.Native(mjxshift.load("metaworld:peg-unplug-side-v3", engine="fused"))
    state = native.reset(stacked(layouts))
    assert np.std(theirs) > 1 and not state.unconverged.any()
    # It tumbles, so a few layouts end otherwise.
    assert np.quantile(np.abs(state.episode.data["qvel"][:, -3:] - np.array(theirs)), 0.8) < 0.02


def scripted_successes(native, source, state, steps):
    succeeded = np.zeros(native.SIZE, bool)
    while not succeeded.all() and state.t[0] < steps:
        actions, going = np.zeros((native.SIZE, 4), np.float32), np.flatnonzero(~succeeded)
        actions[going] = [source.act(obs) for obs in np.asarray(state.obs)[going]]
        state = native.step(state.replace(idle=succeeded), actions)
        succeeded = succeeded | (np.asarray(state.info["success"]) > 0)
    return succeeded


@pytest.mark.slow
@pytest.mark.parametrize("name", [*originals.MT10, *FETCH])
def test_resets_are_drawn_as_in_the_original_and_the_scripts_succeed(name):
    source, env = pair(name)
    native = originals.Native(env)

    source.reset()
    draws = 2 * native.SIZE
    ours = np.vstack([columns(native.reset(seed=seed).obs) for seed in range(2)])
    theirs = columns(stacked([source.draw() for _ in range(draws)]))
    # Equal distributions pass this in all but one column in ten thousand.
    assert distribution_gap(ours, theirs) < np.sqrt(-np.log(1e-4 / 2) / draws)

    if name == "peg-insert-side":
        # Its script misses about one hole in five in the original too.
        layouts, theirs = zip(*(source.scripted_episode(120) for _ in range(16)), strict=True)
        starts = stacked(layouts * (native.SIZE // 16))
        ours = scripted_successes(native, source, native.reset(starts), 120)
        assert ours[:16].tolist() == list(theirs) and np.mean(theirs) > 0.5
    elif name in NATIVE:
        assert scripted_successes(native, source, native.reset(), 500).mean() >= 0.95


@pytest.mark.slow
def test_a_scripted_pick_and_place_succeeds_as_often_as_in_the_original():
    source, env = pair("FetchPickAndPlace-v4")
    native, layouts, theirs = originals.Native(env), [], []
    for _ in range(native.SIZE):
        obs = source.reset()
        layouts.append(source.layout())
        for _ in range(source.wrapped.spec.max_episode_steps):
            obs, *_, info = source.env.step(source.act(obs))
        theirs.append(info["is_success"])

    state, script = native.reset(stacked(layouts)), jax.jit(jax.vmap(originals.fetch_script))
    while not state.truncated.any():
        state = native.step(state, script(state.obs))
    assert (state.t == source.wrapped.spec.max_episode_steps).all()
    np.testing.assert_array_equal(state.info["is_success"], theirs)
    assert np.mean(theirs) > 0.9
