"""The JAX implementation against Gymnasium and C MuJoCo."""

import functools
import subprocess
import sys

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.physics.mjx.solver import solve
from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import create_engine
from mjxshift.policies.bundled import bundled_policies
from shifts.model.mjx_import import mjx
from tests import quick
from tests.physics.mjx import models
from tests.toys import scale


def test_a_step_from_a_trained_hoppers_states_is_gymnasiums():
    original, rows = gymnasium.make("Hopper-v5").unwrapped, []
    original.model.opt.gravity *= 1.2
    act = jax.jit(mjxshift.load_policy(bundled_policies("Hopper-v5")["sb3"]))
    obs, _ = original.reset(seed=0)
    for _ in range(400):
        start = {"qpos": original.data.qpos.copy(), "qvel": original.data.qvel.copy()}
        action = np.asarray(act(obs))
        obs, reward, terminated, *_ = original.step(action)
        rows.append((start, action, original.data.qpos.copy(), obs, reward, terminated))
        obs = original.reset()[0] if terminated else obs
    start, action, qpos, obs, reward, terminated = jax.tree.map(lambda *x: np.stack(x), *rows)
    start["qvel"][0], idle = np.nan, np.arange(len(rows)) == 1
    env = mjxshift.load("Hopper-v5", [scale("gravity", 1.2)], engine="mjx")

    def step(start, action, idle):
        return env.step(env.reset(jax.random.key(0), start).replace(idle=idle), action)

    state = jax.jit(jax.vmap(step), compiler_options=quick.QUICKEST)(start, action, idle)
    state = jax.device_get(state)

    assert env.engine == "mjx"
    assert np.flatnonzero(state.diverged).tolist() == [0]
    np.testing.assert_array_equal(state.episode.data["qpos"][1], start["qpos"][1].astype("f"))
    errors = abs(state.episode.data["qpos"] - qpos).max(1)[2:]
    assert np.median(errors) < 1e-6 and errors.max() < 1e-5
    np.testing.assert_allclose(state.obs[2:], obs[2:], atol=1e-4)
    np.testing.assert_allclose(state.reward[2:], reward[2:], atol=5e-4)
    np.testing.assert_array_equal(state.terminated[2:], terminated[2:])
    assert terminated.any() and not state.unconverged.any()


@pytest.mark.slow
def test_elliptic_cones_friction_loss_equalities_and_sensors_under_rk4_are_mujocos():
    model = models.yard("RK4", "elliptic")
    edited, varying = models.edited_models(model, 24)
    states, steps = models.lively_states(model, 24), np.arange(24) % 3 + 1
    engine = create_engine("mjx", put(model), varying, ["sensordata", "xpos", "qacc"])
    names = ("qpos", "qvel", "act", "time", *engine.outputs)
    run = jax.jit(jax.vmap(models.stepper(engine, names)), compiler_options=quick.QUICKEST)
    found, unconverged = run(
        models.stacked(edited, varying.model), models.stacked(states, models.STATE), steps
    )
    models.assert_same(found, models.stepped_in_mujoco(edited, states, steps, names))
    assert not unconverged.any()


def test_contacts_on_ice_are_solved_in_float32():
    model = models.yard()
    model.geom_friction[:] = 1e-4
    states = models.lively_states(model, 12)
    for state in states:
        mujoco.mj_forward(model, state)
    given = [mjx.put_data(model, state) for state in states]
    # Without this each would start from the answer.
    given = [data.replace(qacc_warmstart=0 * data.qacc) for data in given]
    run = jax.jit(functools.partial(solve, mjx.put_model(model)), compiler_options=quick.QUICKEST)
    assert sum(state.ncon for state in states) > 6
    for state, (solved, gave_up) in zip(states, map(run, given), strict=True):
        assert not gave_up
        # The cap on stiffness lets a contact creep that would stick. That changes a force by no
        # more than the friction, but a light body's spin by much, so forces are compared.
        error = abs(solved.qfrc_constraint - state.qfrc_constraint).max()
        assert error < 1e-3 * (1 + abs(state.qfrc_constraint).max())


SECOND_PROCESS = """
import jax, mujoco, sys
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from mjxshift.physics.mjx.jax_engine import JaxEngine
from mjxshift.physics.pytrees import put
from shifts import Writes

xml = '<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'
engine, events = JaxEngine(put(mujoco.MjModel.from_xml_string(xml)), Writes()), []
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
reset_cache()
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
short, long = (
    jax.jit(lambda: engine.step(engine.model, engine.data, steps)[0].qpos).lower()
    for steps in (10, 1000)
)
assert short.as_text().count("\\n") == long.as_text().count("\\n")
long.compile()
print(any(event.endswith("cache_hits") for event in events))
"""


@pytest.mark.slow
def test_the_program_does_not_grow_with_the_steps_and_a_second_process_finds_it_cached(tmp_path):
    command = [sys.executable, "-c", SECOND_PROCESS, tmp_path]
    assert [subprocess.check_output(command).strip() for _ in range(2)] == [b"False", b"True"]
