"""Behaviour cloning and DAgger, on tasks whose right answers are known."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.learning.algorithms.imitation import DaggerSettings
from tests.quick import unoptimised  # noqa: F401
from tests.rendering.still_life import StillLife
from tests.toys import Slope

SMALL = {"num_envs": 16, "unroll": 8, "width": 16, "channels": 8, "learning_rate": 1e-2}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flash(mjxshift.Task):
    """The first picture has a red and a green stripe. Two steps on, say where the goal's was."""

    max_episode_steps: int = 3
    side: int = 10

    start_keys = ("goal",)
    action_names = ("left", "right")

    def variables(self):
        return {"red": np.zeros((), int), "goal": np.zeros((), int)}

    def sensors(self):
        def picture(scene):
            half = jnp.arange(self.side)[:, None] >= self.side // 2
            row = jnp.where(half == scene.data["red"], np.array([255, 0, 0]), np.array([0, 255, 0]))
            return jnp.broadcast_to(row * (scene.t == 0), (6, self.side, 3)).astype(jnp.uint8)

        goal = mjxshift.Sensor("goal", lambda s: s.data["goal"], gymnasium.spaces.Discrete(2))
        return mjxshift.Sensor("rgb", picture), goal

    def reset(self, scene, key, start, physics):
        red, goal = jax.random.bits(key, (2,)) % 2
        return scene.with_data(red=red, goal=start.get("goal", goal))

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(1.0 * (scene.t == 2) * (action == self._answer(scene)))

    def query_expert(self, scene):
        """Until the last step its advice is wrong, and it says that it does not know."""
        return self._answer(scene) ^ (scene.t < 2), scene.t == 2

    def metrics(self, scene):
        return {"goal": scene.data["goal"]}

    def _answer(self, scene):
        return scene.data["red"] ^ scene.data["goal"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Homing(mjxshift.Task):
    """The expert's action is `3 - 2 x`, in a range that is not centred on zero."""

    max_episode_steps: int = 4

    def variables(self):
        return {"x": np.zeros(1)}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(0, 10, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(x=jax.random.uniform(key, (1,), minval=-1))

    def step(self, scene, action, physics):
        error = action - self.query_expert(scene)[0]
        return self.reset(scene, scene.step_key, {}, physics), mjxshift.Outcome(-abs(error[0]))

    def observe(self, scene):
        return scene.data["x"]

    def query_expert(self, scene):
        return 3 - 2 * scene.data["x"], True


def mean_return(task, policy):
    env, keys = mjxshift.load(task), jax.random.split(jax.random.key(1), 200)
    episode = jax.vmap(lambda key: mjxshift.rollout(env, policy, key, task.max_episode_steps))
    return float(jax.jit(episode)(keys).reward.sum(1).mean())


@pytest.fixture(scope="module")
def dagger(tmp_path_factory):
    sampler = mjxshift.TaskSampler(Flash(), {"goal": [0, 1]})
    return mjxshift.train(
        sampler, "dagger", steps=8000, out=tmp_path_factory.mktemp("run"), **SMALL
    )


@pytest.mark.slow
def test_dagger_learns_to_remember_what_it_saw(dagger):
    policy = mjxshift.load_policy(dagger.folder / "policy.safetensors")
    assert mean_return(Flash(), policy) > 0.97


def test_the_expert_hands_over_to_the_learner(dagger):
    shares = [float(DaggerSettings(handover=0.5).expert_share(done)) for done in (0, 0.25, 0.9)]
    assert shares == [1, 0.5, 0]
    returns = dagger.progress["mean_return"]
    assert returns[0] == 1 and returns.min() < 1 and returns[-5:].mean() > 0.95
    assert 0.4 < dagger.progress["goal"].mean() < 0.6 and "sampler" in dagger.config


def test_a_policy_refuses_pictures_of_another_size(dagger):
    with pytest.raises(mjxshift.UsageError, match=r"rgb \(6, 10, 3\).*rgb \(6, 12, 3\)"):
        mean_return(Flash(side=12), dagger.policy)


def test_cloning_is_one_pure_function_and_fits_continuous_actions():
    learn = mjxshift.learner(Homing(), "bc", steps=6000, **SMALL)
    policy, progress = jax.jit(learn)(jax.random.key(0))
    assert (progress.total_return == 0).all(), "only the expert acts"
    assert mean_return(Homing(), policy) > -4 * 0.05


def test_the_engine_computes_what_only_the_expert_reads():
    class Advised(StillLife):
        def query_expert(self, scene):
            return scene.data.xpos[2, 2:], True

    task = mjxshift.TaskSampler(Advised(), engine="mujoco").next_task()
    model = task.env.task.make_model()
    data = mujoco.MjData(model)
    data.qpos = task.get_observations()[: model.nq]
    mujoco.mj_kinematics(model, data)
    np.testing.assert_allclose(task.query_expert()[0], data.xpos[2, 2:], rtol=1e-5)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (Slope(), {}, "query_expert"),
        (Homing(), {"transforms": [mjxshift.ActionDiscretizer(3)]}, "task's own actions"),
        (Flash(side=4000), {"num_envs": 4096}, "Lower 'history'"),
        (Homing(), {"handover": 2}, "handover"),
    ],
)
def test_mistakes_are_named(task, options, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.learner(task, "dagger", **options)
