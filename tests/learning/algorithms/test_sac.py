import jax
import numpy as np
import pytest

import mjxshift
from mjxshift.learning.algorithms.off_policy import ReplayBatch
from tests.learning.toys import Aim


def test_the_actor_learns_from_the_first_rows_of_a_batch_and_every_critic_from_all():
    sac = mjxshift.learner(Aim, "sac", batch_size=6, actor_batch_size=4, critics=3, depth=0)
    obs, ones = np.float32(np.random.default_rng(0).normal(size=(6, 2))), np.ones(6, np.float32)

    @jax.jit
    def gradients(obs):
        state, _ = sac.new_state(jax.random.key(0))
        batch = ReplayBatch(obs, obs, ones, ones, obs, ones)
        found, _ = jax.grad(sac.loss, 1, has_aux=True)(state, state.agent.params[0], batch, obs)
        return [one["layer0"]["kernel"] for one in (found["actor"], *found["critics"])]

    def changed_by(row):
        moved = gradients(obs + np.eye(6, dtype=np.float32)[row, :, None])
        return [bool((a != b).any()) for a, b in zip(gradients(obs), moved, strict=True)]

    assert changed_by(3) == [True, True, True, True]
    assert changed_by(4) == [False, True, True, True]


def test_an_actor_batch_beyond_the_batch_is_refused():
    with pytest.raises(mjxshift.UsageError, match=r"'actor_batch_size' \(257\) must be at most"):
        mjxshift.learner(Aim, "sac", actor_batch_size=257)


def test_a_wide_network_keeps_the_optimiser_state_of_released_checkpoints():
    settings = mjxshift.SacSettings(width=256)
    params = {"kernel": np.zeros((256, 256), np.float32), "bias": np.zeros(256, np.float32)}
    state = jax.eval_shape(settings.make_optimizer().init, params)
    moments, sides = [(257, 256)] * 2, [(257, 257), (256, 256)]
    assert [leaf.shape for leaf in jax.tree.leaves(state)] == [(), *moments, *sides, *sides]


@pytest.mark.slow
def test_episodes_are_cut_short_in_the_first_tenth_of_the_training_only():
    small = {"num_envs": 1, "unroll": 2, "gradient_steps": 1, "batch_size": 2, "depth": 0}
    settings = {"early_episode_steps": 3, "optimizer": "adam", **small}
    sac = mjxshift.learner(Aim(max_episode_steps=10), "sac", steps=100, **settings)

    def update(state, _):
        state, _ = sac.update(state)
        return state, state.lanes.length[0]

    lengths = jax.jit(lambda key: jax.lax.scan(update, sac.init(key), length=10)[1])
    assert lengths(jax.random.key(0)).tolist() == [2, 4, 2, 4, 2, 4, 6, 8, 10, 2]
