"""Training under an attack on the observation, which aims at the policy as it is at the time."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from tests.learning.toys import SMALL, Aim
from tests.toys import shift

ATTACK = [shift("observation", "adversarial", eps=0.1, steps=2)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Faint(Aim):
    """One goal shows twice: plainly but with an error, and exactly but a hundredth as large."""

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-2, 2, (1,))

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(-jnp.square(action[0] - scene.data["goal"][0]))

    def observe(self, scene):
        goal, error = scene.data["goal"]
        return jnp.stack([goal + 0.3 * error, goal / 100])


def test_the_attack_follows_the_weights_of_the_moment():
    class Watching(mjxshift.Ppo):
        def learn(self, state, experience):
            return state.replace(extra=experience.obs), {}

        def init_extra(self, key):
            return jnp.zeros((8, 16, 2))

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Blank(Faint):
        def observe(self, scene):
            return jnp.zeros(2)

    learner = mjxshift.learner(Blank, Watching, ATTACK, **SMALL | {"depth": 0})
    state, update = learner.init(jax.random.key(0)), jax.jit(learner.update)
    for other in (1.0, -1.0):
        actor = {"layer0": {"kernel": jnp.array([[1.0], [other]]), "bias": jnp.zeros(1)}}
        state, _ = update(state.replace(params=state.params | {"actor": actor}))
        # A linear policy moves most at one of two opposite corners of the box.
        np.testing.assert_allclose(state.extra[-1].prod(-1), 0.01 * other, rtol=1e-4)


@pytest.mark.slow
def test_under_the_attack_a_policy_leaves_the_sensor_that_it_drowns():
    def shares(shifts):
        policy = mjxshift.train(
            Faint, "ppo", shifts, 100_000, gamma=0, **SMALL | {"depth": 0}
        ).policy
        return jax.jacobian(policy)(jnp.zeros(2))[0] * jnp.array([1, 0.01])

    np.testing.assert_allclose(shares([]), [0, 1], atol=0.25)
    np.testing.assert_allclose(shares(ATTACK), [0.9, 0], atol=0.1)


@pytest.mark.parametrize(
    ("task", "more", "message"),
    [
        ("CartPole-v1", {}, "actions are discrete"),
        ("gymnasium:Pendulum-v1", {}, "a native task"),
        ("Pendulum-v1", {"transforms": [mjxshift.StackFrames(2)]}, "no transform with a memory"),
    ],
)
def test_what_cannot_be_attacked_is_refused(task, more, message):
    with pytest.raises(mjxshift.UsageError, match=message):
        mjxshift.learner(task, "ppo", ATTACK, **more)
