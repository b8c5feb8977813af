"""A shift that acts only partly: on a ramp, in a sampler's condition or in a shared program."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from shifts import Drive, Frame, Shift, ShiftSpec, Stack
from shifts.layer import Layer
from tests import quick
from tests.learning.toys import Aim
from tests.shifts.puck import ACTIONS, KEY, NAMES, VISIBLE, Puck, actor, run, setting
from tests.toys import scale, shift

pytestmark = pytest.mark.filterwarnings("ignore::shifts.ShiftWarning")

DRIFT = {"type": "linear", "start": 2, "end": 0.5, "t1": 8}
STRONG = {"/".join(name): setting(name, True) for name in NAMES} | {
    "scheduled": ShiftSpec("dynamics", "uniform", {"param": "body_mass", "index": 1}, DRIFT)
}


def outputs(env, shifts=None):
    """All that an episode shows, from its first observation on, as one vector."""
    states = run(env, ACTIONS, shifts=shifts)
    model = env.model(jax.tree.map(lambda leaf: leaf[-1], states))
    parts = [env.reset(KEY, None, shifts).obs, states.obs, states.reward, states.info["cost"]]
    return jnp.concatenate([jnp.ravel(p) for p in parts + [getattr(model, f) for f in VISIBLE]])


@pytest.fixture(scope="module")
def unshifted():
    return quick.jit(lambda: outputs(mjxshift.load(Puck(), engine="mujoco")))()


@pytest.mark.slow
@pytest.mark.parametrize("name", STRONG)
def test_severity_1_is_the_plain_shift_and_0_is_none(name, unshifted):
    env = mjxshift.load(Puck(), [STRONG[name]], actor=actor, engine="mujoco")

    def at(severities):
        return jax.vmap(lambda one: outputs(env, env.shifts.at_severity(one)))(severities)

    plain, numbers, flags = quick.jit(
        lambda numbers, flags: (outputs(env), at(numbers), at(flags))
    )(np.float32([0, 1]), np.array([False, True]))
    assert np.abs(plain - unshifted).max() > 1e-3
    for none, whole in (numbers, flags):
        np.testing.assert_allclose(none, unshifted, atol=1e-6)
        np.testing.assert_allclose(whole, plain, atol=1e-6, rtol=1e-6)


def test_all_modes_together_are_whole_at_1_and_gone_at_0(unshifted):
    env = mjxshift.load(Puck(), list(STRONG.values()), actor=actor, engine="mujoco")
    at = jax.vmap(lambda severity: outputs(env, env.shifts.at_severity(severity)))
    none, whole = quick.jit(at)(np.float32([0, 1]))
    np.testing.assert_allclose(none, unshifted, atol=1e-6)
    np.testing.assert_allclose(whole, quick.jit(lambda: outputs(env))(), atol=1e-6, rtol=1e-6)


def test_a_push_on_a_ramp_has_that_share_of_its_force():
    push = shift("dynamics", "push", force=50, interval=20, duration=10)
    env = mjxshift.load("Hopper-v5", [push], terminate_when_unhealthy=False)

    def forces(severity):
        def step(state, _):
            state = env.step(state, jnp.zeros(3))
            return state, jnp.linalg.norm(env.scene(state).data.xfrc_applied)

        first = env.reset(KEY, None, env.shifts.at_severity(severity))
        return jax.lax.scan(step, first, length=100)[1]

    severities = np.float32([0, 0.25, 0.5, 1])
    found = quick.jit(jax.vmap(forces))(severities)
    pushing = found[-1] > 0
    assert 40 < pushing.sum() <= 50
    np.testing.assert_allclose(found, 50 * np.outer(severities, pushing), rtol=1e-5)


def test_state_noise_that_is_off_leaves_what_the_ant_reads_as_stale_as_mujoco_does():
    """Its reward is the distance between two positions that `mj_step` leaves a step behind."""
    noisy = mjxshift.load("Ant-v5", [shift("transition", "gauss", sigma=0.1)], engine="mujoco")
    plain, actions = mjxshift.load("Ant-v5", engine="mujoco"), np.full((5, 8), 0.5)
    off = quick.jit(lambda s: run(noisy, actions, shifts=noisy.shifts.at_severity(s)).reward)(0.0)
    np.testing.assert_allclose(off, quick.jit(lambda: run(plain, actions).reward)(), atol=1e-6)


def test_a_cost_that_only_the_shift_gives_follows_the_severity():
    env = mjxshift.load(Aim, [shift("cost", "shift", shift=8)])

    def cost(severity):
        first = env.reset(KEY, None, env.shifts.at_severity(severity))
        return env.step(first, jnp.zeros(2)).info["cost"]

    assert jax.jit(jax.vmap(cost))(np.float32([0, 0.25, 1])).tolist() == [0, 2, 8]


def test_every_hook_that_a_shift_can_have_is_off_at_severity_0():
    """A hook that is added to `Shift` must be added here, and so to `Layer`."""

    def spoilt(frame):
        numbers = ("obs", "action", "reward", "substeps", "dt")
        return frame.replace(
            **{name: jnp.add(getattr(frame, name), 1) for name in numbers},
            **{name: {"x": getattr(frame, name)["x"] + 1} for name in ("model", "data", "info")},
            done=True,
            unphysical=True,
        )

    hooks = {
        "edit_model": lambda self, model, strength, key: {"x": model["x"] + 1},
        "reset": lambda self, frame, key: (spoilt(frame), ()),
        "release": lambda self, frame: spoilt(frame),
        "before_step": lambda self, frame, memory, key: (spoilt(frame), ()),
        "after_step": lambda self, frame, memory, key: (spoilt(frame), ()),
    }
    methods = {name for name, value in vars(Shift).items() if callable(value) and name[0] != "_"}
    assert methods == {*hooks, "actuate", "report", "writes", "overrides"}
    stack = Stack((Layer(type("Spoil", (Shift,), hooks)()),))
    first = Frame(*[{"x": jnp.zeros(())}] * 2, obs=0.0, action=0.0, info={"x": 0.0})
    given = {"t", "strength", "observe", "goal", "pace"}
    values = {f.name for f in dataclasses.fields(Frame)} - given

    def after_a_step(severity):
        _, frame = stack.at_severity(severity)._every_hook(first, jax.random.key_data(KEY))
        return {name: getattr(frame, name) for name in values}

    untouched = {name: getattr(first, name) for name in values}
    for off in (0.0, False):
        chex.assert_trees_all_equal(after_a_step(off), untouched)
    for on in (1.0, True):
        chex.assert_trees_all_equal(after_a_step(on), after_a_step(None))
    assert all(after_a_step(None)[name] != untouched[name] for name in values)


def test_what_reaches_the_physics_follows_the_severity_and_its_spans_do_not():
    class Spoil(Shift):
        def actuate(self, drive, memory):
            return drive.replace(model={"x": jnp.float32(8)}, ctrl=jnp.float32(4), steps=2), ()

    sent = Drive({"x": jnp.zeros(())}, jnp.zeros(()), 5, None, 0.0, 0)
    for severity, expected in [(False, (0, 0, 5)), (0.0, (0, 0, 5)), (0.25, (2, 1, 2))]:
        _, got = Layer(Spoil(), severity).with_key(jax.random.key_data(KEY)).actuate(sent)
        assert (got.model["x"], got.ctrl, got.steps) == expected


def test_a_ramp_moves_numbers_part_of_the_way_and_delays_a_share_of_the_episodes():
    def cost(shifts, severity):
        env = mjxshift.load(Aim, shifts)

        def first_step(key, severity):
            state = env.reset(key, {"goal": jnp.zeros(2)}, env.shifts.at_severity(severity))
            return -env.step(state, jnp.array([1.0, 0])).reward

        both = jax.vmap(jax.vmap(first_step, (0, None)), (None, 0))
        return jax.jit(lambda: both(jax.random.split(jax.random.key(0), 400), severity))()

    severity = np.array([0, 0.25, 1])
    found = cost([scale("gain", 3), shift("reward", "shift", shift=-8)], severity)
    np.testing.assert_allclose(found[:, 0], (1 + 2 * severity) ** 2 + 8 * severity)
    for target in ("latency", "reward"):
        late = cost([shift(target, "delay", steps=2)], severity)
        assert set(np.unique(late)) == {0, 1}
        np.testing.assert_allclose(late.mean(1), 1 - severity, atol=0.07)
