"""What must hold for each registered mode, on a puck that slides towards a goal."""

import inspect
import operator
import random
import warnings

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.envs.shifted import ShiftedEnv
from shifts import ShiftError, ShiftSpec, ShiftWarning, Stack, build_stack
from shifts.registry import MODES
from tests import quick
from tests.shifts.puck import ACTIONS, KEY, NAMES, VISIBLE, Puck, actor, run, setting

pytestmark = pytest.mark.filterwarnings("ignore::shifts.ShiftWarning")


def stacked(env, lists):
    stacks = [build_stack(specs, env.task_info.context(actor)) for specs in lists]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *stacks)


def test_every_mode_acts_and_its_neutral_setting_does_not_in_one_program():
    # The puck has no free joint to put on a slope, no sensor and no servo; a robot's tests do.
    tested = {*NAMES, ("dynamics", "slope"), ("dynamics", "sensor_tilt"), ("actuator", "backlash")}
    assert tested == {(target, mode) for target, modes in MODES.items() for mode in modes}
    lists = [[setting(name, is_strong) for name in NAMES] for is_strong in (False, True)]

    def outputs(env, shifts=None):
        states = run(env, ACTIONS, shifts=shifts)
        model = env.model(jax.tree.map(lambda leaf: leaf[-1], states))
        parts = [states.obs, states.reward, states.info["cost"]]
        return jnp.concatenate([jnp.ravel(p) for p in parts + [getattr(model, f) for f in VISIBLE]])

    env, plain = mjxshift.load(Puck(), lists[0], actor=actor, engine="fused"), mjxshift.load(Puck())
    both = stacked(env, lists)
    # Lane 0 is neutral throughout; in lane n, shift n alone is strong.
    layers = [
        jax.tree.map(operator.itemgetter(lanes), layer)
        for lanes, layer in zip(
            np.eye(len(NAMES), len(NAMES) + 1, 1, int), both.layers, strict=True
        )
    ]
    shifted = jax.jit(
        jax.vmap(lambda shifts: outputs(env, shifts)), compiler_options=quick.UNOPTIMISED
    )(Stack(tuple(layers)))
    neutral, *strong = np.abs(shifted - jax.jit(lambda: outputs(plain))()).max(1)
    assert neutral < 1e-6
    assert [name for name, change in zip(NAMES, strong, strict=True) if not change > 1e-3] == []


def friction(index, factor):
    params = {"param": "geom_friction", "index": index, "factor": factor}
    return [ShiftSpec("dynamics", "scale", params)]


def test_sliding_distance_follows_friction():
    env = mjxshift.load(Puck(frame_skip=20), friction("all", 1))
    factors, start = np.array([0.5, 1, 2]), {"qvel": np.array([2.0, 0, 0, 0])}
    slide = jax.jit(jax.vmap(lambda shifts: run(env, np.zeros((15, 2)), start, shifts)))
    distance = slide(stacked(env, [friction("all", factor) for factor in factors])).obs[:, -1, 0]
    np.testing.assert_allclose(distance, 2**2 / (2 * 9.81 * 0.4 * factors), rtol=0.05)
    with pytest.warns(ShiftWarning, match="'floor' rules"):
        stacked(env, [friction("puck", 0.5)])


def test_an_impulse_is_exactly_as_late_as_each_slot_asks_and_all_compiles_once():
    lists = [[ShiftSpec("latency", "fixed", {"steps": steps})] for steps in range(9)]
    env = mjxshift.load(Puck(), lists[0])
    chex.clear_trace_counter()
    reset = jax.jit(jax.vmap(chex.assert_max_traces(lambda k, s: env.reset(k, None, s), 1)))
    step = jax.jit(jax.vmap(chex.assert_max_traces(lambda s, a: env.step(s, a), 1), (0, None)))
    state, executed = reset(jax.random.split(KEY, 9), stacked(env, lists)), []
    fresh = reset(jax.random.split(jax.random.key(1), 9), stacked(env, lists[::-1]))
    for k in range(12):
        if k == 4:
            state = jax.tree.map(lambda old, new: old.at[5].set(new[5]), state, fresh)
        state = step(state, np.full(2, k == 2, np.float32))
        executed.append(state.episode.data["ctrl"][:, 0])
    expected = np.eye(9, 12, 2)
    expected[5] = 0
    np.testing.assert_array_equal(np.transpose(executed), expected)


