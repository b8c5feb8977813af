"""The compiled functions behind a single Gymnasium environment."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.adapters.blueprint import EditableEnv
from mjxshift.adapters.conversions import action_check, begin, layers_of, outputs
from mjxshift.adapters.packing import Packer
from mjxshift.core.env import Env
from mjxshift.core.state import State
from mjxshift.physics.engine import model_digest

Packed = list[jax.Array]

_REMEMBERED = 16


class Programs:
    """`reset` and `step` return the packed state, and the packed results for `read`.

    They serve every environment that differs from `env` only in the numbers of its shifts, which
    `reset` takes.
    """

    def __init__(self, env: Env) -> None:
        self.check_action = action_check(env)
        self._base: Any = env.unwrapped
        self._converters: list[Any] = [
            layer for layer in layers_of(env) if hasattr(layer, "to_gymnasium_info")
        ]
        self._packers: tuple[Packer, Packer] | None = None
        self.reset = jax.jit(lambda *given: self._packed(begin(env, *given)))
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


_recent: collections.OrderedDict[Any, Programs] = collections.OrderedDict()


def programs_for(env: Env) -> Programs:
    """A loop that makes an environment for each condition of a grid then compiles once a kind."""
    kind = _kind(env)
    if kind is None:
        return Programs(env)
    _recent[kind] = _recent.pop(kind) if kind in _recent else Programs(env)
    if len(_recent) > _REMEMBERED:
        _recent.popitem(last=False)
    return _recent[kind]


def _kind(env: Env) -> Any:
    """Returns all that the programs depend on; None where a user's code might have changed."""
    if not isinstance(env, EditableEnv):
        return None
    modes = [layer.shift for layer in env.shifts.layers]
    owners = {type(part).__module__.partition(".")[0] for part in (env.task, *modes)}
    values = [getattr(env.task, field.name) for field in dataclasses.fields(env.task)]
    is_plain = all(isinstance(v, str | int | float) for v in jax.tree.leaves(values))
    attacks = any(layer.label.startswith("observation/adversarial") for layer in env.shifts.layers)
    if attacks or not is_plain or not owners <= {"mjxshift", "shifts"}:
        return None
    leaves, structure = jax.tree.flatten(env.shifts)
    model = env.survey.mj_model
    return (
        (type(env.task), repr(values), None if model is None else model_digest(model)),
        (structure, *((leaf.shape, leaf.dtype) for leaf in leaves)),
        (env.engine, env.varying, jax.dtypes.canonicalize_dtype(float)),
    )
