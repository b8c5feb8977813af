"""MJX's own physics, for any device."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.physics.engine import Engine, UnsupportedModel
from mjxshift.physics.pytrees import ADDED_FIELDS, INPUT_FIELDS, STATE_FIELDS, Pytrees, put
from shifts.constants import set_const
from shifts.fields import Writes, get_fields, set_fields
from shifts.quiet_mjx import mjx
from shifts.standalone import with_friction_rows


class MjxEngine(Engine):
    name = "mjx"

    def __init__(self, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()) -> None:
        if pytrees.refusal:
            raise UnsupportedModel(self.name, [f"this model ({pytrees.refusal})"])
        if pytrees.mj_model.opt.noslip_iterations:
            raise UnsupportedModel(self.name, ["the noslip solver"])
        super().__init__(pytrees, varying, outputs)
        with_rows = with_friction_rows(self.mj_model, varying.model)
        if with_rows is not self.mj_model:
            resized = put(with_rows)
            self.model = resized.model.replace(dof_frictionloss=self.model.dof_frictionloss)
            self.data = resized.data
        self._blank = jax.tree.map(jnp.nan_to_num, self.data)
        self._inputs = [f for f in self.carried.data if f in (*STATE_FIELDS, *INPUT_FIELDS)]
        self._results = [f for f in self.carried.data if f in (*STATE_FIELDS, *self.outputs)]

    def step(self, model: mjx.Model, data: mjx.Data, steps: Any) -> tuple[mjx.Data, jax.Array]:
        # Only the state goes round the loop: a whole `Data` would be copied at every step.
        def one_step(_: Any, fields: dict[str, jax.Array]) -> dict[str, jax.Array]:
            stepped = mjx.step(model, self._clean(set_fields(data, fields)))
            return get_fields(self._completed(model, stepped), self._results)

        with jax.default_matmul_precision("highest"):
            fields = jax.lax.fori_loop(0, steps, one_step, get_fields(data, self._results))
        return set_fields(data, fields), jnp.zeros((), jnp.int32)

    def forward(self, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        if not self.outputs:
            return data
        with jax.default_matmul_precision("highest"):
            computed = self._completed(model, mjx.forward(model, self._clean(data)))
        return set_fields(data, get_fields(computed, self.outputs))

    def refresh(self, model: mjx.Model) -> mjx.Model:
        return set_const(model, self.constants)

    def _clean(self, data: mjx.Data) -> mjx.Data:
        return set_fields(self._blank, get_fields(data, self._inputs))

    def _completed(self, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        if "cfrc_ext" in self.outputs:
            data = mjx.rne_postconstraint(model, data)
        if {"subtree_linvel", "subtree_angmom"}.intersection(self.outputs):
            data = mjx.subtree_vel(model, data)
        return set_fields(data, get_fields(data._impl, ADDED_FIELDS))