ODD_VALUES = [0, 1, -1, 3, 0.5, -0.3, 1e-30, 1e30, 2**31, "0.2", "all", "step", "hold", "torso", ""]
ODD_VALUES += [None, True, np.nan, np.inf, [], [1, 2], [0.1, 0, 2], [[1], [2, 3]], {"a": 1}, b"x"]


def odd_spec(rng):
    name = rng.choice(NAMES)
    spec = setting(name, True)
    known = list(inspect.signature(MODES[name[0]][name[1]]).parameters)[1:]
    for key in rng.sample(known, min(len(known), rng.randint(1, 2))):
        spec.params[key] = rng.choice(ODD_VALUES)
    if rng.random() < 0.3:
        spec.schedule = {"type": rng.choice(["constant", "linear", "step", "sine"])}
        for key in rng.sample(["start", "end", "t0", "t1", "period"], 2):
            spec.schedule[key] = rng.choice(ODD_VALUES[:12])
    return spec


def check_odd_shifts(seed, tries):
    rng, context, accepted = random.Random(seed), mjxshift.load(Puck()).task_info.context(actor), []
    for spec in (odd_spec(rng) for _ in range(tries)):
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                build_stack([spec], context, lambda message: None)
            accepted.append(spec)
        except ShiftError as error:
            assert str(error).startswith(f"Shift 1 ({spec.target}/{spec.mode}): "), spec
    specs = rng.sample(accepted, 8)
    env = mjxshift.load(Puck(), specs, actor=actor)
    states = jax.jit(lambda: run(env, ACTIONS), compiler_options=quick.UNOPTIMISED)()
    assert np.isfinite(states.obs).all() and np.isfinite(states.reward).all(), specs
    sound = np.isfinite(states.episode.data["qvel"]).all(1)
    assert (sound | (states.diverged & states.terminated)).all(), specs


def test_any_list_is_refused_clearly_or_runs_to_finite_flagged_results():
    check_odd_shifts(seed=0, tries=1000)


def check_odd_lists(seed, lists):
    """Whole entries and their fields are odd too, and sound shifts stand between them."""
    rng, built = random.Random(seed), 0
    env = mjxshift.load(Puck(), engine="mujoco")
    while built < lists:
        specs = [dict(vars(setting(rng.choice(NAMES), True))) for _ in range(rng.randint(1, 6))]
        place, odd = rng.randrange(len(specs)), rng.choice(ODD_VALUES)
        field = rng.choice([*specs[place], "extra"])
        specs[place] = rng.choice([odd, specs[place] | {field: odd}, odd_spec(rng)])
        try:
            stack = build_stack(specs, env.task_info.context(actor), lambda message: None)
        except ShiftError as error:
            assert str(error).startswith(f"Shift {place + 1}"), specs
            continue
        built += 1
        shifted = ShiftedEnv(env.task_info, stack, "mujoco")
        first = jax.eval_shape(shifted.reset, KEY)
        assert jax.tree.flatten(
            jax.eval_shape(shifted.step, first, ACTIONS[0])
        ) == jax.tree.flatten(first), specs


def test_any_list_is_refused_at_its_faulty_place_or_steps_with_the_tree_of_its_reset():
    check_odd_lists(seed=0, lists=8)


def test_a_shift_that_is_switched_off_leaves_no_trace():
    context = mjxshift.load(Puck()).task_info.context(actor)
    strong = [setting(name, True) for name in NAMES]
    ramp = {"type": "linear", "start": 2, "end": -1, "t1": 8}
    strong.append(ShiftSpec("dynamics", "scale", {"param": "body_inertia", "index": 1}, ramp))
    specs = [spec for spec in strong if build_stack([spec], context).layers[0].shift.switchable]
    left_out = {(s.target, s.mode) for s in strong if s not in specs and s.target != "cost"}
    assert {("observation", "adversarial"), ("latency", "substep")} <= left_out

    env, plain = mjxshift.load(Puck(), specs), mjxshift.load(Puck())
    off = env.shifts.at_severity(np.False_)

    def outputs(env, shifts=None):
        states = run(env, ACTIONS, shifts=shifts)
        return states.obs, states.reward, states.info["cost"], states.unphysical

    found, expected = jax.jit(
        lambda off: (outputs(env, off), outputs(plain)), compiler_options=quick.UNOPTIMISED
    )(off)
    chex.assert_trees_all_close(found, expected, atol=1e-6)
