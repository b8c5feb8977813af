"""An `MjModel` and an `MjData` that follow a native episode."""

import copy
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from mjxshift.physics.mujoco_engine import write_model_field
from mjxshift.physics.quiet import quiet_mujoco
from shifts.constants import SET_CONST_INPUTS
from shifts.fields import get_field


class Mirror:
    """The arrays of `model` and `data` are read-only: a write would never reach the episode."""

    def __init__(self, nominal: mujoco.MjModel) -> None:
        self._nominal, self.model = nominal, copy.copy(nominal)
        self.data = mujoco.MjData(self.model)
        self._model_views = _frozen(self.model) | _frozen(self.model.opt, "opt.")
        self._data_views = _frozen(self.data)
        self._shown: dict[str, np.ndarray] = {}

    def show(self, model: Mapping[str, Any], data: Mapping[str, Any]) -> None:
        """Takes the fields that vary. Derived ones among them stay as the task saw them."""
        changed = [p for p in model if not np.array_equal(model[p], self._shown.get(p))]
        self._shown = {path: np.array(value) for path, value in model.items()}
        for path in changed:
            nominal = np.asarray(get_field(self._nominal, path))
            value = np.reshape(model[path], nominal.shape)
            # An element that no shift has touched keeps the digits that float32 drops.
            value = np.where(value == nominal.astype(value.dtype), nominal, value)
            _write(self.model, self._model_views, path, value)
        with quiet_mujoco():
            if SET_CONST_INPUTS.intersection(changed):
                mujoco.mj_setConst(self.model, self.data)
            self._write_data(data)
            mujoco.mj_forward(self.model, self.data)
            mujoco.mj_rnePostConstraint(self.model, self.data)
            self._write_data(data)

    def _write_data(self, fields: Mapping[str, Any]) -> None:
        for path, value in fields.items():
            _write(self.data, self._data_views, path, value)


def _frozen(struct: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """Makes the arrays of a MuJoCo struct read-only, and returns writable views of them."""
    views = {}
    for name in dir(struct):
        array = None if name.startswith("_") else getattr(struct, name)
        if isinstance(array, np.ndarray) and array is getattr(struct, name):
            views[prefix + name] = array.view()
            array.flags.writeable = False
    return views


def _write(struct: Any, views: Mapping[str, np.ndarray], path: str, value: Any) -> None:
    if path in views:
        views[path][...] = np.reshape(value, views[path].shape)
    else:
        write_model_field(struct, path, value)
