"""A learner for `Aim` that compiles at once: its weights drift at random."""

import jax
import jax.numpy as jnp
import numpy as np

import mjxshift
from mjxshift.policies.mlp import MlpPolicy


class Drift(mjxshift.Learner):
    def __init__(self, env, steps, settings):
        super().__init__(steps, 128)
        self.space = env.action_space

    def init(self, key):
        return {"weights": jnp.eye(2) / 2, "phase": key[1] % 7, "replay": jnp.zeros(10_000)}

    def update(self, state):
        phase = state["phase"] + 1
        step = jnp.sin(phase * jnp.arange(1.0, 5.0)).reshape(2, 2) / 10
        state = state | {"weights": state["weights"] + step, "phase": phase}
        return state, mjxshift.Progress(*jax.device_put((2, step[0, 0], 8, 0)), {"gap": step[1, 1]})

    def policy(self, state):
        scaling = np.float32([0, 0]), np.float32([1, 1]), np.float32(10)
        bias = np.zeros(2, np.float32)
        return MlpPolicy((state["weights"],), (bias,), *scaling, self.space.low, self.space.high)


class DriftingFunction(Drift):
    def policy(self, state):
        return lambda obs: obs["goal"] @ state["weights"]
