"""Reads and writes an environment's physical parameters by hand."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np

from mjxshift.adapters.single import GymnasiumEnv
from mjxshift.errors import UsageError
from mjxshift.hosted.box2d_simulator import ENGINES, Box2dSimulator
from mjxshift.hosted.shifted import simulator_for
from shifts.arguments import convert
from shifts.model.contacts import Read
from shifts.model.parameters import CONTACT_FRICTION
from shifts.model.selection import Selection, select, values_in
from shifts.model.slots import Change
from shifts.modes.edit_checks import check_beside, check_changes, check_selection
from shifts.stack_builder import warn_user


def get_adapter(env: gymnasium.Env) -> "ParameterAdapter":
    """Returns an object that reads and writes the physical parameters of `env` by hand.

    `env` is a single Gymnasium environment, native or hosted. It and all its wrappers share one
    adapter.
    """
    if not isinstance(env, gymnasium.Env):
        raise UsageError(f"get_adapter takes a single Gymnasium environment, not {env!r}.")
    inner: Any = env.unwrapped
    if not hasattr(inner, "_parameter_adapter"):
        inner._parameter_adapter = ParameterAdapter(env)
    inner._parameter_adapter.attach(env)
    return inner._parameter_adapter


class ParameterAdapter:
    """What `get_adapter` returns. `param` and `index` are those of a `dynamics` shift.

    What is written acts at once and outlasts resets, until `reset_all` or until a shift writes the
    same element. `freejoint_pos` and Box2D's `friction` last for the running episode only. On a
    native task, the first write to an element compiles the step again, and later ones do not.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self._env: Any = env.unwrapped
        self._simulator, self._has_loop = simulator_for(self._env), False
        self.attach(env)
        self._context = self._simulator.context(env)
        self._frictions: dict[tuple[int, ...], Selection] = {}

    def attach(self, env: gymnasium.Env) -> None:
        """Shares the simulator of the shifts around a hosted task: it knows the nominal values."""
        if not isinstance(self._env, GymnasiumEnv) and env.has_wrapper_attr("simulator"):
            self._simulator, self._has_loop = env.get_wrapper_attr("simulator"), True

    def list_params(self) -> list[str]:
        """Returns the names of the parameters."""
        return list(self._context.parameters)

    def get_nominal(self, param: str, index: Any = None) -> Any:
        """Returns the unshifted value."""
        return _shown(select(self._context, param, index).nominal, index)

    def read(self, param: str, index: Any = None) -> Any:
        """Returns the value that is in force."""
        selection = select(self._context, param, index)
        return _shown(values_in(self._context, selection, self._reader(selection)), index)

    def set_param(self, param: str, value: Any, index: Any = None) -> None:
        """Writes `value`."""
        selection = select(self._context, param, index)
        if selection.only_multiplies:
            raise UsageError(f"{param} stands for several fields; scale it with apply(factor=...).")
        values = selection.spread("value", convert("value", value, np.ndarray))
        self._write(selection, Change(0.0, values), index)

    def apply(self, param: str, factor: Any = None, value: Any = None, index: Any = None) -> None:
        """Writes `value`, or `factor` times the nominal value, so that calls never compound."""
        if (factor is None) == (value is None):
            raise UsageError("Give either 'factor' or 'value'.")
        if factor is None:
            return self.set_param(param, value, index)
        selection, factor = select(self._context, param, index), convert("factor", factor, float)
        return self._write(selection, Change(factor), index)

    def reset_all(self) -> None:
        """Returns every parameter to its nominal value, until the shifts act at the next reset."""
        restored = {}
        for name, parameter in self._context.parameters.items():
            for field in (parameter.field, *parameter.also_scales):
                nominal, live = self._context.nominal(field), self._simulator.read(field)
                if name != "freejoint_pos" and not np.array_equal(live, nominal):
                    restored[field] = nominal
        self._commit(restored, {})
        self._frictions.clear()

    def _reader(self, selection: Selection) -> Read:
        return self._simulator.read_data if selection.in_data else self._simulator.read

    def _write(self, selection: Selection, change: Change, index: Any) -> None:
        for earlier in self._frictions.values():
            check_beside(earlier, selection)
        fields, pinned = {}, {}
        if isinstance(self._env, GymnasiumEnv):
            self._env.take_writes()
            pinned = dict(self._env.pinned)
        for slot in selection.slots:
            mask, value = slot.mask.array, slot.changed(change)
            nominal = slot.nominal.array if selection.in_data else self._context.nominal(slot.field)
            if selection.parameter.positive and (mask & (nominal > 0) & (value <= 0)).any():
                raise UsageError(f"{selection.name} must stay above 0.")
            is_lander = isinstance(self._simulator, Box2dSimulator)
            if is_lander and slot.field in ENGINES and not self._has_loop:
                raise UsageError(f"To change {slot.field}, make the lander with make_robust.")
            fields[slot.field] = np.where(mask, value, self._reader(selection)(slot.field))
            pinned[slot.field] = np.where(mask, value, pinned.get(slot.field, nominal))
        context = dataclasses.replace(self._context, warn=warn_user)
        check_selection(context, selection, index, multiplies=change.factor != 0)
        check_changes(context, selection, [change])
        if selection.in_data:
            self._simulator.write({}, fields)
        else:
            self._commit(fields, pinned)
        if selection.parameter == CONTACT_FRICTION:
            self._frictions[tuple(selection.rows)] = selection

    def _commit(self, fields: dict[str, np.ndarray], pinned: dict[str, np.ndarray]) -> None:
        if isinstance(self._env, GymnasiumEnv):
            self._env.write(fields, {}, pinned)
        else:
            self._simulator.write(fields, {})


def _shown(values: np.ndarray, index: Any) -> Any:
    """One entity's value is a number or a row, and those of several are an array of such."""
    if len(values) == 1 and not (isinstance(index, list | tuple) or index == "all"):
        values = values[0]
    return float(values) if values.ndim == 0 else values.copy()
