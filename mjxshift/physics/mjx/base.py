"""What the two implementations share: the loop over physics steps, and compiling it once."""

import abc
import functools
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from mjxshift.physics.engine import Engine, UnsupportedModel, off_centre_bodies
from mjxshift.physics.pytrees import INPUT_FIELDS, STATE_FIELDS, Pytrees
from shifts.model.fields import Writes, get_fields, set_fields
from shifts.model.mjx_import import mjx

Fields = dict[str, jax.Array]


class MjxEngine(Engine):
    """Only the fields that vary go round the loop: a whole `Data` would be copied at every step.

    `parameters` are the carried fields of the model, and `inputs` those that a step reads of
    the data.
    """

    name = "mjx"

    def __init__(self, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()) -> None:
        super().__init__(pytrees, varying, outputs)
        fixed = (*pytrees.foreign, "hfield_size", "hfield_data")
        if foreign := [f"a varying {name}" for name in fixed if name in varying.model]:
            raise UnsupportedModel(self.name, foreign)
        off_centre_bodies(self.mj_model, varying)
        self._inputs = [f for f in self.carried.data if f in (*STATE_FIELDS, *INPUT_FIELDS)]
        self._results = [f for f in self.carried.data if f in (*STATE_FIELDS, *self.outputs)]
        # Tracing the physics takes seconds, and outside `jit` every call would compile it anew.
        self._jitted_step = jax.jit(_in_full_precision(self._one_step))
        self._jitted_forward = jax.jit(_in_full_precision(self._forward))
        self._jitted_constants = jax.jit(self._constants)
        self._fixed_loop = jax.jit(self._loop, static_argnums=2)
        self._open_loop = jax.jit(self._loop)

    @abc.abstractmethod
    def _one_step(self, parameters: Fields, inputs: Fields) -> tuple[Fields, jax.Array]:
        """Returns the state and the outputs, and whether constraints were left unsolved."""

    @abc.abstractmethod
    def _forward(self, parameters: Fields, inputs: Fields) -> Fields:
        """Returns the outputs."""

    @abc.abstractmethod
    def _constants(self, parameters: Fields) -> Fields:
        """Returns the derived constants."""

    def step(self, model: mjx.Model, data: mjx.Data, steps: Any) -> tuple[mjx.Data, jax.Array]:
        loop = self._fixed_loop if isinstance(steps, int) else self._open_loop
        fields = _typed(get_fields(data, self.carried.data))
        results, unconverged = loop(self._parameters(model), fields, steps)
        return set_fields(data, results), unconverged

    def step_unless(
        self, idle: Any, model: mjx.Model, data: mjx.Data, steps: Any
    ) -> tuple[mjx.Data, jax.Array]:
        # A batch runs all its lanes anyway, and only a loop of known length has a gradient.
        stepped, unconverged = self.step(model, data, steps)
        old, new = get_fields(data, self._results), get_fields(stepped, self._results)
        kept = {name: jnp.where(idle, old[name], new[name]) for name in old}
        return set_fields(data, kept), jnp.where(idle, 0, unconverged)

    def forward(self, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        if not self.outputs:
            return data
        inputs = _typed(get_fields(data, self._inputs))
        return set_fields(data, self._jitted_forward(self._parameters(model), inputs))

    def refresh(self, model: mjx.Model) -> mjx.Model:
        if not self.constants:
            return model
        return set_fields(model, self._jitted_constants(self._parameters(model)))

    def _parameters(self, model: mjx.Model) -> Fields:
        return _typed(get_fields(model, self.carried.model))

    def _loop(self, parameters: Fields, fields: Fields, steps: Any) -> tuple[Fields, jax.Array]:
        # A gradient then keeps each step's state and computes the rest again.
        @functools.partial(jax.checkpoint, prevent_cse=False)
        def advance(_: Any, carry: tuple[Fields, jax.Array]) -> tuple[Fields, jax.Array]:
            inputs = get_fields(fields | carry[0], self._inputs)
            results, unconverged = self._jitted_step(parameters, inputs)
            return get_fields(results, self._results), carry[1] + unconverged

        return jax.lax.fori_loop(
            0, steps, advance, (get_fields(fields, self._results), jnp.int32(0))
        )


def _in_full_precision(function: Any) -> Any:
    """Recent NVIDIA cards multiply float32 matrices in TF32 unless told otherwise."""
    return jax.default_matmul_precision("highest")(function)


def _typed(fields: dict[str, Any]) -> Fields:
    """A weak type would make the physics trace again."""
    return {name: jnp.asarray(value, jnp.result_type(value)) for name, value in fields.items()}
