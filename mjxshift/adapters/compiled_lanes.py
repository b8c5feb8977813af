"""The compiled functions behind a vector environment."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium.vector import AutoresetMode

from mjxshift.adapters.compiled import Packed
from mjxshift.adapters.conversions import outputs, reset_with_keys
from mjxshift.adapters.packing import Packer
from mjxshift.core.env import Env
from mjxshift.core.episode_keys import next_keys
from mjxshift.core.lanes import update_lanes
from mjxshift.core.state import State

Batch = tuple[State, jax.Array]
"""The episodes, and the keys that began them, (lanes, 1 + shifts, 2)."""


class LaneStep(NamedTuple):
    """A step of all lanes. Where an episode has ended, the last two are of the one that follows."""

    obs: Any
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, Any]
    next_obs: Any
    next_info: dict[str, Any]


class CompiledLanes:
    """`reset` takes the keys, the start that all lanes share, and the one with a lane axis."""

    def __init__(self, env: Env, mode: AutoresetMode) -> None:
        self._env, self._mode = env, mode
        # The first step tells both layouts.
        self._lane_packer: Any = None
        self._step_packer: Any = None
        self._pack, self._unpack = jax.jit(self._pack_lanes), jax.jit(self._unpack_lanes)
        self.reset, self.step = jax.jit(self._reset), jax.jit(self._step)
        self.next_keys = jax.jit(jax.vmap(next_keys))
        self._packed_step = jax.jit(self._step_and_pack)

    def step_to_host(self, lanes: Batch | Packed, actions: Any) -> tuple[Packed, LaneStep]:
        """Leaves the lanes packed, since a small batch's step costs less than passing its arrays.

        The results are read-only NumPy arrays.
        """
        if isinstance(lanes, tuple):
            self._lane_packer = self._lane_packer or Packer(lanes)
            lanes = self._pack(lanes)
        packed, blocks = self._packed_step(lanes, actions)
        return packed, self._step_packer.unpack([np.asarray(block) for block in blocks])

    def unpacked(self, lanes: Batch | Packed) -> Batch:
        return lanes if isinstance(lanes, tuple) else self._unpack(lanes)

    def _reset(self, keys: jax.Array, shared: Mapping[str, Any], own: Mapping[str, Any]) -> Batch:
        def reset_lane(keys: jax.Array, own: Mapping[str, Any]) -> State:
            return reset_with_keys(self._env, keys, {**shared, **own})

        return jax.vmap(reset_lane)(keys, own), keys

    def _step(self, lanes: Batch, actions: jax.Array) -> tuple[Batch, Any]:
        """Returns the lanes and their results, which in one mode are from before the resets."""
        states, keys = lanes
        if self._mode == AutoresetMode.NEXT_STEP:
            stepped = jax.vmap(self._env.step)(states.replace(idle=states.done), actions)
            lanes = update_lanes(self._restart, (stepped, keys), states.done)
            return lanes, (None, *outputs(lanes[0])[1:4], None)
        stepped = jax.vmap(self._env.step)(states, actions)
        if self._mode == AutoresetMode.DISABLED:
            return (stepped, keys), outputs(stepped)
        return update_lanes(self._restart, (stepped, keys), stepped.done), outputs(stepped)

    def _step_and_pack(self, packed: Packed, actions: jax.Array) -> tuple[Packed, Packed]:
        lanes, results = self._step(self._unpack_lanes(packed), actions)
        next_obs, *_, next_info = outputs(lanes[0])
        step = LaneStep._make((*results, next_obs, next_info))
        self._step_packer = self._step_packer or Packer(step)
        return self._pack_lanes(lanes), self._step_packer.pack(step)

    def _pack_lanes(self, lanes: Batch) -> Packed:
        return self._lane_packer.pack(lanes)

    def _unpack_lanes(self, packed: Packed) -> Batch:
        return self._lane_packer.unpack(packed)

    def _restart(self, lane: Batch) -> Batch:
        keys = next_keys(lane[1])
        return reset_with_keys(self._env, keys, {}), keys
