"""Tasks whose returns are known in closed form, and short ways to write shifts and grids."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import mjxshift


@dataclasses.dataclass(frozen=True, kw_only=True)
class Countdown(mjxshift.Task):
    """Lasts 1 to `longest` steps, by its key. A step earns `pay` plus the action.

    With `poison` above 1, an episode of an even length turns NaN at its second step.
    """

    longest: int = 30

    def constants(self):
        return {"pay": 1.0, "poison": 1.0}

    def variables(self):
        return {"length": np.zeros(())}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-100, 100, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(length=jax.random.randint(key, (), 1, self.longest + 1))

    def step(self, scene, action, physics):
        length = scene.data["length"]
        poisoned = (scene.model["poison"] > 1) & (length % 2 == 0) & (scene.t == 1)
        after = scene.with_data(length=jnp.where(poisoned, jnp.nan, length))
        info = {"success": scene.t == 9, "cost": 0.5 * (scene.t >= 20)}
        return after, mjxshift.Outcome(scene.model["pay"] + action[0], scene.t + 1 >= length, info)

    def observe(self, scene):
        return jnp.stack([scene.data["length"], scene.t])

    def metrics(self, scene):
        return {"double": 2 * scene.t}


def countdown_lengths(seed, episodes, longest=30):
    keys = jax.vmap(jax.random.key)(seed + np.arange(episodes))
    return np.asarray(jax.vmap(lambda key: jax.random.randint(key, (), 1, longest + 1))(keys))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slope(mjxshift.Task):
    """One step, which earns `100 * a / b` plus the action, plus normal noise of size `noise`."""

    max_episode_steps: int = 1
    noise: float = 10.0

    score_anchors = (0.0, 200.0)

    def constants(self):
        return {"a": 1.0, "b": 1.0}

    def variables(self):
        return {"luck": np.zeros(())}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-100, 100, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(luck=self.noise * jax.random.normal(key))

    def step(self, scene, action, physics):
        earned = 100 * scene.model["a"] / scene.model["b"] + action[0] + scene.data["luck"]
        return scene, mjxshift.Outcome(earned)

    def observe(self, scene):
        return jnp.zeros(2)


def idle(obs):
    return jnp.zeros(1)


def shift(target, mode, **params):
    return {"target": target, "mode": mode, "params": params}


def scale(param, factor, **params):
    return shift("dynamics", "scale", param=param, factor=factor, **params)


def grid_of(**conditions):
    """`nominal`, then each keyword as a condition with that list of shifts."""
    listed = [{"name": name, "shifts": shifts} for name, shifts in conditions.items()]
    return {"grid": [{"name": "nominal"}, *listed]}
