import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mjxshift
from mjxshift.learning.methods.rsc import swapped

SETTINGS = {"num_envs": 16, "unroll": 4, "gradient_steps": 4, "batch_size": 64, "width": 16}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Vane(mjxshift.Task):
    """The action earns its product with the wind. A vane shows the wind's sign and does nothing."""

    max_episode_steps: int = 4

    def variables(self):
        return {"wind": 0.0}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(wind=jax.random.uniform(key, minval=-1))

    def step(self, scene, action, physics):
        return scene, mjxshift.Outcome(scene.data["wind"] * action[0])

    def observe(self, scene):
        return jnp.stack([scene.data["wind"], jnp.sign(scene.data["wind"])])


def test_a_swap_takes_the_entry_of_the_row_that_differs_most_there_and_least_elsewhere():
    random = np.random.default_rng(0)
    donors, entries = np.float32(random.normal(size=(40, 5))), random.integers(0, 5, 12)
    expected = donors[:12].copy()
    for row, entry in enumerate(entries):
        others = np.delete(donors, row, 0)
        squares = (others - donors[row]) ** 2
        ratios = squares[:, entry] / np.delete(squares, entry, 1).sum(1)
        expected[row, entry] = others[ratios.argmax(), entry]
    np.testing.assert_array_equal(jax.jit(swapped)(donors[:12], donors, entries), expected)


@pytest.mark.slow
def test_a_vane_that_has_turned_misleads_sac_and_not_rsc():
    wind = np.float32([-0.3, 0.3])

    def with_the_wind(policy, vane):
        actions = jax.vmap(policy)(np.stack([wind, vane * np.sign(wind)], 1))
        return float(np.mean(actions[:, 0] * np.sign(wind)))

    settings = {"steps": 40_000, "gamma": 0.5, "n_step": 1, **SETTINGS}
    sac = mjxshift.train(Vane(), "sac", **settings)
    rsc = mjxshift.train(Vane(), "rsc", sparsity=0.05, **settings)
    assert with_the_wind(sac.policy, 1) > 0.75 and with_the_wind(sac.policy, -1) < 0.6
    assert with_the_wind(rsc.policy, 1) > 0.75 and with_the_wind(rsc.policy, -1) > 0.75
    # Of the twelve possible edges, those from the wind and the action to the reward remain.
    assert rsc.progress["edges"][-1] == pytest.approx(2 / 12)
