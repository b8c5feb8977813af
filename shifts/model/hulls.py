"""Puts off MJX's work on convex hulls, which takes many seconds, until its collider wants one."""

import types
import warnings
from typing import Any

import jax
import numpy as np

from shifts.model.mjx_import import mjx

# isort: split
from mujoco.mjx._src import io, mesh

# `mjx.put_model` has no switch for hulls, and patching its module would reach other threads too.
_put_without_hulls = types.FunctionType(
    io._put_model_jax.__code__,
    vars(io) | {"mesh": types.SimpleNamespace(convex=lambda mj_model, number: None)},
)


def put_with_lazy_hulls(mj_model: Any, device: Any) -> mjx.Model:
    """Returns a model of the JAX implementation, which all of MJX's functions accept."""
    model = _put_without_hulls(mj_model, device)
    if not mj_model.nmesh:
        return model
    return model.tree_replace({"_impl.mesh_convex": Hulls(model)})


@jax.tree_util.register_static
class Hulls:
    """Stands in for the tuple `mesh_convex`, and makes each entry when it is first read."""

    def __init__(self, model: mjx.Model) -> None:
        self._model = model
        self._made: dict[int, Any] = {}

    def __getitem__(self, number: int) -> Any:
        if number not in self._made:
            with jax.ensure_compile_time_eval(), warnings.catch_warnings():
                # MJX then merges fewer faces. Its contacts of meshes are approximate in any case.
                warnings.filterwarnings("ignore", "Mesh .* has a coplanar face")
                self._made[number] = mesh.convex(self._model, number)
        return self._made[number]

    def __hash__(self) -> int:
        return hash(self._model.nmesh)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Hulls)
            and all(
                np.array_equal(getattr(self._model, field), getattr(other._model, field))
                for field in ("mesh_vertadr", "mesh_vert", "mesh_graphadr", "mesh_graph")
            )
        )
