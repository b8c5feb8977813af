"""Setting an attribute of a native task acts as it does in the original, or is refused."""

import copy
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics
from numpy.testing import assert_allclose

import mjxshift
from mjxshift import UsageError
from mjxshift.adapters.attributes import TaskAttributes, is_same
from mjxshift.envs.resolve import resolve
from mjxshift.tasks.workarounds import repair_robotics
from shifts.model.parameters import PARAMETERS, Parameter
from tests.quick import unoptimised  # noqa: F401
from tests.toys import Slope, scale, shift

CLASSIC = {
    "CartPole-v1": {"force_mag": 30, "gravity": 3.0, "state": (0.1, 0.2, -0.05, 0.3)},
    "Pendulum-v1": {"g": 4, "m": 2.0, "l": 0.7, "max_torque": 0.5, "state": [1.0, -1.0]},
    "Acrobot-v1": {
        "LINK_LENGTH_1": 1.3,
        "LINK_MASS_1": 0.6,
        "LINK_MASS_2": 1.7,
        "LINK_MOI": 0.8,
        "LINK_COM_POS_1": 0.3,
        "LINK_COM_POS_2": 0.6,
        "state": [0.5, 0.4, 0.3, 0.2],
    },
    "MountainCar-v0": {"force": 0.003, "gravity": 0.001, "state": [0.1, 0.01]},
    "MountainCarContinuous-v0": {"power": 0.004, "state": np.array([0.1, 0.01])},
}
# An original keeps these, but its episodes do not depend on them once it is made.
BOOKKEEPING = """
    _np_random _np_random_seed _ezpickle_args _ezpickle_kwargs action_space observation_space
    metadata render_mode spec screen clock isopen last_u low high low_state high_state action_arrow
    actions_num domain_fig fullpath width height camera_id camera_name observation_structure
    _model_names _mujoco _utils target_site_id tmp_xml_file_path
""".split()  # noqa: SIM905


def assert_same_steps(ours, stock, steps=4, atol=1e-5):
    stock.action_space.seed(0)
    for _ in range(steps):
        action = stock.action_space.sample()
        found, expected = ours.step(action), stock.step(action)
        assert_allclose(found[0], expected[0], atol=atol)
        assert found[1:4] == pytest.approx(expected[1:4], abs=atol)


@pytest.mark.slow_except("CartPole")
@pytest.mark.parametrize("task", CLASSIC)
def test_constants_and_the_state_act_as_in_gymnasium(task):
    ours, stock = RecordEpisodeStatistics(mjxshift.make(task)), gymnasium.make(task)
    for env in (ours, stock):
        env.reset(seed=0)
        for name, value in CLASSIC[task].items():
            assert env.set_wrapper_attr(name, value)
            assert_allclose(env.get_wrapper_attr(name), value, rtol=1e-6)
    assert_same_steps(ours, stock)
    ours.reset(), stock.reset()
    ours.unwrapped.state = stock.unwrapped.state
    assert_same_steps(ours, stock)
    with pytest.raises(ValueError, match="read-only"):
        ours.unwrapped.state[0] = 0


def test_a_setting_before_the_first_reset_reaches_copies_and_pickles():
    env, stock = mjxshift.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    assert env.state is None
    for one in (env, stock):
        one.unwrapped.force_mag *= 3
        one.unwrapped._sutton_barto_reward, one._max_episode_steps = True, 3
    for twin in (env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        stock.reset(seed=0)
        twin.reset(options={"state": stock.unwrapped.state})
        assert_same_steps(twin, stock, 3)
        assert twin.spec.max_episode_steps == 3
    assert mjxshift.make("CartPole-v1").force_mag == 10


def test_a_pickle_keeps_the_limit_that_gymnasium_was_given():
    env = gymnasium.make("mjxshift/CartPole-v1", max_episode_steps=700)
    assert pickle.loads(pickle.dumps(env)).unwrapped.pure.task.max_episode_steps == 700


@pytest.mark.slow
def test_arguments_of_a_mujoco_task_act_in_mid_episode():
    ours, stock = mjxshift.make("Hopper-v5"), gymnasium.make("Hopper-v5").unwrapped
    stock.reset(seed=0)
    ours.reset(options={"qpos": stock.data.qpos, "qvel": stock.data.qvel})
    assert_same_steps(ours, stock, 1, 1e-3)
    for env in (ours, stock):
        env._ctrl_cost_weight, env.frame_skip, env._healthy_z_range = 2, 2, (1.3, np.inf)
    assert ours.dt == stock.dt
    assert_same_steps(ours, stock, 3, 1e-3)
    with pytest.raises(UsageError, match="as an argument"):
        ours._exclude_current_positions_from_observation = False
    assert_same_steps(ours, stock, 1, 1e-3)


def test_a_task_of_ones_own_goes_on_under_its_shifts():
    late = shift("latency", "fixed", steps=1)
    env = mjxshift.make(Slope, shifts=[late], noise=0, max_episode_steps=2)
    env.reset(seed=0)
    env.step([7.0])
    env.a, env._max_episode_steps = 3, 5
    assert env.step([0.0])[1:4] == (307, False, False)


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("length", 1.0, r"set_param\('length'"),
        ("tau", 0.01, "Make the original"),
        ("total_mass", 3.0, "Make the original"),
        ("frame_skip", 2, "frame_skip=..."),
        ("_get_obs", lambda: 0, "Make the original"),
        ("force_mag", "strong", "finite number"),
        ("force_mag", [1, 2], "shape"),
        ("_sutton_barto_reward", 2, "true or false"),
    ],
)
def test_what_cannot_act_is_refused_by_every_route(name, value, remedy):
    env = RecordEpisodeStatistics(gymnasium.make("mjxshift/CartPole-v1"))
    with pytest.raises(UsageError, match=remedy):
        setattr(env.unwrapped, name, value)
    with pytest.raises(UsageError, match=remedy):
        env.set_wrapper_attr(name, value)
    with pytest.raises(UsageError, match=remedy):
        gymnasium.vector.SyncVectorEnv([lambda: env]).set_attr(name, [value])


