import gymnasium
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift import RobustConfig, ShiftError, UsageError
from mjxshift.adapters import get_adapter
from tests.toys import scale, shift

START = {"qpos": np.array([0, 1.22, 0, 0, 0, 0.0]), "qvel": np.zeros(6)}
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (4, 3))


def last_observation(env):
    env.reset(seed=0)
    env.unwrapped.set_state(**START)
    return [env.step(action)[0] for action in ACTIONS][-1]


def test_parameters_written_by_hand_act_as_in_mujoco_and_outlast_resets():
    native, stock = mjxshift.make("Hopper-v5"), gymnasium.make("Hopper-v5")
    nominal = last_observation(stock)
    for env in (native, stock):
        adapter = get_adapter(env)
        for _ in range(2):
            adapter.apply("body_mass", factor=3, index="foot")
        adapter.set_param("gravity", -4)
        assert get_adapter(env).read("gravity") == -4 and adapter.get_nominal("gravity") == -9.81
        masses = adapter.read("body_mass", "all")[1:] / adapter.get_nominal("body_mass", "all")[1:]
        assert masses == pytest.approx([1, 1, 1, 3]) and "geom_size" in adapter.list_params()
    assert np.abs(last_observation(stock) - nominal).max() > 0.1
    np.testing.assert_allclose(last_observation(native), last_observation(stock), atol=1e-3)
    for env in (native, stock):
        get_adapter(env).reset_all()
        np.testing.assert_allclose(last_observation(env), nominal, atol=1e-3)

    for env in (native, stock):
        env.unwrapped.model.body("foot").mass *= 2
        mujoco.mj_setConst(env.unwrapped.model, mujoco.MjData(env.unwrapped.model))
        last_observation(env)
        env.unwrapped.model.opt.gravity[2] = -20
        env.unwrapped.data.qvel[0] += 1
    np.testing.assert_allclose(native.step(ACTIONS[0])[0], stock.step(ACTIONS[0])[0], atol=1e-3)
    np.testing.assert_allclose(last_observation(native), last_observation(stock), atol=1e-3)


@pytest.mark.slow
def test_contacts_softened_by_hand_act_as_in_mujoco():
    native, stock = mjxshift.make("Hopper-v5"), gymnasium.make("Hopper-v5")
    nominal = last_observation(stock)
    for env in (native, stock):
        env.unwrapped.model.geom_solref[:, 0] *= 3
    assert np.abs(last_observation(stock) - nominal).max() > 0.01
    np.testing.assert_allclose(last_observation(native), last_observation(stock), atol=1e-5)


def test_a_parameter_changes_in_the_middle_of_an_episode():
    native, stock = mjxshift.make("Pendulum-v1"), gymnasium.make("Pendulum-v1")
    obs, _ = native.reset(seed=0)
    stock.reset()
    stock.unwrapped.state = np.array([np.arctan2(obs[1], obs[0]), obs[2]])
    for gravity in (10, 2, 30):
        get_adapter(native).set_param("gravity", gravity)
        stock.unwrapped.g = gravity
        np.testing.assert_allclose(native.step([0.0])[0], stock.step([0.0])[0], atol=1e-5)
    with pytest.raises(UsageError, match="either"):
        get_adapter(native).apply("gravity")
    with pytest.raises(ShiftError, match="Unknown parameter"):
        get_adapter(native).read("speed")


def test_a_pipeline_on_an_adapter_is_that_of_one_list_even_through_a_wrapper():
    shifts = [
        scale("mass", 2),
        shift("dynamics", "uniform", param="gravity"),
        shift("observation", "gauss"),
    ]
    whole = mjxshift.make_robust("Pendulum-v1", shifts)
    inner = mjxshift.make_robust("Pendulum-v1", shifts[:1])
    stacked = mjxshift.build_pipeline(inner, shifts[1:])
    wrapped = mjxshift.build_pipeline(gymnasium.wrappers.OrderEnforcing(inner), shifts[1:])
    assert str(stacked) == str(whole)
    for seed in range(2):
        for env in (whole, stacked, wrapped):
            env.reset(seed=seed)
        for _ in range(3):
            expected = whole.step([1.0])[0]
            np.testing.assert_array_equal(stacked.step([1.0])[0], expected)
            np.testing.assert_allclose(wrapped.step([1.0])[0], expected, atol=1e-5)


def test_a_push_reaches_a_native_task_through_a_wrapper():
    push = shift("dynamics", "push", interval=2, duration=1, direction=[1, 0, 0])
    native = gymnasium.wrappers.OrderEnforcing(mjxshift.make("Hopper-v5"))
    found, expected = (
        last_observation(mjxshift.build_pipeline(env, [push]))
        for env in (native, gymnasium.make("Hopper-v5"))
    )
    assert np.abs(expected - last_observation(gymnasium.make("Hopper-v5"))).max() > 0.02
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_an_experiment_card_gives_its_task(tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/task.yaml").write_text(
        "env_id: Pendulum-v1\nmax_episode_steps: 2\nenv_kwargs: {g: 3, render_mode: rgb_array}"
    )
    (tmp_path / "configs/run.yaml").write_text("name: run\ntask: configs/task.yaml")
    env = mjxshift.make_env(
        tmp_path / "configs/run.yaml", [scale("gravity", 2)], env_kwargs={"g": 4}
    )
    env.reset()
    assert env.unwrapped.model["gravity"] == 8 and env.render_mode == "rgb_array"
    assert [env.step([0.0])[3] for _ in range(2)] == [False, True]


def test_resampled_attributes_are_drawn_before_each_reset():
    env = mjxshift.make_env({"env_id": "Pendulum-v1"}, resample={"g": [2, 3]}, seed=0)
    drawn = [(env.reset(), env.unwrapped.g)[1] for _ in range(20)]
    assert len(set(drawn)) == 20 and 2 <= min(drawn) < 2.3 and 2.7 < max(drawn) <= 3
    assert env.reset(seed=0)[1]["resample/g/value"] == drawn[0]
    for ranges, message in [({"max_sped": [1, 2]}, "'max_speed'"), ({"g": 3}, "low, high")]:
        with pytest.raises(UsageError, match=message):
            mjxshift.make_env("Pendulum-v1", resample=ranges)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env_id: Hopper-v5\nshift: []", r"line 2: Unknown key 'shift'. Did you mean 'shifts'"),
        ("env_id: Hopper-v5\nshifts:\n- {target: action, mode: gaus}", r"line 3: .*'gauss'"),
        ("seed: 1", "'env_id' is missing"),
        ("env_id: Hopper-v5\nseed: one", "'seed' must be a whole number"),
        ("- Hopper-v5", "expected a mapping"),
    ],
)
def test_a_faulty_configuration_names_its_place(tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UsageError, match=message):
        mjxshift.load_config(tmp_path / "config.yaml")


def test_a_configuration_passes_its_arguments_on():
    given = {"env_id": "Pendulum-v1", "shifts": None, "make_kwargs": {"g": 1.5}}
    assert RobustConfig.from_dict(given).make().unwrapped.model["gravity"] == 1.5
