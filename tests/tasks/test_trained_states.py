"""One step from the states that a trained policy visits in Gymnasium, through `load`."""

import functools
import warnings

import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.bundled import bundled_policies
from shifts import ShiftWarning, build_stack
from tests import quick
from tests.tasks import originals
from tests.toys import scale, shift

TASKS = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5")
STATES = 200

# Each parameter, its factor, and the parts of Gymnasium's model that the factor multiplies.
SCALED = {
    "gravity": (1.2, lambda m: [m.opt.gravity]),
    "body_density": (1.2, lambda m: [m.body_mass, m.body_inertia]),
    "body_com": (0.8, lambda m: [m.body_ipos]),
    "body_pos_xyz": (0.9, lambda m: [m.body_pos]),
    "dof_damping": (1.5, lambda m: [m.dof_damping]),
    "dof_armature": (0.7, lambda m: [m.dof_armature]),
    "jnt_stiffness": (1.3, lambda m: [m.jnt_stiffness]),
    "geom_size": (0.9, lambda m: [m.geom_size[:, 0]]),
    "jnt_range": (0.8, lambda m: [m.jnt_range]),
    "geom_friction": (0.6, lambda m: [m.geom_friction[:, 0]]),
    "actuator_gear": (0.8, lambda m: [m.actuator_gear]),
    "actuator_gain": (1.2, lambda m: [m.actuator_gainprm[:, 0]]),
}


@functools.cache
def actor(task_id):
    return jax.jit(mjxshift.load_policy(bundled_policies(task_id)["sb3"]))


def visit(task_id, edit=lambda model: None):
    """Returns starts from all along the policy's episodes, its actions there, and the results."""
    source, rows, done = originals.original(task_id), [], True
    edit(source.model)
    mujoco.mj_setConst(source.model, source.env.data)
    for step in range(2 * STATES):
        if done:
            obs = source.reset().obs
        start, action = source.start(), np.asarray(actor(task_id)(obs))
        source.restart(start)
        result = source.step(action)
        obs, done = result.obs, result.terminated
        if step % 2 == 0 or done:
            rows.append((start, action, result[:3], source.env.data.qpos.copy()))
    return originals.stacked(rows[:STATES])


def one_step(env):
    def run(stack, start, action):
        state = env.step(env.reset(np.zeros(2, np.uint32), start, stack), action)
        return (state.obs, state.reward, state.terminated), state.episode.data["qpos"]

    return jax.jit(jax.vmap(run, (None, 0, 0)), compiler_options=quick.QUICKEST)


def assert_same_step(step, stack, visited):
    starts, actions, expected, expected_qpos = visited
    (obs, reward, terminated), qpos = step(stack, starts, actions)
    median, p99 = np.quantile(np.abs(qpos - expected_qpos).max(1), [0.5, 0.99])
    assert median < 1e-6 and p99 < 1e-4
    assert np.quantile(np.abs(obs - expected[0]).max(1), 0.99) < 1e-3
    # A reward divides a difference of float32 positions, tens of metres out, by 8 ms.
    assert np.quantile(np.abs(reward - expected[1]), 0.99) < 1e-3
    np.testing.assert_array_equal(terminated, expected[2])


@pytest.mark.parametrize("engine", ["fused", "mujoco"])
@pytest.mark.parametrize("task_id", TASKS)
def test_a_nominal_step_is_gymnasiums(task_id, engine):
    env = mjxshift.load(task_id, engine=engine)
    assert_same_step(one_step(env), env.shifts, visit(task_id))


def all_edits(changed=None):
    """All conditions have one structure, so they share a kernel."""
    factors = dict.fromkeys(SCALED, 1.0) | (
        {changed: SCALED[changed][0]} if changed in SCALED else {}
    )
    specs = [
        scale(p, f, **({} if p == "gravity" else {"index": "all"})) for p, f in factors.items()
    ]
    loss = 2.0 * (changed == "dof_frictionloss")
    return [*specs, shift("dynamics", "set", param="dof_frictionloss", index="all", value=loss)]


def edit_original(param, model):
    if param == "dof_frictionloss":
        model.dof_frictionloss = 2.0
    else:
        factor, parts = SCALED[param]
        for part in parts(model):
            part *= factor


@pytest.mark.slow_except("Hopper")
@pytest.mark.parametrize("task_id", TASKS)
def test_a_fused_step_is_gymnasiums_under_each_parameter(task_id, subtests):
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):
        env = mjxshift.load(task_id, all_edits(), engine="fused")
    step = one_step(env)
    for param in [*SCALED, "dof_frictionloss"]:
        stack = build_stack(all_edits(param), env.task_info.context(), lambda doubt: None)
        with subtests.test(param):
            assert_same_step(step, stack, visit(task_id, functools.partial(edit_original, param)))
