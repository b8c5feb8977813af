"""Whole episodes against those recorded from the original, with the recorded actions."""

import functools

import jax
import numpy as np
import pytest

import mjxshift
from tests import quick
from tests.tasks.air_hockey import cases
from tests.tasks.air_hockey.cases import CASES, MODES
from tests.tasks.fancy_gym import needs_models
from tests.toys import scale

pytestmark = needs_models

STRETCH = {"lambda_low": 1e9, "lambda_high": 1e9, "dt0": cases.SUBSTEPS * cases.TIMESTEP / 1000}
SHIFTS = [
    scale("body_density", cases.MASS, index="all"),
    scale("actuator_gear", cases.GEAR, index="all"),
    scale("timestep", cases.TIMESTEP),
    {"target": "latency", "mode": "substep", "params": STRETCH},
]


def load(name, engine):
    case = CASES[name]
    shifts = SHIFTS if case.is_shifted else []
    return mjxshift.load(f"fancy/AirHockey-{case.mode}-v0", shifts, engine=engine, **case.arguments)


@functools.cache
def recorded(name):
    with np.load(cases.RECORDING) as arrays:
        return {k.partition("/")[2]: arrays[k] for k in arrays if k.startswith(f"{name}/")}


def corrected(name):
    """Returns the recording with the two faults put right that it still has."""
    steps = dict(recorded(name))
    if "2023" in CASES[name].mode:
        worst = np.hstack([steps[kind] for kind in steps if kind.endswith("constr")]).max(1)
        steps["reward"] = np.where(worst > 0, -steps["reward"], steps["reward"])
    if "defend" in CASES[name].mode:
        forwards = steps["obs"][:, 2 if "2023" in CASES[name].mode else 3]
        steps["success"] = steps["success"] * steps["terminated"] * (forwards > -0.1)
    return steps


def is_after_contact(name):
    steps = recorded(name)
    episodes = np.split(steps["mallet"] + steps["rim"], np.cumsum(steps["lengths"])[:-1])
    return np.concatenate([np.cumsum(contacts) > 0 for contacts in episodes])


def replay(env, name):
    """Returns what the recording holds, laid out as it is there."""
    lengths, shots = recorded(name)["lengths"], CASES[name].shots
    is_played = np.arange(lengths.max()) < lengths[:, None]
    actions = np.zeros((*is_played.shape, *env.action_space.shape), np.float32)
    actions[is_played] = recorded(name)["action"]

    def step(state, action):
        state = env.step(state, action)
        row = {"obs": state.obs, "reward": state.reward, "terminated": state.terminated}
        row |= {key: state.info[key] for key in ("jerk", "success")}
        return state, row | state.info["constraints_value"]

    def episode(position, velocity, actions):
        state = env.reset(jax.random.key(0), {"puck_pos": position, "puck_vel": velocity})
        return state.obs, jax.lax.scan(step, state, actions)[1]

    starts = np.array([s.position for s in shots]), np.array([s.velocity for s in shots])
    first, rows = jax.jit(jax.vmap(episode), compiler_options=quick.QUICKEST)(*starts, actions)
    return {key: np.asarray(value)[is_played] for key, value in rows.items()} | {"first": first}


def errors(found, expected):
    """For each field, the worst error of each step, relative to 1 plus the size."""
    worst = {}
    for key, ours in found.items():
        theirs = expected[key]
        assert np.shape(ours) == theirs.shape
        with np.errstate(invalid="ignore"):
            error = np.where(ours == theirs, 0, np.abs(ours - theirs) / (1 + np.abs(theirs)))
        worst[key] = error.reshape(len(error), -1).max(1)
    return worst


@pytest.mark.slow_except("3dof-defend-mujoco")
@pytest.mark.parametrize(
    ("name", "engine"),
    [(name, "mujoco") for name in CASES if name != "native_ccd"]
    + [(name, "fused") for name in (*MODES, "shifted")],
)
def test_episodes_are_the_originals_in_float64(name, engine):
    with jax.enable_x64():
        env = load(name, engine)
        found = errors(replay(env, name), corrected(name))
    # The recording is float32. So is the place from which the original's first reward starts.
    assert found.pop("reward").max() < 1e-5
    assert max(error.max() for error in found.values()) < 1e-6
    if "bounds" in recorded(name):
        bounds = env.action_space.low, env.action_space.high
        np.testing.assert_array_equal(bounds, recorded(name)["bounds"], strict=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::mjxshift.physics.selection.EngineFallback")
@pytest.mark.parametrize("name", [*MODES, "shifted"])
def test_episodes_are_the_originals_in_float32(name):
    env = load(name, "auto")
    assert env.engine == "fused"
    found = replay(env, name)
    # The jerk is 15 million times a difference of angles, whose rounding is 1e-7.
    np.testing.assert_allclose(found.pop("jerk"), recorded(name)["jerk"], rtol=1e-4, atol=10)
    worst = errors(found, corrected(name))
    # The controller's gains amplify the rounding of the angles, and a contact amplifies that.
    assert worst["obs"][~is_after_contact(name)].max() < 2e-4
    assert max(error.max() for error in worst.values()) < 2e-3


@pytest.mark.slow
def test_the_current_collider_can_be_asked_for():
    """With it, MuJoCo itself moves this episode by 0.012 if the puck starts 1e-12 m away."""
    expected = recorded("native_ccd")
    assert errors(replay(load("native_ccd", "auto"), "native_ccd"), expected)["obs"].max() < 0.05
    # The same shot sticks in the mallet here, and comes back with the older collider.
    assert expected["obs"][8, 3] < 0.1 and recorded("3dof-defend")["obs"][8, 3] > 0.5


@pytest.mark.parametrize("name", MODES)
def test_the_recording_has_the_events_that_matter(name):
    steps = corrected(name)
    assert steps["mallet"].any() and steps["rim"].any()
    assert 0 < steps["success"].sum() < steps["terminated"].sum()
    assert ((steps["reward"] < 0).any() and steps["reward"].max() > 100) == ("2023" in name)


@pytest.mark.slow_except("3dof-defend")
@pytest.mark.parametrize("name", MODES)
def test_starts_are_distributed_as_the_originals(name):
    env, quantiles = load(name, "mujoco"), recorded(name)["starts"]
    keys = jax.random.split(jax.random.key(0), 3000)
    data = quick.jit(jax.vmap(lambda key: env.reset(key).episode.data))(keys)
    qpos, qvel = data["qpos"][:, -3:], data["qvel"][:, -3:]
    starts = np.column_stack([qpos, qvel, np.hypot(qvel[:, 0], qvel[:, 1])])[:, None]
    shares = np.linspace(0, 1, len(quantiles))[:, None]
    # Equal distributions pass this in all but one column in ten thousand.
    assert ((starts < quantiles).mean(0) - shares).max() < 0.06
    assert (shares - (starts <= quantiles).mean(0)).max() < 0.06
