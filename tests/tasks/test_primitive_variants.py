"""The variants of DeepMind Control and Meta-World, beside those suites' own code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxshift
import primitives
from mjxshift.envs.resolve import resolve
from mjxshift.tasks.primitive_variants import metaworld
from mjxshift.tasks.registry import entries
from tests.wrappers.black_box.running import random_params


class BallInCup(mjxshift.RawInterfaceWrapper):
    @property
    def current_pos(self):
        return self.env.physics.named.data.qpos[["cup_x", "cup_z"]]

    @property
    def current_vel(self):
        return self.env.physics.named.data.qvel[["cup_x", "cup_z"]]


def test_ball_in_cup_equals_the_suites_own():
    pytest.importorskip("dm_control")
    kwargs = {"time_limit": 0.6, "black_box_kwargs": {"verbose": 2}}
    gains = {"controller_kwargs": {"p_gains": 5, "d_gains": 0.1}}
    original = mjxshift.make_bb("dmc:ball_in_cup-catch", [BallInCup], 0, **kwargs, **gains)
    wrappers = [mjxshift.dmc.suite.ball_in_cup.MPWrapper]
    native = mjxshift.make_bb("dmc:ball_in_cup-catch", wrappers=wrappers, seed=0, **kwargs, **gains)
    obs = original.reset()[0]
    assert_allclose(native.reset(options={"qpos": obs[:4], "qvel": obs[4:]})[0], obs[2:4], 1e-6)
    params = random_params(native, spread=0.1)
    ours, theirs = (env.step(params)[4] for env in (native, original))
    assert ours["trajectory_length"] == theirs["trajectory_length"] == 30
    assert_allclose(ours["step_observations"], theirs["step_observations"], atol=1e-4)


@pytest.mark.parametrize(
    ("task", "gains", "scale", "context", "seconds"),
    [
        ("dmc_ball_in_cup-catch_promp-v0", (50, 1), 1, 2, 20),
        ("dm_control_DMP/ball_in_cup-catch-v0", (50, 0.1), 10, 2, 20),
        ("dmc_reacher-easy_dmp-v0", (50, 1), 500, 4, 20),
        ("dm_control_ProMP/cartpole-two_poles-v0", (10, 10), 0.2, 8, 10),
    ],
)
def test_a_control_variant_has_its_defaults(task, gains, scale, context, seconds):
    pytest.importorskip("dm_control")
    env = mjxshift.load(task, engine="mujoco")
    generator, is_dmp = env.generator, "dmp" in task.lower()
    assert isinstance(generator, primitives.DMP if is_dmp else primitives.ProMP)
    assert (env.controller.p_gains, env.controller.d_gains) == gains
    assert_allclose([generator.weights_scale[0], generator.duration], [scale, seconds])
    assert generator.phase.configured.alpha_phase == (2 if is_dmp else 0)
    assert env.observation_space.shape == (context,)
    assert len(mjxshift.ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS["all"]) == 20


@pytest.mark.parametrize("flat", [True, False])
def test_reach_site_hides_the_joint_velocities(flat):
    pytest.importorskip("dm_control")
    env = mjxshift.make(
        "dm_control_ProMP/reach_site_features-v0",
        seed=0,
        max_episode_steps=3,
        flat_observation=flat,
        black_box_kwargs={"verbose": 2},
    )
    env.reset()
    context, *_, info = env.step(random_params(env))
    hidden = set(info["step_observations"][-1]) - set(context)
    assert context.shape == (36,) and hidden == set(env.unwrapped.data.qvel)


def test_every_metaworld_task_has_three_variants():
    pytest.importorskip("metaworld")
    listed = mjxshift.ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS
    assert [len(listed[key]) for key in ("ProMP", "DMP", "ProDMP")] == [50] * 3
    for spelling in (
        "ButtonPressProMP-v2",
        "ButtonPressProMP-v3",
        "metaworld_ProMP/button-press-v2",
    ):
        assert not entries()[spelling].hosted and spelling in listed["ProMP"]
    masks = {
        "PlateSlideBack": [36, 37, 38],
        "Basketball": [0, 1, 2, 36, 37, 38],
        "Hammer": [4, 5, 6, 36, 37, 38],
    }
    for name, context in masks.items():
        for prefix in ("", "original:"):
            interface = resolve(f"{prefix}{name}ProDMP-v2").transforms[-1].mp_wrapper
            assert np.r_[interface.context].tolist() == context


@pytest.mark.parametrize(("mp_type", "size"), [("ProMP", 20), ("ProDMP", 20), ("DMP", 24)])
def test_the_metaworld_controller_takes_the_hand_along_the_plan(mp_type, size):
    pytest.importorskip("metaworld")
    env = mjxshift.make(f"ButtonPress{mp_type}-v2", seed=0, black_box_kwargs={"verbose": 2})
    context, target = env.reset()[0], env.unwrapped.data.mocap_pos[0].copy()
    assert context.shape == (6,) and env.action_space.shape == (size,)
    assert env.get_wrapper_attr("generator").phase.configured.tau == 6.25
    info = env.step(random_params(env, spread=0.2))[4]
    assert info["trajectory_length"] == len(info["success"]) == 500
    for row, action in zip(info["positions"][:, :3], info["step_actions"][:, :3], strict=True):
        assert_allclose(action, np.clip(row - 100 * target, -1, 1), atol=1e-4)
        target = np.clip(target + action / 100, env.unwrapped.mocap_low, env.unwrapped.mocap_high)
    assert_allclose(info["step_actions"][:, 3], np.clip(info["positions"][:, 3], -1, 1), atol=1e-6)


def test_a_native_metaworld_variant_equals_the_hosted_one():
    pytest.importorskip("metaworld")
    kwargs = {"max_episode_steps": 40, "black_box_kwargs": {"verbose": 2}}
    original = mjxshift.make_bb("metaworld:reach-v2", [metaworld.HostedInterface], 0, **kwargs)
    native = mjxshift.make("ReachProMP-v2", engine="mujoco", **kwargs)
    context = original.reset()[0]
    start = {"object": original.unwrapped.obj_init_pos, "goal": context[3:]}
    assert_allclose(native.reset(options=start)[0], context, atol=1e-5)
    params = random_params(native)
    ours, theirs = (env.step(params) for env in (native, original))
    assert_allclose(ours[4]["step_actions"], theirs[4]["step_actions"], atol=1e-4)
    assert_allclose(ours[1], theirs[1], rtol=1e-4)
