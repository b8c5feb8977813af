"""MJX's JAX implementation: any device, any float type, and gradients."""

from collections.abc import Collection

import jax
import jax.numpy as jnp

from mjxshift.physics.engine import UnsupportedModel
from mjxshift.physics.mjx import stepping
from mjxshift.physics.mjx.base import Fields, MjxEngine
from mjxshift.physics.mjx.coverage import unsupported
from mjxshift.physics.pytrees import Pytrees, put
from shifts.model.constants import set_const
from shifts.model.fields import Writes, get_fields, set_fields
from shifts.standalone import with_friction_rows

# MJX leaves out the forces that the nominal model lacks, unless these flags say otherwise.
_SWITCHES = {
    "opt.density": "opt._impl.has_fluid_params",
    "opt.viscosity": "opt._impl.has_fluid_params",
    "body_gravcomp": "flg_gravcomp",
}


class JaxEngine(MjxEngine):
    def __init__(self, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()) -> None:
        if features := unsupported(pytrees, varying.model):
            raise UnsupportedModel(self.name, features)
        super().__init__(pytrees, varying, outputs)
        with_rows = with_friction_rows(self.mj_model, varying.model)
        sized = pytrees if with_rows is self.mj_model else put(with_rows)
        switches = {_SWITCHES[name]: True for name in varying.model if name in _SWITCHES}
        self._model = set_fields(sized.model, switches)
        with jax.ensure_compile_time_eval():
            self._blank = jax.tree.map(jnp.nan_to_num, sized.data)

    def _one_step(self, parameters: Fields, inputs: Fields) -> tuple[Fields, jax.Array]:
        model, data = set_fields(self._model, parameters), set_fields(self._blank, inputs)
        return stepping.step(model, data, self.outputs)

    def _forward(self, parameters: Fields, inputs: Fields) -> Fields:
        model, data = set_fields(self._model, parameters), set_fields(self._blank, inputs)
        return stepping.read(model, stepping.forward(model, data)[0], self.outputs)

    def _constants(self, parameters: Fields) -> Fields:
        refreshed = set_const(set_fields(self._model, parameters), self.constants)
        return get_fields(refreshed, self.constants)
