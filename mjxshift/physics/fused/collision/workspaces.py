"""The models and data that kernels borrow to call MuJoCo, one for each thread."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

WORKSPACE_CHOICES = 251
"""A thread starts to look for a free workspace at one of so many places, by its stack's address."""

WORKSPACE_FIELDS = (
    "model",
    "data",
    "xpos",
    "xmat",
    "size",
    "radii",
    "tops",
    "types",
    "heights",
    "colliders",
    "mesh_ray",
    "hfield_ray",
    "geom_distance",
    "terrain",
)
"""What a record points at, after its lock and the next record.

`tops` has for each geom the address that takes its third size: a height field's is its elevation.
`terrain` is the model's pointer to `hfield_data`, which an episode may turn to its own.
"""

_NUMBERS = {
    "int": ctypes.c_int,
    "float": ctypes.c_float,
    "mjtNum": ctypes.c_double,
    "mjtByte": ctypes.c_ubyte,
    "mjtBool": ctypes.c_bool,
    "mjtSize": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
}


class Workspaces:
    """A ring of `%Workspace` records, as `borrowing.py` reads them. `address` leads to it.

    Each has its own data and its own sizes of geoms and height fields. The meshes, which can be
    large, are shared with `mj_model`, which must not change.
    """

    def __init__(self, mj_model: mujoco.MjModel) -> None:
        count, self._model = 2 * (os.cpu_count() or 1), mj_model
        # A record takes two cache lines, so that threads share none.
        self._records = np.zeros((count, 16), np.uintp)
        addresses = self._records.ctypes.data + np.arange(count) * self._records.strides[0]
        self._owned: list[Any] = []
        for record, following in zip(self._records, np.roll(addresses, 1), strict=True):
            header, data = _header(self._model), mujoco.MjData(self._model)
            sizes, radii = self._model.geom_size.copy(), self._model.geom_rbound.copy()
            header.geom_size, header.geom_rbound = sizes.ctypes.data, radii.ctypes.data
            fields = self._model.hfield_size.copy()
            header.hfield_size = fields.ctypes.data
            tops = _tops(self._model, sizes, fields)
            shared = (self._model.geom_type, self._model.hfield_data)
            arrays = (data.geom_xpos, data.geom_xmat, sizes, radii, tops, *shared)
            pointers = [int(following), ctypes.addressof(header), data._address]
            pointers += [array.ctypes.data for array in arrays]
            pointers += map(
                _address, ("mjCOLLISIONFUNC", "mj_rayMesh", "mj_rayHfield", "mj_geomDistance")
            )
            pointers.append(ctypes.addressof(header) + type(header).hfield_data.offset)
            record[1 : 1 + len(pointers)] = pointers
            self._owned.append((header, data, sizes, radii, fields, tops))
        self._choices = np.resize(addresses, WORKSPACE_CHOICES).astype(np.uintp)
        self.address = self._choices.ctypes.data


def _tops(model: mujoco.MjModel, sizes: np.ndarray, fields: np.ndarray) -> np.ndarray:
    is_field = model.geom_type == int(mujoco.mjtGeom.mjGEOM_HFIELD)
    of_geoms = sizes.ctypes.data + np.arange(model.ngeom) * sizes.strides[0]
    of_fields = fields.ctypes.data + model.geom_dataid.astype(np.int64) * fields.strides[0]
    return (np.where(is_field, of_fields, of_geoms) + 2 * sizes.itemsize).astype(np.uintp)


@functools.cache
def _address(symbol: str) -> int:
    """Returns where a table or a function of MuJoCo's library is."""
    folder = Path(mujoco.__file__).parent
    library = next(
        p for p in folder.glob("*mujoco.*") if p.stem.split(".")[0] in ("libmujoco", "mujoco")
    )
    return ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), symbol))


def _header(model: mujoco.MjModel) -> Any:
    """Returns a copy of the C struct alone, which points at the same arrays."""
    layout = _model_layout()
    header = layout.from_buffer_copy(layout.from_address(model._address))
    if header.geom_size != model.geom_size.ctypes.data:
        raise RuntimeError("MuJoCo's description of mjModel does not match its library.")
    return header


@functools.cache
def _model_layout() -> Any:
    from mujoco.introspect import ast_nodes, structs

    def layout(declared: Any) -> Any:
        if isinstance(declared, ast_nodes.PointerType):
            return ctypes.c_void_p
        if isinstance(declared, ast_nodes.ArrayType):
            return layout(declared.inner_type) * int(np.prod(declared.extents))
        if isinstance(declared, ast_nodes.ValueType):
            return _NUMBERS.get(declared.name) or layout(structs.STRUCTS[declared.name])
        fields = [(field.name, layout(field.type)) for field in declared.fields]
        return type("Struct", (ctypes.Structure,), {"_fields_": fields})

    return layout(structs.STRUCTS["mjModel"])
