"""A batch of endless runs of episodes, as a learner steps through them."""

from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.env import Env, Wrapper
from mjxshift.core.spaces import zeros_like
from mjxshift.core.state import State
from mjxshift.learning.learner import Progress
from mjxshift.learning.networks.mlp import features
from mjxshift.learning.ramps import weakened
from shifts.keys import key_data
from shifts.pytree import PyTreeNode


class Lanes(PyTreeNode):
    """Every leaf has one row for each lane.

    Attributes:
        key: episode n of a lane has this key, folded with n.
        spare: if `has_spare`, the beginning of the lane's next episode.
        begun: how many episodes the lane has begun.
        ended: whether `state` is the last of its episode.
        score, length: the episode's return and steps so far.
        first_limit: the length at which the lane's first episode is cut short.
    """

    key: jax.Array
    state: State
    spare: State
    has_spare: jax.Array
    begun: jax.Array
    ended: jax.Array
    score: jax.Array
    length: jax.Array
    first_limit: jax.Array


class Step(PyTreeNode):
    """One step of each lane. Observations are feature vectors; `next_obs` precedes any reset.

    `ended` is true at every last step, `terminated` only where no value lies beyond it.
    `finished` marks the episodes that ran their full course, whose `score` and `length` count.
    """

    obs: jax.Array
    reward: jax.Array
    next_obs: jax.Array
    terminated: jax.Array
    ended: jax.Array
    diverged: jax.Array
    finished: jax.Array
    score: jax.Array
    length: jax.Array

    def progress(self, figures: dict[str, jax.Array], axis_name: str | None = None) -> Progress:
        totals = (
            self.finished.sum(),
            jnp.where(self.finished, self.score, 0).sum(),
            jnp.where(self.finished, self.length, 0).sum(),
            self.diverged.sum(),
        )
        episodes, score, length, diverged = jax.lax.psum(totals, axis_name) if axis_name else totals
        return Progress(episodes, score, length, diverged, figures)


class Runner:
    """Steps lanes, and gives each a fresh episode, with fresh draws of the shifts, as it needs one.

    Resetting every lane at every step, as `vmap` makes an auto-reset do, would cost as much as the
    physics. So each lane keeps a spare beginning, and all are renewed when one lane runs out.
    """

    def __init__(self, env: Env, count: int) -> None:
        self.env, self.count = env, count
        # Jitted so that `start` and `step` share one trace of the reset.
        self._beginnings = jax.jit(jax.vmap(self._beginning, (0, 0, None)))

    def start(self, key: jax.Array, severity: Any = None) -> Lanes:
        """Returns lanes that begin their first episodes at the first step."""
        keys = jax.vmap(key_data)(jax.random.split(key, self.count))
        zeros = jnp.zeros(self.count, jnp.int32)
        blank = zeros_like(jax.eval_shape(self._beginnings, keys, zeros, severity))
        # Otherwise the lanes of a task that never terminates would all be at one stage of it.
        shares = jnp.arange(1, self.count + 1) / self.count
        limits = jnp.ceil(shares * horizon_of(self.env)).astype(jnp.int32)
        score = jnp.zeros(self.count)
        return Lanes(keys, blank, blank, zeros != 0, zeros, zeros == 0, score, zeros, limits)

    def step(
        self, lanes: Lanes, act: Callable[[jax.Array], tuple[Any, Any]], severity: Any = None
    ) -> tuple[Lanes, Step, Any]:
        """`act` maps features (lanes, n) to actions and to anything else, which is passed on."""
        lanes = self._restarted(lanes, severity)
        obs = jax.vmap(features)(lanes.state.obs)
        action, extra = act(obs)
        state = jax.vmap(self.env.step)(lanes.state, action)
        score, length = lanes.score + state.reward, lanes.length + 1
        ended = state.done | ((lanes.begun == 1) & (length >= lanes.first_limit))
        step = Step(
            obs=obs,
            reward=state.reward,
            next_obs=jax.vmap(features)(state.info.get("final_obs", state.obs)),
            terminated=state.terminated,
            ended=ended,
            diverged=state.diverged,
            finished=state.done,
            score=score,
            length=length,
        )
        lanes = lanes.replace(state=state.replace(info={}), ended=ended, score=score, length=length)
        return lanes, step, extra

    def _beginning(self, key: jax.Array, number: jax.Array, severity: Any) -> State:
        shifts = weakened(self.env.shifts, severity)
        return self.env.reset(jax.random.fold_in(key, number), None, shifts).replace(info={})

    def _restarted(self, lanes: Lanes, severity: Any) -> Lanes:
        ended = lanes.ended
        run_out = jnp.any(ended & ~lanes.has_spare)
        spare = jax.lax.cond(
            run_out, lambda: self._beginnings(lanes.key, lanes.begun, severity), lambda: lanes.spare
        )
        return lanes.replace(
            state=jax.vmap(_select)(ended, spare, lanes.state),
            spare=spare,
            has_spare=(lanes.has_spare | run_out) & ~ended,
            begun=lanes.begun + ended,
            score=jnp.where(ended, 0, lanes.score),
            length=jnp.where(ended, 0, lanes.length),
        )


def layers_of(env: Any) -> list[Any]:
    """Returns a pure or a Gymnasium environment and all that it wraps, outermost first."""
    return [env, *layers_of(env.env)] if isinstance(env, Wrapper | gymnasium.Wrapper) else [env]


def is_black_box(env: Any) -> bool:
    return any(hasattr(layer, "planner") for layer in layers_of(env))


def horizon_of(env: Any) -> int:
    """The most calls of `step` in an episode of a black box, or of any pure environment."""
    plans = [layer.planner.max_plans for layer in layers_of(env) if hasattr(layer, "planner")]
    return plans[0] if plans else env.task.max_episode_steps


def _select(first: jax.Array, one: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(first, a, b), one, other)
