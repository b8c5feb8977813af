"""The three kernels of a model: step, forward pass and derived constants."""

import functools
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from mjxshift.physics.fused.algebra import Array, array, zeros
from mjxshift.physics.fused.constants import derived_constants
from mjxshift.physics.fused.derived import DERIVED
from mjxshift.physics.fused.forward import Forward, Inputs, forward
from mjxshift.physics.fused.handler import STEPS
from mjxshift.physics.fused.integrators import INTEGRATORS, Motion
from mjxshift.physics.fused.kernel import Kernel
from mjxshift.physics.fused.model import Model
from mjxshift.physics.fused.tracer import Graph, Mask, loop, select
from shifts.fields import Writes

UNCONVERGED = "unconverged"


class Programs:
    """Compiles each kernel when it is first asked for.

    Args:
        varying: the model and data elements that are inputs; `varying.data` holds the state too.
        outputs: the derived fields of the data to return.
        constants: the derived fields of the model to return.
        dtype, bits: the type of the buffers, and the precision of the arithmetic.
        width: the lanes in a vector, if not this CPU's.
    """

    def __init__(
        self,
        mj_model: mujoco.MjModel,
        varying: Writes,
        outputs: Sequence[str],
        constants: Sequence[str],
        dtype: np.dtype,
        bits: int,
        width: int | None = None,
    ) -> None:
        self.mj_model, self.varying, self.outputs = mj_model, varying, outputs
        self.constants, self.dtype, self.bits, self.width = constants, dtype, bits, width

    @functools.cached_property
    def step(self) -> Kernel:
        model, inputs, (qpos, qvel, guess) = self._begin()
        integrate = INTEGRATORS[model.mj.opt.integrator]
        steps = model.graph.input(STEPS, 0, invariant=False)

        def dynamics(motion: Motion) -> Forward:
            return forward(model, inputs, qpos + motion.travel, motion.qvel, motion.qacc)

        def one_step(carry: Any) -> tuple[Any, Mask]:
            left, motion, _, failures = carry
            end, result = integrate(model, dynamics, motion)
            failures += select(result.unconverged, 1.0, 0.0)
            stepped = select(left > 0.5, (end, self._derived(result), failures), carry[1:])
            return (left - 1.0, *stepped), left > 1.5

        blank = {name: zeros(*self.varying.data[name].shape) for name in self.outputs}
        start = (steps, Motion(zeros(model.mj.nv), qvel, guess), blank, 0.0)
        _, end, derived, failures = loop(model.graph, one_step, start)
        state = {"qpos": qpos + end.travel, "qvel": end.qvel, "qacc_warmstart": end.qacc}
        time = self._data(model, "time") + steps * model["opt.timestep"]
        scalars = {"time": array(time).reshape(()), UNCONVERGED: array(failures).reshape(())}
        return self._kernel(model, state | derived | scalars)

    @functools.cached_property
    def forward(self) -> Kernel:
        model, inputs, state = self._begin()
        return self._kernel(model, self._derived(forward(model, inputs, *state)))

    @functools.cached_property
    def refresh(self) -> Kernel:
        model = Model(self.mj_model, self.varying.model, Graph(self.bits))
        constants = derived_constants(model)
        return self._kernel(model, {name: constants[name] for name in self.constants})

    def _begin(self) -> tuple[Model, Inputs, list[Array]]:
        model = Model(self.mj_model, self.varying.model, Graph(self.bits))
        inputs = Inputs(*(self._data(model, name, invariant=True) for name in Inputs._fields))
        state = [self._data(model, name) for name in ("qpos", "qvel", "qacc_warmstart")]
        return model, inputs, state

    def _data(self, model: Model, name: str, invariant: bool = False) -> Array:
        mj = self.mj_model
        shapes = {"time": (), "qpos": (mj.nq,), "ctrl": (mj.nu,), "xfrc_applied": (mj.nbody, 6)}
        blank = zeros(*shapes.get(name, (mj.nv,)))
        return model.inputs(name, blank, self.varying.data.get(name), invariant)

    def _derived(self, result: Forward) -> dict[str, Array]:
        masks = self.varying.data
        return {name: DERIVED[name](result).reshape(masks[name].shape) for name in self.outputs}

    def _kernel(self, model: Model, outputs: dict[str, Array]) -> Kernel:
        masks = {**self.varying.model, **self.varying.data}
        shapes = {name: np.shape(mask) for name, mask in masks.items()}
        return Kernel(model.graph, shapes, outputs, self.dtype, self.width)
