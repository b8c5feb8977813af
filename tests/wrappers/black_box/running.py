"""Short ways to run episodes, and the recorded ones of Fancy Gym."""

import json
from pathlib import Path

import jax
import numpy as np

from tests import quick

DATA = Path(__file__).parent / "data"
KEY = np.zeros(2, np.uint32)


def cases(name):
    return json.loads((DATA / f"{name}.json").read_text("utf-8"))["cases"]


def arrays_of(start):
    return {name: np.asarray(value, float) for name, value in start.items()}


def episode(env):
    """Returns a function to the first state, and to the stacked states after each action."""

    def run(actions, start=None, key=KEY):
        first = env.reset(key, start)
        return first, jax.lax.scan(lambda s, a: (env.step(s, a),) * 2, first, actions)[1]

    return run


def compiled(function, usual_emitters=False):
    """Each program runs once or twice, so optimising it would take longer than it saves.

    Unoptimised code also rounds differently, which shows results that depend on the compiler.
    """
    options = quick.UNOPTIMISED if usual_emitters else quick.QUICKEST
    program = jax.jit(function, compiler_options=options)
    return lambda *arguments: jax.device_get(program(*arguments))


def run(env, actions, start=None, key=KEY):
    return compiled(episode(env))(np.asarray(actions, float), start, key)


def nth(states, index):
    return jax.tree.map(lambda leaf: leaf[index], states)


def random_params(env, *shape, spread=0.5):
    return spread * np.random.default_rng(0).normal(size=(*shape, *env.action_space.shape))
