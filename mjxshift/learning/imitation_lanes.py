"""Episodes side by side, in which a task's expert labels every step."""

from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.env import Env
from mjxshift.core.spaces import shapes_in, zeros_like
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from mjxshift.errors import UsageError
from mjxshift.learning.ramps import weakened
from mjxshift.policies.vision import Memory, VisionPolicy
from shifts import draws
from shifts.keys import key_data
from shifts.pytree import PyTreeNode


class Lanes(PyTreeNode):
    """`state`, `memory`, `score` and `ended` have a row for each lane.

    Attributes:
        spare: beginnings that any lane may take; the first `used` of them are gone.
        key: that of the next batch of beginnings.
        ended: whether `state` is the last of its episode.
    """

    state: State
    memory: Memory
    score: jax.Array
    ended: jax.Array
    spare: State
    used: jax.Array
    key: jax.Array


class Lesson(PyTreeNode):
    """What is learnt from one step. Actions are as `VisionPolicy.encode` gives them.

    Attributes:
        first: whether the step begins an episode.
        label, known: the expert's action, and whether the expert stands by it.
    """

    obs: Any
    first: jax.Array
    last_action: jax.Array
    label: jax.Array
    known: jax.Array


class Result(PyTreeNode):
    """What came of one step. The last three are 0 unless it ended an episode."""

    action: jax.Array
    terminated: jax.Array
    diverged: jax.Array
    ended: jax.Array
    score: jax.Array
    length: jax.Array
    metrics: dict[str, jax.Array]


class Classroom:
    """Steps `count` lanes. They share their spare beginnings, since a reset may cost many steps."""

    def __init__(self, env: Env, count: int) -> None:
        self.env, self.count = env, count
        self._inner: Any = env.unwrapped
        # Jitted so that `start` and `step` share one trace of the reset.
        self._beginnings = jax.jit(self._begin)

    def start(self, key: jax.Array, policy: VisionPolicy, severity: Any) -> Lanes:
        """Returns lanes that begin their first episodes at the first step."""
        key, count = key_data(key), self.count
        blank = zeros_like(jax.eval_shape(self._beginnings, key, severity))
        memory = jax.vmap(policy.start, axis_size=count)(None)
        ended = jnp.ones(count, bool)
        return Lanes(blank, memory, jnp.zeros(count), ended, blank, jnp.int32(count), key)

    def step(
        self, lanes: Lanes, policy: VisionPolicy, expert_share: Any, severity: Any
    ) -> tuple[Lanes, Lesson, Result]:
        """The expert acts in `expert_share` of the steps, and `policy` in the others."""

        def step(state: State, memory: Memory, score: jax.Array, first: jax.Array) -> Any:
            memory = jax.tree.map(lambda part: jnp.where(first, 0, part), memory)
            key = stream_key(state.key, Stream.POLICY, state.t + 1)
            own, next_memory = policy.act(state.obs, memory, key)
            advice, known = self._advice(state)
            guided = known & (draws.uniform(draws.nth_key(key, 1)) < expert_share)
            action = jnp.where(guided, advice, own)
            after = self.env.step(state, action)
            score, taken = jnp.where(first, 0, score) + after.reward, policy.encode(action)
            lesson = Lesson(state.obs, first, memory.action, policy.encode(advice), known)
            totals = jax.tree.map(
                lambda total: jnp.where(after.done, total, 0),
                (score, after.t, {k: jnp.mean(v) for k, v in self._inner.metrics(after).items()}),
            )
            result = Result(taken, after.terminated, after.diverged, after.done, *totals)
            return after.replace(info={}), next_memory._replace(action=taken), score, lesson, result

        lanes = self._restarted(lanes, severity)
        state, memory, score, lesson, result = jax.vmap(step)(
            lanes.state, lanes.memory, lanes.score, lanes.ended
        )
        lanes = lanes.replace(state=state, memory=memory, score=score, ended=result.ended)
        return lanes, lesson, result

    def _advice(self, state: State) -> tuple[jax.Array, jax.Array]:
        answer = self.env.task.query_expert(self._inner.scene(state))
        expected = shapes_in(self.env.action_space)
        is_pair = isinstance(answer, tuple) and len(answer) == 2
        if not is_pair or [jnp.shape(part) for part in answer] != [expected.shape, ()]:
            raise UsageError(
                f"`query_expert` must return an action of the shape {expected.shape} and one flag "
                "that says whether the expert knows."
            )
        action = jnp.asarray(answer[0], expected.dtype)
        # Just before a blow-up, the expert's numbers may already have overflowed.
        known = jnp.asarray(answer[1], bool) & jnp.isfinite(action).all()
        return jnp.where(known, action, 0), known

    def _begin(self, key: jax.Array, severity: Any) -> State:
        shifts = weakened(self.env.shifts, severity)
        keys = jax.vmap(draws.fold_in, (None, 0))(key, jnp.arange(self.count))
        return jax.vmap(lambda key: self.env.reset(key, None, shifts).replace(info={}))(keys)

    def _restarted(self, lanes: Lanes, severity: Any) -> Lanes:
        rank = jnp.cumsum(lanes.ended)
        spare, used, key = jax.lax.cond(
            lanes.used + rank[-1] > self.count,
            lambda: (
                self._beginnings(lanes.key, severity),
                jnp.int32(0),
                stream_key(lanes.key, Stream.NEXT_EPISODE),
            ),
            lambda: (lanes.spare, lanes.used, lanes.key),
        )
        rows = jnp.where(lanes.ended, used + rank - 1, 0)
        state = jax.tree.map(
            lambda new, old: jax.vmap(jnp.where)(lanes.ended, new[rows], old), spare, lanes.state
        )
        return lanes.replace(state=state, spare=spare, used=used + rank[-1].astype("i"), key=key)
