"""With `device="auto"`, a run takes the device on which it is predicted to be faster.

The prediction comes from the run's sizes, and times nothing. It has not been checked on a GPU. It
assumes that a GPU needs at least 150 microseconds for a step or a gradient step of any size, and 15
seconds more to start.

- Small networks with up to a few million steps of a small model stay on the CPU. That includes
  PPO's defaults on Hopper, DQN's and CMA-ES's defaults, and a hosted task with the default
  networks.
- Long runs, robots, wide networks, pictures and many gradient steps go to the GPU. On a hosted
  task, or a model whose kernel calls MuJoCo's colliders, the GPU then learns while the CPU's cores
  simulate.
- The GPU is also taken if you name the engine `mjx`, in a job of several processes, and for a
  `Learner` of your own on a native task, unless it has the hyperparameters of a built-in one.

`device` or `jax.default_device` overrules this choice.
"""

import dataclasses
import math
from typing import Any

import gymnasium
import jax

from mjxshift.core.env import Env
from mjxshift.envs.step_costs import (
    CARD_START,
    CORE_FLOPS,
    LAUNCHES,
    ROUND_TRIP,
    card_step,
    host_step,
    pixels_in,
)
from mjxshift.learning.algorithms.black_box_search import SearchSettings
from mjxshift.learning.algorithms.imitation import CloningSettings
from mjxshift.learning.algorithms.off_policy import OffPolicySettings
from mjxshift.learning.algorithms.ppo import PpoSettings
from mjxshift.learning.learner import horizon_of, max_plans_of
from mjxshift.learning.networks.inputs import actor_inputs
from mjxshift.learning.offline.learner import OfflineSettings
from shifts.draws import KEY_SHAPE
from shifts.spaces import flat_size

# SOAP's products and eigenbases are many small launches, and so is each step through a memory.
_SOAP_LAUNCHES, _MEMORY_LAUNCHES = 3 * LAUNCHES, LAUNCHES / 3
# A convolution uses its weights at every pixel.
_WEIGHTS_PER_PIXEL = 1000
_LAYERS_OF_A_GRU = 6


@dataclasses.dataclass(frozen=True)
class _Update:
    """`rounds` calls of `step` in each of `lanes`, and gradient steps on so many `samples`.

    Attributes:
        steps: how many of the run's it makes.
        samples: those of a gradient step, times the networks that they pass through.
        chain: how many steps of a memory follow each other in a gradient step.
    """

    steps: int
    lanes: int
    rounds: int
    gradient_steps: int
    samples: int
    chain: int = 0


def is_predictable(env: Any, settings: Any) -> bool:
    """A learner of the user's own is, if it has the hyperparameters of a built-in one."""
    return _update_of(env, settings) is not None


def host_seconds(env: Any, steps: int, settings: Any) -> float:
    """Without a hosted task's own steps, which take as long beside a card."""
    update = _update_of(env, settings)
    assert update is not None
    # A weight costs two operations on the way forward, and four on the way back.
    passes = 2 * update.lanes * update.rounds + 6 * update.gradient_steps * update.samples
    seconds = passes * _weights(env, settings) / CORE_FLOPS
    if isinstance(env, Env):
        seconds += update.rounds * _control_steps(env) * host_step(env, update.lanes)
    return seconds * math.ceil(steps / update.steps)


def card_seconds(env: Any, steps: int, settings: Any, physics_on_host: bool) -> float:
    """Beside a core's time, a card's matrix products are free."""
    update = _update_of(env, settings)
    assert update is not None
    gradient_step = LAUNCHES + update.chain * _MEMORY_LAUNCHES
    gradient_step += _SOAP_LAUNCHES * (getattr(settings, "optimizer", "soap") == "soap")
    step = ROUND_TRIP
    if isinstance(env, Env):
        step = _control_steps(env) * card_step(env, update.lanes, physics_on_host)
    seconds = update.rounds * step + update.gradient_steps * gradient_step
    return CARD_START + seconds * math.ceil(steps / update.steps)


def _update_of(env: Any, settings: Any) -> _Update | None:
    if isinstance(settings, SearchSettings):
        lanes = settings.draws * getattr(settings, "population", 1)
        lanes, plans = lanes * getattr(settings, "contexts", 1), horizon_of(env)
        return _Update(lanes * plans, lanes, plans, getattr(settings, "epochs", 0), lanes)
    # The actor, and each critic with its target. DQN has neither an actor nor a second critic.
    networks = 1 + 2 * (getattr(settings, "critics", None) or 2)
    if isinstance(settings, OfflineSettings):
        count, is_played = settings.gradient_steps, settings.trials and isinstance(env, Env)
        rounds = horizon_of(env) if is_played else 0
        return _Update(count, settings.trials, rounds, count, networks * settings.batch_size)
    if not isinstance(settings, PpoSettings | OffPolicySettings | CloningSettings):
        return None
    sizes = settings.num_envs * settings.unroll, settings.num_envs, settings.unroll
    if isinstance(settings, PpoSettings):
        count, chain = settings.minibatches, settings.unroll if settings.recurrent else 0
        return _Update(*sizes, settings.epochs * count, 2 * sizes[0] // count, chain)
    if isinstance(settings, CloningSettings):
        samples = settings.batch_size * settings.unroll
        return _Update(*sizes, settings.gradient_steps, samples, settings.unroll)
    networks = networks if hasattr(settings, "critics") else 2
    return _Update(*sizes, settings.gradient_steps, networks * settings.batch_size)


def _control_steps(env: Env) -> float:
    """Those in a call of `step`, which for a black box is a whole plan."""
    plans = max_plans_of(env)
    return env.task.max_episode_steps / plans if plans else 1


def _weights(env: Env | gymnasium.Env, settings: Any) -> int:
    """Returns about how many multiplications one network makes of one observation."""
    convolved = _WEIGHTS_PER_PIXEL * pixels_in(env.observation_space)
    if isinstance(settings, CloningSettings):
        return _LAYERS_OF_A_GRU * settings.width**2 + convolved
    if getattr(settings, "network", None) is not None or getattr(settings, "recurrent", None):
        inputs = actor_inputs(env, settings.actor_obs)
        actor = settings.actor(inputs, 1, 1.0)
        shapes = jax.eval_shape(lambda key: actor.init_params(key, inputs.size), KEY_SHAPE)
        return sum(leaf.size for leaf in jax.tree.leaves(shapes)) + convolved
    width, depth = getattr(settings, "width", 0), getattr(settings, "depth", 0)
    return width * (flat_size(env.observation_space) + max(depth - 1, 0) * width) * bool(depth)
