"""One-step tasks on which the methods that reweight episodes have known answers."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import mjxshift

SIZES = {"num_envs": 512, "unroll": 2, "minibatches": 2, "steps": 120_000}
TINY = {"width": 4, "depth": 1, "optimizer": "adam", "learning_rate": 0.01}
QUIET = {"initial_std": 0.2, "final_std": 0.04}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Blind(mjxshift.Task):
    max_episode_steps: int = 1

    def constants(self):
        return {"x": 0.1}

    def variables(self):
        return {"draw": np.zeros(())}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(draw=jax.random.uniform(key))

    def observe(self, scene):
        return jnp.zeros(1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Wager(Blind):
    """Costs the squared distance from a hidden x: -0.5 in a fifth of the episodes, else 0.5.

    The best guess is the mean of x over the episodes that are learnt from, and 0.3 for them all.
    """

    def step(self, scene, action, physics):
        x = jnp.where(scene.data["draw"] < 0.2, -0.5, 0.5)
        return scene, mjxshift.Outcome(-jnp.square(action[0] - x))


def answer(run):
    return float(run.policy(np.zeros(1, np.float32))[0])
