"""An `MjModel` and an `MjData` that follow a native episode."""

import copy
import re
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.physics.mujoco_engine import write_model_field
from mjxshift.physics.quiet import quiet_mujoco
from shifts.model.constants import REFRESH_INPUTS
from shifts.model.fields import get_field, get_fields
from shifts.model.parameters import PARAMETERS

_DATA_INPUTS = ("qpos", "qvel", "xfrc_applied", "qfrc_applied", "mocap_pos", "mocap_quat")
# What an accessor such as `model.geom("floor")` reaches, but for what `mj_setConst` derives.
_NAMED = re.compile(
    r"qpos0|qpos_spring|(actuator|body|cam|dof|eq|geom|hfield|jnt|light|mat|pair|sensor|site|tendon)"
    r"_(?!subtreemass|simple|sameframe|length$|lengthspring|rbound|aabb|.*0$).*"
)
_SCALAR_OPTIONS = [
    name
    for name in dir(mujoco.MjOption)
    if isinstance(getattr(mujoco.MjOption(), name), int | float)
]


class MujocoView:
    """Users may write the parameters of `model` and the inputs of `data`, as in Gymnasium.

    All other arrays are read-only, since a write to them would never reach the episode.
    """

    def __init__(self, nominal: mujoco.MjModel) -> None:
        self._nominal, self.model = nominal, copy.copy(nominal)
        self.data = mujoco.MjData(self.model)
        fields = {f for p in PARAMETERS.values() for f in (p.field, *p.also_scales)} - {"qpos0"}
        live = get_fields(self.model, sorted(fields)) | get_fields(self.data, _DATA_INPUTS)
        self._open = {path: part for path, part in live.items() if isinstance(part, np.ndarray)}
        self._model_views = self._frozen(self.model) | self._frozen(self.model.opt, "opt.")
        self._data_views = self._frozen(self.data)
        # The accessors give views of their own, which no flag can make read-only.
        self._watched: dict[str, Any] = {
            path: view
            for path, view in self._model_views.items()
            if view.size and _NAMED.fullmatch(path)
        }
        self._shown: dict[str, np.ndarray] = {}
        self._bytes: dict[str, bytes] = {}
        self._time = 0.0
        self._remember_fixed()
        self._remember()

    def take_writes(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """Returns the written fields of the model and of the data, and masks of what changed."""
        if refused := self._undo_fixed():
            raise UsageError(
                f"model.{', model.'.join(refused)} of a native task is fixed. Change it in the "
                "task's model, or make the hosted original, such as gymnasium:Hopper-v5."
            )
        self._refuse_moved_mocap()
        written = [path for path, now in self._open.items() if now.tobytes() != self._bytes[path]]
        model, data, masks = dict[str, Any](), dict[str, Any](), {}
        for path in written:
            now = self._open[path].copy()
            masks[path] = now != np.frombuffer(self._bytes[path], now.dtype).reshape(now.shape)
            (data if path in _DATA_INPUTS else model)[path] = now
            self._shown.pop(path, None)
            self._bytes[path] = now.tobytes()
        if self.data.time != self._time:
            self._time = data["time"] = self.data.time
        return model, data, masks

    def show(self, model: Mapping[str, Any], data: Mapping[str, Any]) -> None:
        """Takes the fields that vary. Derived ones among them stay as the task saw them."""
        changed = [p for p in model if not np.array_equal(model[p], self._shown.get(p, ()))]
        self._shown = {path: np.array(value) for path, value in model.items()}
        for path in changed:
            nominal = np.asarray(get_field(self._nominal, path))
            value = np.reshape(model[path], nominal.shape)
            # An element that no shift has touched keeps the digits that float32 drops.
            value = np.where(value == nominal.astype(value.dtype), nominal, value)
            _write(self.model, self._model_views, path, value)
        with quiet_mujoco():
            if REFRESH_INPUTS.intersection(changed):
                mujoco.mj_setConst(self.model, self.data)
            self._write_data(data)
            mujoco.mj_forward(self.model, self.data)
            mujoco.mj_rnePostConstraint(self.model, self.data)
            self._write_data(data)
        if changed:
            self._remember_fixed()
        self._remember()

    def _refuse_moved_mocap(self) -> None:
        """A task may place as a mocap body what its original moves in the model, such as a goal."""
        for path in self._open.keys() & {"body_pos", "body_quat"} if self.model.nmocap else ():
            now = self._open[path]
            before = np.frombuffer(self._bytes[path], now.dtype).reshape(now.shape)
            moved = (now != before).any(1)
            if moved.any() and (self.model.body_mocapid[moved] >= 0).all():
                now[:] = before
                raise UsageError(
                    f"model.{path} does not place a mocap body. Write data.mocap_pos and "
                    "data.mocap_quat, or give the goal as reset(options={'goal': ...})."
                )

    def _undo_fixed(self) -> list[str]:
        """Takes back writes that cannot reach the episode, and returns their paths."""
        paths = []
        for name, value in self._options.items():
            if getattr(self.model.opt, name) != value:
                setattr(self.model.opt, name, value)
                paths.append(f"opt.{name}")
        if b"".join(self._watched.values()) != self._watched_bytes:
            first = 0
            for path, view in self._watched.items():
                was = self._watched_bytes[first : first + view.nbytes]
                first += view.nbytes
                if view.tobytes() != was:
                    view.flat = np.frombuffer(was, view.dtype)
                    paths.append(path)
        return paths

    def _remember_fixed(self) -> None:
        options = {name: getattr(self.model.opt, name) for name in _SCALAR_OPTIONS}
        self._options, self._watched_bytes = options, b"".join(self._watched.values())

    def _remember(self) -> None:
        self._time = self.data.time
        self._bytes = {path: value.tobytes() for path, value in self._open.items()}

    def _write_data(self, fields: Mapping[str, Any]) -> None:
        for path, value in fields.items():
            _write(self.data, self._data_views, path, value)

    def _frozen(self, struct: Any, prefix: str = "") -> dict[str, np.ndarray]:
        """Makes a struct's other arrays read-only, and returns writable views of them."""
        views = {}
        for name in dir(struct):
            is_closed = not name.startswith("_") and prefix + name not in self._open
            array = getattr(struct, name) if is_closed else None
            if isinstance(array, np.ndarray) and array is getattr(struct, name):
                views[prefix + name] = array.view()
                array.flags.writeable = False
        return views


def _write(struct: Any, views: Mapping[str, np.ndarray], path: str, value: Any) -> None:
    if path in views:
        views[path][...] = np.reshape(value, views[path].shape)
    else:
        write_model_field(struct, path, value)
