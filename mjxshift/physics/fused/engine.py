"""The fused kernels behind the engine interface."""

import copy
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.physics.engine import Engine, EngineCheckError, UnsupportedModel, model_digest
from mjxshift.physics.fused.check import disagreement
from mjxshift.physics.fused.codegen.cpu import CpuKernel
from mjxshift.physics.fused.codegen.cuda import CudaKernel
from mjxshift.physics.fused.codegen.kernel import Kernel
from mjxshift.physics.fused.coverage import unsupported
from mjxshift.physics.fused.kernels import NO_ADVANCE, UNCONVERGED, ModelKernels
from mjxshift.physics.fused.precision import needs_float64
from mjxshift.physics.pytrees import Pytrees
from shifts.model.constants import BOUND_FIELDS, geom_bounds
from shifts.model.fields import Writes, get_field, set_fields
from shifts.model.mjx_import import mjx
from shifts.pytree import Constant

KERNELS: dict[str, type[Kernel]] = {"cpu": CpuKernel, "gpu": CudaKernel}
_CHECKED: dict[Any, ModelKernels] = {}


class FusedEngine(Engine):
    name = "fused"

    def __init__(self, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()) -> None:
        super().__init__(pytrees, varying, outputs)
        features = unsupported(self.mj_model, varying, self.outputs)
        if jax.default_backend() not in KERNELS:
            features.append(f"the {jax.default_backend()} device")
        if features:
            raise UnsupportedModel(self.name, features)
        constants = tuple(field for field in self.constants if field not in BOUND_FIELDS)
        self.kernels = _checked_kernels(self.mj_model, self.carried, self.outputs, constants)

    def step(self, model: mjx.Model, data: mjx.Data, steps: Any) -> tuple[mjx.Data, jax.Array]:
        results = self._launch(self.kernels.step, jnp.maximum(steps, 0), model, data)
        unconverged = results.pop(UNCONVERGED).astype(jnp.int32)
        return set_fields(data, results), unconverged

    def forward(self, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        if not self.outputs:
            return data
        results = self._launch(self.kernels.forward, NO_ADVANCE, model, data)
        return set_fields(data, {name: results[name] for name in self.outputs})

    def refresh(self, model: mjx.Model) -> mjx.Model:
        if self.kernels.constants:
            model = set_fields(model, self._launch(self.kernels.refresh, 1, model, None))
        if "geom_size" in self.carried.model:
            model = set_fields(model, geom_bounds(model))
        return model

    def _launch(self, kernel: Kernel, steps: Any, model: mjx.Model, data: Any) -> dict[str, Any]:
        buffers = {
            name: get_field(model if name in self.carried.model else data, name)
            for name in kernel.arguments
        }
        return kernel(steps, buffers)


def _checked_kernels(
    mj_model: mujoco.MjModel, carried: Writes, outputs: tuple[str, ...], constants: tuple[str, ...]
) -> ModelKernels:
    dtype, kind = np.dtype(jnp.result_type(float)), KERNELS[jax.default_backend()]
    masks = tuple(
        (name, Constant(m)) for name, m in (*carried.model.items(), *carried.data.items())
    )
    bits = 64 if needs_float64(mj_model, carried) else dtype.itemsize * 8
    key = (model_digest(mj_model), masks, outputs, constants, dtype, bits, kind)
    if key not in _CHECKED:
        kernels = ModelKernels(copy.copy(mj_model), carried, outputs, constants, dtype, bits, kind)
        if fault := disagreement(kernels):
            raise EngineCheckError(f"The fused engine failed its check on this model: {fault}.")
        _CHECKED[key] = kernels
    return _CHECKED[key]
