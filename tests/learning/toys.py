"""Tasks whose best policies are known in closed form."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import mjxshift
from tests.toys import shift

SMALL = {"num_envs": 16, "unroll": 8, "minibatches": 2, "width": 16, "depth": 1}
GAIN = [shift("dynamics", "uniform", param="gain", low=0.5, high=1.5)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Aim(mjxshift.Task):
    """A step costs the squared distance of `gain * action` from a goal that the policy sees.

    An episode whose goal begins with more than `poison` turns NaN.
    """

    max_episode_steps: int = 4
    poison: float = 9.0

    start_keys = ("goal",)

    def constants(self):
        return {"gain": 1.0}

    def variables(self):
        return {"goal": np.zeros(2)}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(np.float32([-1, -1]), np.float32([1, 2]))

    def reset(self, scene, key, start, physics):
        return scene.with_data(goal=start.get("goal", jax.random.uniform(key, (2,), minval=-1)))

    def step(self, scene, action, physics):
        goal = scene.data["goal"]
        cost = jnp.square(scene.model["gain"] * action - goal).sum()
        after = scene.with_data(goal=jnp.where(goal[0] > self.poison, jnp.nan, goal))
        return after, mjxshift.Outcome(-cost)

    def observe(self, scene):
        return {"goal": scene.data["goal"]}


class Slider(gymnasium.Env):
    """A hosted point whose velocity is the action. The last of 5 steps costs its miss of 0.3."""

    observation_space = gymnasium.spaces.Box(-9, 9, (1,))
    action_space = gymnasium.spaces.Box(-5, 5, (1,))
    dt = 0.2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.current_pos, self.current_vel, self.t = np.zeros(1), np.zeros(1), 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.current_pos, self.t = self.current_pos + self.dt * action, self.t + 1
        cost = abs(self.current_pos[0] - 0.3) * (self.t == 5)
        return np.float32(self.current_pos), -cost, False, False, {}


def hosted_slider():
    return gymnasium.wrappers.TimeLimit(Slider(), 5)
