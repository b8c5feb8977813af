"""An environment that begins a new episode as soon as one ends."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from mjxshift.core.env import Env, Start, Wrapper
from mjxshift.core.state import State
from mjxshift.core.streams import Stream, stream_key
from mjxshift.wrappers.filter import strongly_typed
from shifts import Stack

_Tree = TypeVar("_Tree")

# A batch is reset a sixteenth at a time, but never in fewer lanes than fill a vector register.
_PARTS = 16
_FEWEST_LANES = 16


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


def update_lanes(update: Callable[[_Tree], _Tree], batch: _Tree, chosen: jax.Array) -> _Tree:
    """Applies `update`, a function of one lane, to the lanes that the bool vector `chosen` marks.

    The cost follows the number of chosen lanes, not the size of the batch.
    """
    size = len(chosen)
    width = min(size, max(_FEWEST_LANES, size // _PARTS))
    rank = jnp.cumsum(chosen) - 1

    def update_part(part: jax.Array, batch: _Tree) -> _Tree:
        # Past the last chosen lane this gives `size`, whose writes are dropped.
        lanes = jnp.searchsorted(rank, part * width + jnp.arange(width))
        updated = jax.vmap(update)(jax.tree.map(lambda x: x.at[lanes].get(mode="clip"), batch))
        return jax.tree.map(lambda x, new: x.at[lanes].set(new, mode="drop"), batch, updated)

    return jax.lax.fori_loop(0, (rank[-1] + width) // width, update_part, batch)


def _with_final_obs(state: State) -> State:
    return state.replace(info={**state.info, "final_obs": state.obs})


def _next(key: Any) -> Any:
    return None if key is None else stream_key(key, Stream.NEXT_EPISODE)
