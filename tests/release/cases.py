"""The small runs whose files the release wrote. They use nothing but the public interface."""

import dataclasses
from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import mjxshift

DATA = Path(__file__).parent / "data"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Drift(mjxshift.Task):
    """A point that starts within `spread` of 0.5, and whose expert steers it to 0."""

    spread: float = 1.0

    def variables(self):
        return {"x": np.zeros(1)}

    def action_space(self, mj_model):
        return gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, scene, key, start, physics):
        return scene.with_data(x=0.5 + self.spread * jax.random.uniform(key, (1,), minval=-1))

    def step(self, scene, action, physics):
        x = scene.data["x"] + 0.1 * action
        return scene.with_data(x=x), mjxshift.Outcome(-jnp.abs(x[0]))

    def observe(self, scene):
        return {"x": scene.data["x"], "picture": jnp.full((4, 4, 1), scene.data["x"][0])}

    def query_expert(self, scene):
        return -jnp.tanh(scene.data["x"]), True


def shift(target, mode, **params):
    return {"target": target, "mode": mode, "params": params}


GRAVITY = shift("dynamics", "uniform", param="gravity")
DELAY = shift("latency", "fixed", steps=1)
NOISE = shift("observation", "gauss", sigma=0.01)
POLES = [
    {"name": "nominal"},
    {"name": "long", "shifts": [shift("dynamics", "uniform", param="length", low=1, high=2)]},
]

_LANES = {"num_envs": 4, "unroll": 8, "width": 4, "depth": 1, "steps": 192}
_REPLAY = _LANES | {"gradient_steps": 2, "batch_size": 8}
_SEARCH = {"task_id": "SimpleReacherProMP-v0", "population": 4}
_IMITATION = {"num_envs": 4, "unroll": 4, "steps": 96, "width": 2, "channels": 2, "history": 2}
_IMITATION |= {"gradient_steps": 2, "batch_size": 4}

# The arguments of `train`. Each run has six updates, and was interrupted after the third.
TRAININGS = {
    "ppo": lambda: dict(
        task_id="Hopper-v5", algo="ppo", shifts=[GRAVITY], minibatches=2, engine="fused", **_LANES
    ),
    "ppo-ramp-sampler": lambda: dict(
        task_id=mjxshift.TaskSampler("CartPole-v1", conditions=POLES),
        algo="ppo",
        shifts=[GRAVITY, DELAY, NOISE],
        transforms=[mjxshift.StackFrames(2)],
        ramp=0.9,
        minibatches=2,
        **_LANES,
    ),
    "sac": lambda: dict(
        task_id="Pendulum-v1", algo="sac", task_kwargs={"max_episode_steps": 10}, **_REPLAY
    ),
    "dqn": lambda: dict(task_id="CartPole-v1", algo="dqn", shifts=[NOISE], **_REPLAY),
    "cmaes": lambda: dict(algo="cmaes", steps=24, draws=1, **_SEARCH),
    "episodic": lambda: dict(algo="episodic", steps=48, contexts=2, width=4, depth=1, **_SEARCH),
    "bc": lambda: dict(task_id=Drift(spread=0.0, max_episode_steps=5), algo="bc", **_IMITATION),
    "dagger": lambda: dict(task_id=Drift(max_episode_steps=24), algo="dagger", **_IMITATION),
}

# For each architecture, the run that gave its policy file.
ARCHITECTURES = {"mlp": "sac", "constant": "cmaes", "vision": "dagger"}

GRID = {
    "name": "small",
    "episodes": 4,
    "grid": [
        {"name": "nominal"},
        {
            "name": "drawn",
            "axis": "physics",
            "shifts": [shift("dynamics", "uniform", param="mass")],
        },
        {"name": "noisy", "axis": "signals", "shifts": [DELAY, NOISE]},
        {"name": "heavy", "shifts": [shift("dynamics", "scale", param="mass", factor=[1.5, 2])]},
    ],
}


def evaluation(**arguments):
    return mjxshift.evaluate("Pendulum-v1", grid=GRID, max_episode_steps=30, **arguments)


def first_actions(policy, run):
    """The actions of a short episode on the task of that run."""
    arguments = TRAININGS[run]()
    env = mjxshift.load(arguments["task_id"], **arguments.get("task_kwargs", {}))
    steps = jax.jit(lambda: mjxshift.rollout(env, policy, jax.random.key(0), 3))()
    return np.asarray(steps.action[steps.valid])
