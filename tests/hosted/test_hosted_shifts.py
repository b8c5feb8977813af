from typing import ClassVar

import gymnasium
import jax
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env

import mjxshift
from mjxshift import ShiftError, ShiftSpec, ShiftWarning
from mjxshift.envs.spec import TaskSpec

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (10, 3))


def hosted(env, *shifts, **kwargs):
    env = gymnasium.make(env) if isinstance(env, str) else env
    return TaskSpec.read(env, shifts=shifts).hosted(**kwargs)


def edit(mode, param, **params):
    return ShiftSpec("dynamics", mode, {"param": param, **params})


def trace(env, actions=ACTIONS, seed=0):
    first = env.reset(seed=seed)[0]
    steps = [env.step(action) for action in actions]
    return np.array([first, *(step[0] for step in steps)]), sum(step[1] for step in steps)


@pytest.mark.parametrize(
    ("shift", "largest_change", "return_change"),
    [
        (edit("scale", "gravity", factor=1.3), 0.510, -0.108),
        (ShiftSpec("latency", "fixed", {"steps": 2}), 3.825, -1.441),
    ],
)
def test_robustrllibs_figures_hold_on_gymnasiums_hopper(shift, largest_change, return_change):
    nominal, shifted = trace(gymnasium.make("Hopper-v5")), trace(hosted("Hopper-v5", shift))
    assert np.abs(shifted[0] - nominal[0]).max() == pytest.approx(largest_change, abs=5e-4)
    assert shifted[1] - nominal[1] == pytest.approx(return_change, abs=5e-4)


def test_neutral_shifts_keep_every_digit():
    neutral = (
        edit("scale", "body_mass", index="all"),
        ShiftSpec("observation", "shift", {"shift": 0}),
    )
    found = trace(hosted("Hopper-v5", *neutral))
    np.testing.assert_array_equal(found[0], trace(gymnasium.make("Hopper-v5"))[0])


def test_a_mass_edit_is_that_of_mujoco_and_is_taken_back():
    env = hosted("Hopper-v5", edit("scale", "body_mass", index="torso", factor=2))
    expected = gymnasium.make("Hopper-v5")
    model, nominal = expected.unwrapped.model, env.unwrapped.model.dof_invweight0.copy()
    model.body("torso").mass *= 2
    mujoco.mj_setConst(model, expected.unwrapped.data)
    actions = np.zeros((40, 3))
    for seed in (0, 1):
        found = trace(env, actions, seed)[0]
        np.testing.assert_allclose(found, trace(expected, actions, seed)[0], atol=1e-5)
    np.testing.assert_allclose(env.unwrapped.model.dof_invweight0, model.dof_invweight0, rtol=1e-6)
    env.close()
    np.testing.assert_allclose(env.unwrapped.model.dof_invweight0, nominal, rtol=1e-12)


def test_a_composition_gives_the_native_tasks_episode():
    shifts = [
        edit("uniform", "gravity"),
        ShiftSpec(
            "dynamics",
            "scale",
            {"param": "actuator_gear", "index": "all"},
            {"type": "linear", "start": 1, "end": 0.5, "t1": 5},
        ),
        ShiftSpec("dynamics", "push", {"interval": 4, "duration": 2, "direction": "random_x"}),
        ShiftSpec("transition", "gauss", {"sigma": 0.002}),
        ShiftSpec("latency", "substep"),
        ShiftSpec("action", "gauss"),
        ShiftSpec("observation", "gauss"),
        ShiftSpec("latency", "delay", {"steps": 3}),
        ShiftSpec("cost", "uniform"),
    ]
    env, pure = hosted("Hopper-v5", *shifts), mjxshift.load("Hopper-v5", shifts, engine="mujoco")
    obs, _ = env.reset(seed=5)
    start = {"qpos": env.unwrapped.data.qpos.copy(), "qvel": env.unwrapped.data.qvel.copy()}
    state, step = jax.jit(pure.reset)(jax.random.key(5), start), jax.jit(pure.step)
    np.testing.assert_allclose(obs, state.obs, atol=1e-6)
    for action in ACTIONS:
        obs, reward, _, _, info = env.step(action)
        state = step(state, action)
        np.testing.assert_allclose(obs, state.obs, atol=1e-4)
        assert reward == pytest.approx(float(state.reward), abs=1e-4)
        for name, value in state.info.items():
            np.testing.assert_allclose(info[name], value, atol=1e-4, err_msg=name)


def test_the_first_observation_shows_the_edit():
    env = hosted("Ant-v5", edit("translate", "freejoint_pos", index="torso", offset=[0, 0, 0.5]))
    nominal = gymnasium.make("Ant-v5").reset(seed=0)[0]
    for _ in range(2):
        assert env.reset(seed=0)[0][0] == pytest.approx(nominal[0] + 0.5)


