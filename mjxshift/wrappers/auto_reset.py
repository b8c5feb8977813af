"""An environment that begins a new episode as soon as one ends."""

from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.lanes import update_lanes
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from shifts import Stack
from shifts.pytree import strongly_typed


class AutoReset(Wrapper):
    """The step that ends an episode returns the first observation of the next.

    That step keeps its own `reward`, `terminated`, `truncated`, `diverged` and `info`, and
    `info["final_obs"]` is the observation that it led to. All other fields are the new episode's,
    which has a start and draws of its own. `start` holds for the first episode only, and the
    numbers of `shifts` for all.

    `jax.vmap(env.step)` computes a reset for every lane at every step; `step_batch` gives the same
    result and resets only the lanes that need it.
    """

    @classmethod
    def wrap(cls, env: Env) -> "AutoReset":
        """Lets the class itself stand in a list of transforms."""
        return cls(env)

    def reset(self, key: jax.Array, start: Start = None, shifts: Stack | None = None) -> State:
        state = self.env.reset(key, start, shifts)
        return self.with_shifts(_with_final_obs(state), shifts)

    def with_shifts(self, state: State, shifts: Stack | None) -> State:
        """Returns a state whose later episodes run under `shifts`; this one goes on as it is."""
        return self.remember(state, strongly_typed(shifts))

    def step(self, state: State, action: Any) -> State:
        stepped = self._advance(state, action)
        return jax.lax.cond(stepped.done, self._restart, lambda same: same, stepped)

    def step_batch(self, states: State, actions: Any) -> State:
        """Steps a batch of episodes, given with a leading axis."""
        stepped = jax.vmap(self._advance)(states, actions)
        return update_lanes(self._restart, stepped, stepped.done)

    def _advance(self, state: State, action: Any) -> State:
        # These flags are the last step's, which may have belonged to another episode.
        no = jnp.zeros_like(state.diverged)
        running = state.replace(terminated=no, truncated=no, diverged=no)
        return _with_final_obs(self.env.step(running, action))

    def _restart(self, ended: State) -> State:
        shifts = self.recall(ended)
        if shifts is not None:
            # A layer with a key of its own would otherwise repeat its draws.
            layers = (layer.replace(key=_next(layer.key)) for layer in shifts.layers)
            shifts = shifts.replace(layers=tuple(layers))
        fresh = self.remember(self.env.reset(_next(ended.key), None, shifts), shifts)
        return fresh.replace(
            reward=ended.reward,
            terminated=ended.terminated,
            truncated=ended.truncated,
            diverged=ended.diverged,
            info=ended.info,
            idle=ended.idle,
            wrapped={**ended.wrapped, **fresh.wrapped},
        )


def _with_final_obs(state: State) -> State:
    return state.replace(info={**state.info, "final_obs": state.obs})


def _next(key: Any) -> Any:
    return None if key is None else stream_key(key, Stream.NEXT_EPISODE)
