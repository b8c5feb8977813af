"""What the actor and the critic read of a dict observation."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.policies.mlp import MlpPolicy
from tests.learning.toys import SMALL, Aim
from tests.quick import unoptimised  # noqa: F401
from tests.toys import shift

KEY = jax.random.key(0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hidden(mjxshift.Task):
    """Every step earns a prize, from 0 to 1, which only the privileged entry shows."""

    max_episode_steps: int = 2

    def constants(self):
        return {"gain": 1.0}

    def variables(self):
        return {"prize": np.zeros(())}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(prize=jax.random.uniform(key))

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(scene.data["prize"])

    def observe(self, scene):
        return {"state": jnp.full(2, 3.0), "privileged_state": 20 + scene.data["prize"][None]}

    def query_expert(self, scene):
        return jnp.zeros(1), True


class Robot(Hidden):
    is_robot = True


def first_policy(learn):
    return jax.eval_shape(lambda: learn.policy(learn.init(KEY)))


def test_the_critic_learns_from_its_own_entry_and_bootstraps_from_it():
    settings = SMALL | {"gamma": 0.75, "learning_rate": 0.01, "optimizer": "adam"}
    learn = mjxshift.learner(Robot, steps=40_000, **settings)

    @jax.jit
    def run():
        state, _ = jax.lax.scan(
            lambda s, _: learn.update(s), learn.init(KEY), None, learn.num_updates
        )
        scaled = state.critic_moments.scale(20 + prizes[:, None])
        values = state.value_moments.unscale(learn.critic.run(state.params["critic"], scaled))
        return learn.policy(state), state.critic_moments.mean, values[:, 0]

    prizes = np.float32([0.2, 0.5, 0.8])
    policy, critics_mean, values = run()
    # The prize for ever: neither two steps of it, nor then the next episode's.
    np.testing.assert_allclose(values, prizes / (1 - 0.75), atol=0.1)
    np.testing.assert_allclose([*critics_mean, *policy.obs_mean], [20.5, 3, 3], atol=0.02)
    assert type(policy) is MlpPolicy and policy.obs_keys == ("state",)


@pytest.mark.parametrize("algo", ["sac", "dqn", "episodic", "dagger"])
def test_no_learner_gives_a_robots_policy_the_privileged_entry(algo):
    transforms = [mjxshift.ActionDiscretizer(3)] * (algo == "dqn")
    policy = first_policy(mjxshift.learner(Robot(max_episode_steps=1), algo, transforms=transforms))
    read = [entry[0] for entry in policy.entries] if algo == "dagger" else list(policy.obs_keys)
    assert read == ["state"] and policy.obs_mean.shape == (2,)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["sac", "episodic", "dagger"])
def test_the_other_learners_train_on_the_sensed_entry(algo):
    policy = mjxshift.train(Robot(max_episode_steps=1), algo, steps=1, width=8).policy
    np.testing.assert_allclose(policy.obs_mean, [3, 3])


@pytest.mark.parametrize(
    ("task", "settings", "actor", "critic"),
    [
        (Hidden, {}, ((), 3), ((), 3)),
        (Hidden, {"actor_obs": "state"}, (("state",), 2), ((), 3)),
        (Robot, {"critic_obs": "state"}, (("state",), 2), (("state",), 2)),
        (Robot, {"actor_obs": "all"}, ((), 3), (("privileged_state",), 1)),
        (
            Robot,
            {"actor_obs": ["state", "privileged_state"], "critic_obs": "all"},
            (("state", "privileged_state"), 3),
            ((), 3),
        ),
        (
            Robot,
            {
                "shifts": [shift("dynamics", "uniform", param="gain", low=1, high=2)],
                "transforms": [mjxshift.ObserveDraws()],
            },
            (("drawn", "state"), 3),
            (("drawn", "privileged_state"), 2),
        ),
    ],
)
def test_hyperparameters_choose_the_entries_on_any_task(task, settings, actor, critic):
    learn = mjxshift.learner(task, **settings)
    assert [(one.keys, one.size) for one in (learn.inputs, learn.critic_inputs)] == [
        actor,
        critic,
    ]


@pytest.mark.filterwarnings("error")
def test_a_transform_that_joins_the_privileged_entry_to_the_rest_is_warned_of():
    with pytest.warns(UserWarning, match="no real robot senses"):
        mjxshift.learner(Robot, transforms=[mjxshift.FlattenObservation()])
    mjxshift.learner(Robot, transforms=[mjxshift.FlattenObservation()], actor_obs="all")
    mjxshift.learner(Robot, transforms=[mjxshift.SelectObservation("state")])


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        (Aim, {"critic_obs": "gaol"}, "Unknown entry for 'critic_obs' 'gaol'.*goal"),
        (Aim, {"actor_obs": []}, "'actor_obs' must be the name of an entry"),
        (Aim, {"actor_obs": 3}, "'actor_obs' must be the name of an entry"),
        ("Pendulum-v1", {"actor_obs": "state"}, "observes one array"),
    ],
)
def test_a_faulty_choice_of_entries_is_refused(task, settings, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.learner(task, **settings)
