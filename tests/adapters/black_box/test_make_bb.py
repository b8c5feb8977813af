"""`make_bb`, `register`, `upgrade` and the lists of ids."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation, TransformReward
from numpy.testing import assert_allclose

import mjxshift
from mjxshift import UsageError
from mjxshift.envs.resolve import resolve
from mjxshift.rendering.frames import Viewer
from mjxshift.tasks.fancy.simple_reacher import SimpleReacher
from mjxshift.tasks.primitive_variants.fancy import SimpleReacherInterface
from tests.toys import grid_of, scale

pytestmark = pytest.mark.usefixtures("registries_restored")

CONFIG = {
    "black_box_kwargs": {"verbose": 2},
    "traj_gen_kwargs": {"trajectory_generator_type": "promp"},
    "controller_kwargs": {"controller_type": "position"},
    "phase_kwargs": {"phase_generator_type": "linear"},
    "basis_kwargs": {"basis_generator_type": "rbf", "num_basis": 3},
}


class Slider(gymnasium.Env):
    """Goes wherever the action says, and earns its position."""

    dt = 0.1
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Dict(
        goal=gymnasium.spaces.Box(-9, 9, (2,)), place=gymnasium.spaces.Box(-9, 9, (1,))
    )
    current_vel = 0.0

    def __init__(self, pay=1.0):
        self.pay, self.current_pos, self.steps = pay, np.zeros(1), np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.current_pos[:] = self.steps[:] = 0
        return self.observe(), {}

    def step(self, action):
        self.current_pos[:], self.steps[:] = action, self.steps + 1
        info = {"steps": self.steps} | ({"success": True} if self.steps == 3 else {})
        return self.observe(), self.pay * float(action[0]), False, False, info

    def observe(self):
        return {"goal": np.float32([4, 5]), "place": np.float32(self.current_pos)}


class SliderInterface(mjxshift.RawInterfaceWrapper):
    mp_config = {"ProMP": CONFIG}  # noqa: RUF012
    context_mask = np.array([True, True, False])


class OldStyleReacher(mjxshift.RawInterfaceWrapper):
    """Reaches through the wrappers for `data`, as code for Fancy Gym does."""

    @property
    def current_pos(self):
        return self.env.data.qpos[:2]

    @property
    def current_vel(self):
        return self.data.qvel[:2]


def test_a_users_environment_becomes_a_black_box():
    wrappers, config = [SliderInterface, FlattenObservation], copy.deepcopy(CONFIG)
    env = mjxshift.make_bb(Slider(), wrappers, seed=0, fallback_max_steps=4, **config)
    assert (wrappers, config) == ([SliderInterface, FlattenObservation], CONFIG)
    assert env.reset()[0].tolist() == [4, 5]
    obs, reward, terminated, truncated, info = env.step(np.full(3, 2.0))
    assert (obs.tolist(), reward, terminated, truncated) == ([4, 5], 4.0, False, True)
    assert info["success"] == [None, None, True, None]
    assert np.ravel(info["steps"]).tolist() == [1, 2, 3, 4]
    assert_allclose(info["positions"], np.full((4, 1), 2.0), rtol=1e-6)
    assert env.set_wrapper_attr("pay", 3.0) and env.unwrapped.pay == 3.0


def test_time_limit_is_the_episodes_length_in_seconds():
    hosted = mjxshift.make_bb(
        Slider, [SliderInterface], time_limit=0.7, black_box_kwargs={"verbose": 0}
    )
    hosted.reset()
    info = hosted.step(np.zeros(3))[4]
    assert info["trajectory_length"] == info["steps"] == 7 and info["success"]
    native = mjxshift.make_bb("SimpleReacher-v0", [SimpleReacherInterface], time_limit=3)
    assert native.pure.task.max_episode_steps == native.pure.generator.num_steps == 300
    assert pickle.loads(pickle.dumps(native)).pure.generator.num_steps == 300


def test_gymnasium_wrappers_stand_between_a_native_task_and_the_box():
    rewards = []
    for more in ([], [lambda env: TransformReward(env, lambda reward: 2 * reward)]):
        wrappers, shifts = [SimpleReacherInterface, *more], [scale("actuator_gear", 3.0)]
        env = mjxshift.make_bb(
            "SimpleReacher-v0",
            wrappers,
            seed=1,
            shifts=shifts,
            time_limit=0.2,
            max_episode_steps=20,
        )
        env.reset()
        rewards.append(env.step(np.ones(10))[1])
    assert_allclose(rewards[1], 2 * rewards[0], rtol=1e-5)


def test_the_promp_reacher_equals_gymnasiums_own_under_a_fancy_gym_wrapper():
    config = {
        "controller_kwargs": {"p_gains": 0.6, "d_gains": 0.075},
        "basis_kwargs": {"num_basis": 6},
    }
    original = mjxshift.make_bb("Reacher-v2", [OldStyleReacher], seed=0, **config)
    assert type(original.unwrapped).__module__.startswith("gymnasium")
    obs, data = original.reset()[0], original.unwrapped.data
    native = gymnasium.make("gym_ProMP/Reacher-v2")
    assert_allclose(native.reset(options={"qpos": data.qpos, "qvel": data.qvel})[0], obs[4:6], 1e-6)
    params = np.linspace(-1, 1, 12)
    assert_allclose(native.step(params)[1], original.step(params)[1], rtol=1e-5)


def test_a_registered_gymnasium_environment_gets_every_spelling():
    override = {"ProMP": {"basis_generator_kwargs": {"num_basis": 4}}}
    mjxshift.register(
        "lab/Slider-v0",
        Slider,
        SliderInterface,
        add_mp_types=["ProMP", "DMP"],
        mp_config_override=override,
        max_episode_steps=20,
        disable_env_checker=True,
        kwargs={"pay": 2.0},
    )
    listed = mjxshift.MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS["lab"]
    assert listed["all"] == ["lab/SliderProMP-v0", "lab/SliderDMP-v0"] and not listed["ProDMP"]
    assert "lab_DMP/Slider-v0" in mjxshift.ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS["DMP"]
    more = {"basis_generator_kwargs": {"num_basis": 7}}
    assert gymnasium.make("lab_ProMP/Slider-v0", mp_config_override=more).action_space.shape == (7,)
    result = mjxshift.evaluate("lab/SliderProMP-v0", [0.5] * 4, grid_of(), episodes=1)["nominal"]
    assert_allclose([result.returns[0], result.lengths[0]], [20, 20], rtol=1e-5)


def test_a_native_task_stays_pure():
    mjxshift.register("Arm-v1", SimpleReacher, SimpleReacherInterface, kwargs={"n_links": 3})
    assert mjxshift.load("gym_DMP/Arm-v1").action_space.shape == (18,)
    mjxshift.upgrade("lab/Hop-v0", base_id="Hopper-v5", add_mp_types=["ProMP"])
    env = mjxshift.load("lab/HopProMP-v0", engine="mujoco")
    assert (env.action_space.shape, env.observation_space.shape) == ((15,), (11,))
    assert np.ravel(env.interface.driven_entries).tolist() == [3, 4, 5] * 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mjxshift.make_bb(Slider(), [], fallback_max_steps=4), "RawInterfaceWrapper"),
        (lambda: mjxshift.make_bb(Slider(), [SliderInterface]), "fallback_max_steps"),
        (lambda: mjxshift.make_bb(Slider(), SliderInterface), "list of classes"),
        (lambda: mjxshift.make_bb(Slider(), [SimpleReacherInterface]), "is hosted"),
        (lambda: mjxshift.make_bb(Slider(), [], {}, black_box_kwargs={}), "once"),
        (lambda: mjxshift.make_bb("Reacher-v5", [SliderInterface]), "observation's 10 entries"),
        (lambda: mjxshift.make_bb("Reacher-v5", [OldStyleReacher], time_limit=2), "steps=100"),
        (
            lambda: mjxshift.make_bb(Slider, [], time_limit=1, traj_gen_kwargs={"duration": 2}),
            "Make them equal",
        ),
        (lambda: mjxshift.upgrade("Hoper-v5"), "Hopper-v5"),
        (lambda: mjxshift.upgrade("Hopper-v5", add_mp_types=["PromP", "GMM"]), "ProDMP"),
        (lambda: mjxshift.upgrade("Hopper-v5", mp_config_override={"DMP": {"tau": 1}}), "'tau'"),
        (lambda: mjxshift.register("Hopper-v5", Slider), "already"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()


def test_the_lists_hold_each_variant_once():
    fancy = mjxshift.ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS
    assert [len(fancy[key]) for key in ("ProMP", "DMP", "ProDMP", "all")] == [32, 25, 33, 90]
    assert "fancy_DMP/HoleReacher-v0" in fancy["DMP"] and "HoleReacherDMP-v0" in fancy["DMP"]
    assert "HoleReacherDMP-v0" not in fancy["ProMP"]
    assert mjxshift.ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS["ProMP"][0] == "ReacherProMP-v2"
    for mp_type in ("ProMP", "DMP", "ProDMP"):
        kinds = [resolve(task).transforms[-1].config["traj_gen_kwargs"] for task in fancy[mp_type]]
        assert {kind["trajectory_generator_type"] for kind in kinds} == {mp_type.lower()}


def test_one_call_of_render_shows_every_later_control_step(monkeypatch):
    shown = []
    monkeypatch.setattr(Viewer, "render", lambda self, state: shown.append(int(state.t)))
    env = mjxshift.make("SimpleReacherProMP-v0", seed=1, max_episode_steps=6)
    env.render(mode="human")
    env.reset()
    env.step(env.action_space.sample())
    assert shown == list(range(7))
    env.render()
    env.reset()
    env.step(env.action_space.sample())
    assert len(shown) == 7