def test_other_attributes_and_unchanged_values_are_taken():
    env, envs = mjxshift.make("CartPole-v1"), mjxshift.make_vec("CartPole-v1", 2)
    for one in (env, envs):
        one.goal, one.max_episode_steps, one.tau, one.length = "mine", 7, 0.02, 0.5
        assert (one.goal, one.max_episode_steps, one.pure.task.max_episode_steps) == (
            "mine",
            7,
            500,
        )
    assert not env.set_wrapper_attr("unheard_of", 1, force=False)
    envs.set_attr("rank", [0, 1])
    assert envs.get_attr("rank") == (0, 1) and envs.get_attr("force_mag") == (10, 10)


@pytest.mark.parametrize("name", ["force_mag", "state", "_max_episode_steps", "num_envs"])
def test_a_batch_refuses_the_tasks_attributes(name):
    envs = gymnasium.make_vec("mjxshift/CartPole-v1", 2)
    assert envs.spec.max_episode_steps == 500
    for attempt in (envs.set_attr, envs.unwrapped.__setattr__):
        with pytest.raises(UsageError, match="SyncVectorEnv"):
            attempt(name, 30)


def test_a_generator_and_a_render_mode_act():
    env, starts = mjxshift.make("CartPole-v1", width=8, height=6), []
    for seed in (1, 2, 1):
        env.np_random = np.random.default_rng(seed)
        starts.append(env.reset()[0].tolist())
    assert starts[0] == starts[2] != starts[1]
    env.render_mode = "rgb_array"
    assert env.render().shape == (6, 8, 3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow_except(*CLASSIC, "Hopper")
@pytest.mark.parametrize(
    "task_id",
    [
        *CLASSIC,
        *(
            f"{name}-v{version}"
            for name in """Hopper Walker2d HalfCheetah Ant Humanoid HumanoidStandup Swimmer Reacher
                InvertedPendulum InvertedDoublePendulum""".split()  # noqa: SIM905
            for version in (4, 5)
        ),
        *("Pusher-v5", "FetchPush-v4", "PointMaze_UMaze-v3"),
    ],
)
def test_every_attribute_of_the_original_is_known(task_id):
    if task_id.startswith(("Fetch", "Point")):
        pytest.importorskip("gymnasium_robotics")
        repair_robotics()
    stock = gymnasium.make(task_id).unwrapped
    stock.reset(seed=0)
    attributes = TaskAttributes(resolve(task_id).task)
    kept = {*vars(stock), *(n for n, v in vars(type(stock)).items() if np.isscalar(v))}
    kept = {name for name in kept if not name.startswith("__")} - {"_is_protocol"}
    assert kept - attributes.names - {*BOOKKEEPING} == set()
    for name in kept & attributes.names - {"state"}:
        try:
            value = attributes.read(name, lambda: ({}, {}))
        except AttributeError:
            continue
        assert is_same(value, getattr(stock, name)), name


def test_a_write_through_an_accessor_acts_or_is_refused():
    env = mjxshift.make("InvertedPendulum-v5")
    env.reset(seed=0)
    model, data, nominal = env.model, env.data, env.model.geom_solimp.copy()
    model.geom("cart").solimp[0] = 1
    model.actuator(0).actrange = [-9, 9]
    with pytest.raises(UsageError, match=r"actuator_actrange, model\.geom_solimp"):
        env.step([0.0])
    assert_allclose(model.geom_solimp, nominal)
    # Gymnasium's users call these, which write what MuJoCo derives.
    model.body("cart").mass *= 2
    mujoco.mj_setConst(model, mujoco.MjData(model))
    mujoco.mj_forward(model, data)
    data.time = 5
    env.step([0.0])
    assert data.time == pytest.approx(5 + env.dt)


@pytest.mark.slow
def test_dt_follows_a_shifted_timestep(monkeypatch):
    monkeypatch.setitem(PARAMETERS, "tick", Parameter("opt.timestep"))
    env = mjxshift.make("InvertedPendulum-v5", shifts=[scale("tick", 0.5)], engine="mujoco")
    data = env.data
    env.reset(seed=0)
    env.step([0.0])
    assert env.dt == pytest.approx(0.02) == data.time


def test_a_shift_that_replaces_a_constant_set_by_hand_says_so():
    env, heavy = mjxshift.make("Pendulum-v1", max_episode_steps=2), [scale("gravity", 1.1)]
    env.unwrapped.g = 2
    with pytest.warns(mjxshift.ShiftWarning, match="set on this environment"):
        mjxshift.build_pipeline(env, heavy)
    with pytest.warns(mjxshift.ShiftWarning, match="set on this environment"):
        mjxshift.evaluate(env, lambda obs: obs[:1], shifts=heavy, episodes=1)


@pytest.mark.parametrize(
    ("task", "name"), [("CartPole-v1", "_elapsed_steps"), ("SimpleReacherProMP-v0", "duration")]
)
def test_what_the_originals_wrappers_keep_is_refused_too(task, name):
    with pytest.raises(UsageError, match="would not reach"):
        mjxshift.make(task).set_wrapper_attr(name, 499)
