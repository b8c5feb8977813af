"""Calls as Fancy Gym's users and its own tests make them."""

import gymnasium
import numpy as np
import pytest

import mjxshift
from tests.quick import unoptimised  # noqa: F401

LISTED = mjxshift.ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS["all"]
DICTIONARIES = (
    {"verbose": 2},
    {"trajectory_generator_type": "dmp"},
    {"controller_type": "motor"},
    {"phase_generator_type": "exp"},
    {"basis_generator_type": "rbf", "num_basis": 3},
)


class Links(mjxshift.RawInterfaceWrapper):
    @property
    def context_mask(self):
        return np.arange(3 * self.n_links + 5) // 2 == self.n_links

    @property
    def current_pos(self):
        return self.data.qpos[: self.n_links]

    @property
    def current_vel(self):
        return self.sim.data.qvel[: self.n_links]

    @property
    def dt(self):
        return self.env.control_timestep()


def test_gymnasium_knows_every_listed_id():
    assert len(LISTED) > 48
    assert [gymnasium.spec(task_id).kwargs["task_id"] for task_id in LISTED] == list(LISTED)


@pytest.mark.slow_except("SimpleReacher")
@pytest.mark.parametrize(
    "task_id", ["SimpleReacherDMP-v0", "dmc_reacher-easy_promp-v0", "AssemblyProMP-v2"]
)
def test_a_listed_id_runs_for_as_long_as_its_spec_says(task_id):
    if task_id not in LISTED:
        pytest.skip("Its extra is not installed.")
    env = gymnasium.make(task_id)
    env.reset(seed=0)
    *_, truncated, info = env.step(np.zeros(env.action_space.shape))
    assert truncated and info["trajectory_length"] == env.spec.max_episode_steps


def test_make_bb_takes_its_dictionaries_by_position():
    env = mjxshift.make_bb("fancy/Reacher5d-v0", [Links], *DICTIONARIES, 0.4, seed=1)
    context = env.reset()[0]
    np.testing.assert_allclose(context, env.unwrapped.data.qpos[5:], atol=1e-6)
    assert env.action_space.shape == (5 * (3 + 1),)
    info = env.step(env.action_space.sample())[4]
    assert len(info["step_rewards"]) == env.spec.max_episode_steps == 20


def test_a_wrapper_reads_what_the_original_keeps():
    wrapper = mjxshift.RawInterfaceWrapper(gymnasium.make("fancy/HoleReacher-v0", hole_width=0.3))
    wrapper.reset(options={"qpos": [1, 0, 0, 0, 0], "qvel": [0, 2, 0, 0, 0]})
    assert (wrapper.env.n_links, wrapper.env.random_start, wrapper.initial_width) == (5, True, 0.3)
    assert (wrapper.current_pos[0], wrapper.current_vel[1]) == (1, 2)
    assert mjxshift.make("ViaPointReacher-v0").initial_via_target is None


def test_the_wrappers_have_fancy_gyms_paths_and_go_around_an_environment():
    env = gymnasium.make("fancy/HoleReacher-v0")
    wrapper = mjxshift.envs.classic_control.hole_reacher.MPWrapper(env)
    wrapper.reset(options={"qpos": [1, 0, 0, 0, 0]})
    assert isinstance(wrapper, gymnasium.Wrapper) and wrapper.current_pos[0] == 1
    assert wrapper.context_mask.sum() == 18


@pytest.mark.parametrize("others", [[], [mjxshift.TimeAwareObservation]], ids=["scan", "loop"])
def test_a_black_box_shows_its_settings_and_its_time_once(others):
    wrappers = [mjxshift.envs.classic_control.simple_reacher.MPWrapper, *others]
    env = mjxshift.make_bb("SimpleReacher-v0", wrappers, {"learn_sub_trajectories": True}, {})
    timed = mjxshift.TimeAwareObservation(mjxshift.make("SimpleReacher-v0"))
    np.testing.assert_array_equal(env.observation_space.high, timed.observation_space.high)
    assert others or env.observation_space == timed.observation_space
    assert env.learn_sub_trajectories and not env.do_replanning and env.traj_gen.learn_tau
    assert env.traj_gen.tau == env.duration == 2
    env.reset(seed=0)
    obs = env.step(np.r_[0.5, np.zeros(env.action_space.shape[0] - 1)])[0]
    assert env.traj_gen.tau.numpy() == 0.5 and obs[-1] == 0.25
    with pytest.raises(mjxshift.UsageError, match="mp_config_override"):
        env.learn_sub_trajectories = False
    timed.reset(seed=0)
    assert timed.step(np.zeros(2))[0][-1] == np.float32(1 / 200)


def test_other_dimensions_than_the_tasks_give_spaces_but_no_episode():
    with pytest.warns(UserWarning, match="cannot be run"):
        env = mjxshift.make_bb(
            "SimpleReacher-v0", [mjxshift.RawInterfaceWrapper], traj_gen_kwargs={"action_dim": 3}
        )
    assert env.action_space.shape == (3 * 5,)
    with pytest.raises(mjxshift.UsageError, match="is 3, but"):
        env.reset()


@pytest.mark.slow
def test_metaworlds_wrappers_go_around_an_original_and_compile_a_native_task():
    pytest.importorskip("metaworld")
    kind, task_id = mjxshift.meta.goal_change_mp_wrapper.MPWrapper, "metaworld/assembly-v3"
    wrapper = kind(mjxshift.make(task_id))
    wrapper.reset(seed=0)
    assert np.flatnonzero(wrapper.context_mask).tolist() == [36, 37, 38]
    np.testing.assert_allclose(wrapper.current_pos[:3], [0, 60, 20])
    assert mjxshift.make_bb(task_id, [kind]).pure.observation_space.shape == (3,)
