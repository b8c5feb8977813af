"""Collects experience from episodes that run side by side, without end."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from mjxshift.core.env import Env
from mjxshift.core.lanes import update_lanes, update_lanes_at_once
from mjxshift.core.spaces import zeros_like
from mjxshift.core.state import State
from mjxshift.devices import on_accelerator
from mjxshift.errors import UsageError, unknown_name
from mjxshift.learning.learner import Progress, horizon_of
from mjxshift.learning.networks.inputs import Draws, InputVector
from shifts.draws import fold_in, key_data
from shifts.pytree import PyTreeNode, tree_where

Act = Callable[[State, Any, Any], tuple[Any, Any, Any]]
"""From the lanes' states and memories, and one step's inputs, to actions, memories and extras."""


class Rules(NamedTuple):
    """How one episode begins, from its key, and how it steps, in place of the environment's own.

    `reset` is a `Partial`, so that calls with like arguments share a trace. `changes` is whether
    it differs from one `collect` to the next.
    """

    reset: Partial
    step: Callable[[State, Any], State]
    changes: bool


class Lanes(PyTreeNode):
    """Every leaf has one row for each lane.

    Attributes:
        key: episode n of a lane has this key, folded with n.
        spare: if `has_spare`, the beginning of the lane's next episode.
        begun: how many episodes the lane has begun.
        ended: whether `state` is the last of its episode.
        episode_return, length: the episode's so far.
        first_limit: the length at which the lane's first episode is cut short.
        memory: the policy's.
    """

    key: jax.Array
    state: State
    spare: State
    has_spare: jax.Array
    begun: jax.Array
    ended: jax.Array
    episode_return: jax.Array
    length: jax.Array
    first_limit: jax.Array
    memory: Any


class Experience(PyTreeNode):
    """The steps of one update. Every array has the shape (steps, lanes, ...).

    A field that a learner does not read costs nothing under `jit`.

    Attributes:
        obs: The observation that the policy acted on. A dict observation stays a dict.
        memory: The policy's memory before the step.
        choice: The last result of the learner's `act`.
        reward: The reward of the step.
        next_obs: The observation that the step led to, before any reset.
        info: The entries of the step's `info` that the learner has asked for.
        ended: Whether the lane begins a new episode after this step.
        terminated: Whether the episode ended in a state that has no further value.
        finished: Whether the episode ran its full course, and was not cut short by the learner.
        diverged: Whether the simulation blew up.
        episode_return: The episode's return up to and including this step.
        length: The episode's length up to and including this step.
        metrics: The task's metrics, which describe the episode where it has `finished`.
        episode_key: The key that tells the episode from all others. `env.reset` with this key
            begins the episode again.
    """

    obs: Any
    reward: jax.Array
    next_obs: Any
    terminated: jax.Array
    ended: jax.Array
    diverged: jax.Array
    finished: jax.Array
    episode_return: jax.Array
    length: jax.Array
    episode_key: jax.Array
    memory: Any
    info: dict[str, Any]
    metrics: dict[str, jax.Array]
    choice: Any = None

    def seen_through(self, inputs: InputVector, draws: Draws) -> Self:
        """Returns it with each observation as the vector that a network reads."""
        obs, later = (draws.after(inputs.of(x, 2), self.info) for x in (self.obs, self.next_obs))
        return self.replace(obs=obs, next_obs=later)

    def progress(self, metrics: dict[str, jax.Array], axis_name: str | None = None) -> Progress:
        """Returns the `Progress` of the episodes that have `finished`, with your `metrics`."""
        totals = (
            self.finished.sum(),
            jnp.where(self.finished, self.episode_return, 0).sum(),
            jnp.where(self.finished, self.length, 0).sum(),
            self.diverged.sum(),
        )
        episodes, returns, lengths, diverged = jax.lax.psum(totals, axis_name or ())
        return Progress(episodes, returns, lengths, diverged, metrics)


class Collector:
    """Runs episodes side by side in lanes, and begins a new one in each lane whose episode ends.

    Each new episode has fresh draws of the shifts. A reset may cost many steps, and is slow for few
    lanes at a time. So each lane keeps a spare beginning, and when one lane runs out, all that have
    used theirs get another.

    Args:
        env: A native environment.
        count: The number of lanes.
        memory: The policy's memory at the beginning of every episode.
        info: The entries of a step's `info` to keep, such as `cost` or a shift's draw.
    """

    def __init__(self, env: Env, count: int, memory: Any = (), info: Sequence[str] = ()) -> None:
        self.env, self.count, self._first_memory, self._info = env, count, memory, info
        # Jitted so that `start` and `collect` share one trace of the reset.
        self._reset = jax.jit(_reset_lane)

    def at_severity(self, severity: Any) -> Rules:
        """Returns the environment's own rules, with its shifts at a severity from 0 to 1."""
        return Rules(Partial(self._own_reset, severity), self.env.step, severity is not None)

    def start(self, key: jax.Array, rules: Rules | None = None) -> Lanes:
        """Returns lanes that begin their first episodes at the first step."""
        count, reset = self.count, (rules or self.at_severity(None)).reset
        keys = jax.vmap(key_data)(jax.random.split(key, count))
        zeros = jnp.zeros(count, jnp.int32)
        one = zeros_like(self._reset.eval_shape(reset, keys[0], zeros[0])), self._first_memory
        blank, memory = jax.vmap(lambda: one, axis_size=count)()
        # Otherwise the lanes of a task that never terminates would all be at one stage of it.
        shares = jnp.arange(1, count + 1) / count
        limits = jnp.ceil(shares * horizon_of(self.env)).astype(jnp.int32)
        no, returns = jnp.zeros(count, bool), jnp.zeros(count)
        return Lanes(keys, blank, blank, no, zeros, ~no, returns, zeros, limits, memory)

    def restarted(self, lanes: Lanes) -> Lanes:
        """Returns lanes that all begin an episode at the next step, of which none is cut short."""
        limits = jnp.full_like(lanes.first_limit, horizon_of(self.env))
        return lanes.replace(ended=jnp.ones_like(lanes.ended), first_limit=limits)

    def collect(
        self, lanes: Lanes, act: Act, inputs: Any, rules: Rules | None = None
    ) -> tuple[Lanes, Experience, Any]:
        """Takes a step in every lane for each row of `inputs`.

        `act(episodes, memory, row)` gets the lanes' states, their memories and one row of `inputs`.
        It returns the actions, the next memories, and anything else that you want to keep.

        The results are the lanes, the `Experience`, and the stacked last results of `act`.
        """
        chosen = rules or self.at_severity(None)

        def step(lanes: Lanes, given: Any) -> tuple[Lanes, Any]:
            before = self._restart_ended(lanes, chosen)
            action, memory, extras = act(before.state, before.memory, given)
            lanes, experience = jax.vmap(functools.partial(self._step_lane, chosen))(before, action)
            return lanes.replace(memory=memory), (experience, extras)

        lanes, steps = jax.lax.scan(step, lanes, inputs)
        experience, extras = steps
        return lanes, experience, extras

    def _step_lane(self, rules: Rules, lane: Lanes, action: Any) -> tuple[Lanes, Experience]:
        state = rules.step(lane.state, action)
        for name in self._info:
            if name not in state.info:
                raise UsageError(unknown_name("entry of info", name, state.info))
        episode_return, length = lane.episode_return + state.reward, lane.length + 1
        ended = state.done | ((lane.begun == 1) & (length >= lane.first_limit))
        experience = Experience(
            obs=lane.state.obs,
            reward=state.reward,
            next_obs=state.info.get("final_obs", state.obs),
            terminated=state.terminated,
            ended=ended,
            diverged=state.diverged,
            finished=state.done,
            episode_return=episode_return,
            length=length,
            episode_key=lane.state.key,
            memory=lane.memory,
            info={name: state.info[name] for name in self._info},
            metrics=dict(self.env.unwrapped.metrics(state)),
        )
        lane = lane.replace(state=state.replace(info={}), ended=ended)
        return lane.replace(episode_return=episode_return, length=length), experience

    def _own_reset(self, severity: Any, key: jax.Array) -> State:
        return self.env.reset(key, None, self.env.shifts.at_severity(severity))

    def _restart_ended(self, lanes: Lanes, rules: Rules) -> Lanes:
        def renew(lane: tuple[jax.Array, jax.Array, State]) -> tuple[jax.Array, jax.Array, State]:
            key, begun, _ = lane
            return key, begun, self._reset(rules.reset, key, begun)

        ended = lanes.ended
        run_out = jnp.any(ended & ~lanes.has_spare)
        # Under a ramp or a curriculum, an unused spare has fallen behind.
        renewed = run_out & (~lanes.has_spare | rules.changes)
        # A card resets thousands of lanes in the time of one, so parts would only take turns.
        is_parallel = on_accelerator() and not self.env.physics_on_host
        update = update_lanes_at_once if is_parallel else update_lanes
        *_, spare = update(renew, (lanes.key, lanes.begun, lanes.spare), renewed)
        return lanes.replace(
            state=tree_where(ended, spare, lanes.state),
            spare=spare,
            has_spare=(lanes.has_spare | run_out) & ~ended,
            begun=lanes.begun + ended,
            episode_return=jnp.where(ended, 0, lanes.episode_return),
            length=jnp.where(ended, 0, lanes.length),
            memory=jax.vmap(tree_where, (0, None, 0))(ended, self._first_memory, lanes.memory),
        )


def _reset_lane(reset: Partial, key: jax.Array, number: jax.Array) -> State:
    return reset(fold_in(key, number)).replace(info={})


def merge_leading_axes(x: jax.Array) -> jax.Array:
    """From (steps, lanes, ...) to (steps * lanes, ...)."""
    return x.reshape(-1, *x.shape[2:])
