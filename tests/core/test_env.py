"""What every `Env` offers, whatever wraps it."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import mjxshift
from tests.toys import Countdown, scale


def test_a_wrapper_shows_the_facts_of_its_task():
    env = mjxshift.Wrapper(mjxshift.load("Hopper-v5", transforms=[mjxshift.ClipAction()]))
    original = gymnasium.make("Hopper-v5").unwrapped
    assert (env.dt, env.mj_model.nq, env.max_plans) == (original.dt, original.model.nq, None)
    box = mjxshift.load("SimpleReacherProMP-v0", black_box_kwargs={"replan_every": 50})
    assert mjxshift.Wrapper(box).max_plans == 200 // 50


def test_a_wrapper_gives_the_scene_and_the_metrics():
    env = mjxshift.Wrapper(mjxshift.load(Countdown))
    state = jax.jit(lambda: env.step(env.reset(jax.random.key(0)), jnp.zeros(1)))()
    assert env.scene(state).data["length"] == state.obs[0] and env.metrics(state) == {"double": 2}


def test_a_wrapper_keeps_what_it_has_under_a_declared_name():
    class Slower(mjxshift.Wrapper):
        @property
        def dt(self):
            return 2 * self.env.dt

    assert Slower(mjxshift.load("Pendulum-v1")).dt == 0.1


def test_an_env_without_a_task_runs_behind_gymnasium():
    inner = mjxshift.load(Countdown)

    class Own(mjxshift.Env):
        observation_space, action_space = inner.observation_space, inner.action_space
        reset, step, model, data = inner.reset, inner.step, inner.model, inner.data

    env = mjxshift.to_gymnasium(Own())
    env.reset(seed=0)
    assert env.step(np.float32([2]))[1] == 3 and env.unwrapped.model == {"pay": 1, "poison": 1}
    assert env.metadata["render_modes"] == []
    env.close()


def test_a_wrapper_that_forwards_every_attribute_keeps_its_shifts_and_its_horizon():
    class Forwarding(mjxshift.Wrapper):
        def __init__(self, env):
            self.env = env

        def __getattr__(self, name):
            return getattr(vars(self)["env"], name)

    env = Forwarding(mjxshift.load(Countdown, [scale("pay", 3)], max_episode_steps=9))
    adapted = mjxshift.to_gymnasium(env)
    adapted.reset(seed=0)
    assert adapted.step(np.zeros(1))[1] == 3 and env.task.max_episode_steps == 9


def test_a_declared_name_gives_a_dataclass_no_default():
    @dataclasses.dataclass
    class Timed(mjxshift.Wrapper):
        dt: float
        gain: float

    assert Timed(0.5, 2).dt == 0.5