def test_a_blow_up_that_mujoco_hides_is_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = hosted("HalfCheetah-v5")
    env.reset(seed=0)
    env.unwrapped.data.qvel[3] = 1e12
    _, reward, terminated, _, info = env.step(np.zeros(6))
    assert (reward, terminated, info["diverged"]) == (0, True, True)
    env.reset()
    assert not env.step(np.zeros(6))[4]["diverged"]


class Drift(gymnasium.Env):
    observation_space, action_space = Box(0, 1e6, (1,), float), Box(-1, 1, (1,))
    shift_parameters: ClassVar = ["speed"]
    speed = 0.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros(1)
        return self.x, {}

    def step(self, action):
        self.x = self.x + self.speed
        return self.x, 1.0, False, False, {"note": "text"}


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped")
def test_a_users_environment_opens_its_own_attributes():
    env, factors = hosted(Drift(), edit("uniform", "speed"), seed=1), []
    for _ in range(3):
        factors.append(env.reset()[1]["dynamics/uniform/speed/factor"])
        obs, _, _, _, info = env.step(np.zeros(1))
        assert obs[0] == pytest.approx(0.5 * factors[-1]) and info["note"] == "text"
    assert len(set(factors)) == 3
    again = hosted(Drift(), edit("uniform", "speed"), seed=1).reset()[1]
    assert again["dynamics/uniform/speed/factor"] == factors[0]
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize(
    ("shift", "reason"),
    [
        (edit("scale", "gravity"), "shift_parameters"),
        (ShiftSpec("dynamics", "push"), "needs a MuJoCo task"),
        (ShiftSpec("action", "gauss"), "continuous action"),
    ],
)
def test_a_shift_that_the_task_cannot_take_says_why(shift, reason):
    with pytest.raises(ShiftError, match=reason):
        hosted("FrozenLake-v1", shift)


def test_spaces_that_are_no_boxes_take_delays():
    env = hosted("Blackjack-v1", ShiftSpec("latency", "fixed", {"steps": 1}))
    expected = gymnasium.make("Blackjack-v1")
    assert env.reset(seed=2)[0] == expected.reset(seed=2)[0]
    assert [env.step(a)[0] for a in (1, 0)] == [expected.step(a)[0] for a in (1, 1)]


@pytest.fixture
def lander():
    pytest.importorskip("Box2D")
    return lambda **kwargs: gymnasium.make("LunarLanderContinuous-v3", **kwargs)


def kick(env, action):
    """Returns the change of the lander's velocity in its first step."""
    before = env.reset(seed=0)[0]
    return (env.step(np.float32(action))[0] - before)[2:4]


def test_the_landers_gravity_and_engines(lander):
    fall, main, side = (kick(lander(), action) for action in ([-1, 0], [1, 0], [-1, 1]))
    moon = hosted(lander(), edit("scale", "gravity", factor=0.5))
    # 5 m/s^2 for 0.02 s, in the observation's unit of 7.5 m/s.
    assert (kick(moon, [-1, 0]) - fall)[1] == pytest.approx(5 * 0.02 / 7.5, rel=1e-3)
    strong = hosted(lander(), edit("scale", "engine_power", factor=2))
    assert (kick(strong, [1, 0]) - fall)[1] == pytest.approx(2 * (main - fall)[1], rel=0.01)
    assert (kick(strong, [-1, 1]) - fall)[0] == pytest.approx(2 * (side - fall)[0], rel=0.02)
    np.testing.assert_array_equal(kick(lander(), [1, 0]), main)


def test_the_landers_wind_and_friction(lander):
    with pytest.warns(ShiftWarning, match="wind is off"):
        hosted(lander(), edit("set", "wind_power", value=5))
    calm = kick(lander(), [-1, 0])
    on = edit("set", "enable_wind", value=1), edit("set", "turbulence_power", value=0)
    weak, strong = (hosted(lander(), *on, edit("set", "wind_power", value=v)) for v in (5, 10))
    gust = (kick(weak, [-1, 0]) - calm)[0]
    assert gust != 0 and (kick(strong, [-1, 0]) - calm)[0] == pytest.approx(2 * gust, rel=0.02)

    env = hosted(lander(), edit("scale", "friction", factor=3))
    for _ in range(2):
        env.reset()
        bodies = env.unwrapped.lander, env.unwrapped.legs[0]
        assert [body.fixtures[0].friction for body in bodies] == pytest.approx([0.3, 0.6])
