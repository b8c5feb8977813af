"""The compiled functions behind a single Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.adapters.layers import action_check, begin, layers_of, outputs
from mjxshift.adapters.packing import Packer
from mjxshift.core.env import Env
from mjxshift.core.state import State

Packed = list[jax.Array]


class Programs:
    """`reset` and `step` return the packed state, and the packed results for `read`."""

    def __init__(self, env: Env) -> None:
        self.env, self.check_action = env, action_check(env)
        self._base: Any = env.unwrapped
        self._converters: list[Any] = [
            layer for layer in layers_of(env) if hasattr(layer, "to_gymnasium_info")
        ]
        self._packers: tuple[Packer, Packer] | None = None
        self.reset = jax.jit(lambda keys, start: self._packed(begin(env, keys, start)))
        self.step = jax.jit(lambda packed, act: self._packed(env.step(self._state(packed), act)))
        self.observe = jax.jit(self._observe)
        self.edited = jax.jit(self._edited)

    def read(self, results: Packed) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        assert self._packers is not None
        obs, reward, terminated, truncated, info = self._packers[1].on_host(results)
        for layer in self._converters:
            flags = {name: info.pop(name) for name in ("diverged", "unphysical")}
            info = layer.to_gymnasium_info(info) | flags
        return obs, reward, terminated, truncated, info

    def state(self, packed: Packed) -> State:
        """Returns the state, of read-only NumPy arrays."""
        return self._state([np.asarray(block) for block in packed])

    def _state(self, packed: Any) -> State:
        assert self._packers is not None
        return self._packers[0].unpack(packed)

    def _packed(self, state: State) -> tuple[Packed, Packed]:
        # The first trace tells the layout, which saves a trace made only to find it.
        self._packers = self._packers or (Packer(state), Packer(outputs(state)))
        return self._packers[0].pack(state), self._packers[1].pack(outputs(state))

    def _observe(self, packed: Packed) -> Any:
        state = self._state(packed)
        if not hasattr(self._base, "scene"):
            return state.obs
        return self._base.task.observe(self._base.scene(state))

    def _edited(self, state: State, model: Mapping[str, Any], data: Mapping[str, Any]) -> Packed:
        return self._packed(self._base.edited(state, model, data))[0]

    def __deepcopy__(self, memo: Any) -> "Programs":
        return self
