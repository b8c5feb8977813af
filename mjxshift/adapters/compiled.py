"""The compiled functions behind a single Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.adapters.conversions import action_check, outputs, reset_with_keys
from mjxshift.adapters.packing import Packer
from mjxshift.core.cache import cached_program
from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.envs.reuse import program_key
from mjxshift.envs.shifted import ShiftedEnv
from mjxshift.envs.spec import TaskSpec

Packed = list[jax.Array]


class CompiledAdapter:
    """`reset` and `step` return the packed state, and the packed results for `read`.

    They serve every environment that differs from `env` only in the numbers of its shifts, which
    `reset` takes.
    """

    def __init__(self, env: Env) -> None:
        self.check_action = action_check(env)
        self._env = env
        self._packers: tuple[Packer, Packer] | None = None
        self.reset = jax.jit(lambda *given: self._packed(reset_with_keys(env, *given)))
        self.step = jax.jit(lambda packed, act: self._packed(env.step(self._state(packed), act)))
        self.observe = jax.jit(self._observe)
        self.edited = jax.jit(self._edited)

    def read(self, results: Packed) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        assert self._packers is not None
        obs, reward, terminated, truncated, info = self._packers[1].on_host(results)
        flags = {name: info.pop(name) for name in ("diverged", "unphysical")}
        return obs, reward, terminated, truncated, self._env.to_gymnasium_info(info) | flags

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
        state, base = self._state(packed), self._env.unwrapped
        return base.task.observe(base.scene(state)) if base.task_info else state.obs

    def _edited(self, state: State, model: Mapping[str, Any], data: Mapping[str, Any]) -> Packed:
        base = self._env.unwrapped
        assert isinstance(base, ShiftedEnv), "only an environment with a spec takes edits"
        return self._packed(base.edited(state, model, data))[0]


def compiled_adapter(env: Env, spec: TaskSpec | None) -> CompiledAdapter:
    """A loop that makes an environment for each condition of a grid then compiles once a kind."""
    key = spec and program_key(env, spec.recipe, spec.shifts)
    return cached_program(key, lambda: CompiledAdapter(env))
