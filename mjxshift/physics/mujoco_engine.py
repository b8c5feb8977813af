"""C MuJoCo, called from inside `jit` and `vmap`."""

import collections
import contextlib
import copy
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from mujoco.batch import MODEL_FIELDS, Batch, SimulationError

from mjxshift.machine import available_cores
from mjxshift.physics.engine import Engine
from mjxshift.physics.pytrees import INPUT_FIELDS, STATE_FIELDS, Pytrees
from shifts.fields import Writes, get_field, get_fields, set_fields
from shifts.quiet_mjx import mjx

EPISODES_PER_THREAD = 64

_BLOW_UPS = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
]


def write_model_field(mj_model: mujoco.MjModel, path: str, value: Any) -> None:
    """Writes a field of an `MjModel`, given in the shape that MJX uses for it."""
    owner, _, name = path.rpartition(".")
    target = get_field(mj_model, owner) if owner else mj_model
    setattr(target, name, np.reshape(value, np.shape(getattr(target, name)))[()])


class MujocoEngine(Engine):
    name = "mujoco"

    def __init__(self, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()) -> None:
        super().__init__(pytrees, varying, outputs)
        self._batch_model = copy.copy(self.mj_model)
        self._parameters = [field for field in varying.model if field in MODEL_FIELDS]
        self._state = [field for field in STATE_FIELDS if field in self.carried.data]
        self._inputs = self._state + [field for field in INPUT_FIELDS if field in self.carried.data]
        self._idle_batches: dict[int, list[Batch]] = collections.defaultdict(list)

    def step(self, model: mjx.Model, data: mjx.Data, steps: Any) -> tuple[mjx.Data, jax.Array]:
        results = self._call(self._step, steps, model, data, [*self._state, *self.outputs])
        kept = {
            name: jnp.where(steps > 0, results[name], get_field(data, name)) for name in results
        }
        return set_fields(data, kept), jnp.zeros((), jnp.int32)

    def forward(self, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        if not self.outputs:
            return data
        return set_fields(data, self._call(self._forward, 1, model, data, self.outputs))

    def refresh(self, model: mjx.Model) -> mjx.Model:
        if not self.constants:
            return model
        return set_fields(model, self._call(self._refresh, 1, model, None, self.constants))

    def _call(
        self,
        action: Callable[[Batch, np.ndarray], None],
        steps: Any,
        model: mjx.Model,
        data: mjx.Data | None,
        results: Sequence[str],
    ) -> dict[str, jax.Array]:
        source = self.model if data is None else self.data
        nominal = get_fields(source, results)
        shapes = {name: jax.ShapeDtypeStruct(v.shape, v.dtype) for name, v in nominal.items()}
        call = buffer_callback(
            functools.partial(self._on_host, action), shapes, vmap_method="broadcast_all"
        )
        parameters = {name: get_field(model, name) for name in self._parameters}
        inputs = {} if data is None else {name: get_field(data, name) for name in self._inputs}
        return call(jnp.asarray(steps, jnp.int32), parameters, inputs)

    def _on_host(
        self,
        action: Callable[[Batch, np.ndarray], None],
        context: Any,
        results: Mapping[str, Any],
        steps: Any,
        parameters: Mapping[str, Any],
        inputs: Mapping[str, Any],
    ) -> None:
        steps = np.asarray(steps).flatten()
        if not steps.size:
            return
        with self._batch(steps.size) as batch:
            failed = self._set_parameters(batch, parameters)
            for name, values in inputs.items():
                field = batch.bind(name)
                field[...] = np.asarray(values).reshape(field.shape)
                failed |= ~(np.abs(field) < mujoco.mjMAXVAL).reshape(steps.size, -1).all(1)
            steps[failed] = 0
            counters = batch.warning.reshape(steps.size, -1, 2)[..., 1]
            counters[:] = 0
            with contextlib.suppress(SimulationError):
                action(batch, steps)
            # MuJoCo quietly restarts a simulation that blows up; only its counters tell.
            failed |= (steps > 0) & ((batch.status != 0) | counters[:, _BLOW_UPS].any(1))
            for name, buffer in results.items():
                rows = np.asarray(buffer).reshape(steps.size, -1)
                rows[...] = self._read(batch, name, bool(inputs)).reshape(-1, rows.shape[1])
                rows[failed] = np.nan

    def _read(self, batch: Batch, name: str, from_data: bool) -> np.ndarray:
        if from_data:
            return batch.bind(name)
        values = batch.expanded(name)
        return getattr(self.mj_model, name) if values is None else values

    def _set_parameters(self, batch: Batch, parameters: Mapping[str, Any]) -> np.ndarray:
        """Gives each simulation its model, and returns which of them MuJoCo rejects."""
        stale, failed = np.zeros((2, batch.nsim), bool)
        for name, values in parameters.items():
            field = batch.expand(name)
            nominal = np.asarray(get_field(self.mj_model, name))
            values = np.asarray(values).reshape(field.shape)
            # An element that is still nominal keeps the digits that float32 dropped.
            values = np.where(values == nominal.astype(values.dtype), nominal, values)
            stale |= (field != values).reshape(batch.nsim, -1).any(1)
            field[...] = values
        if self.constants and stale.any():
            try:
                batch.set_const(np.flatnonzero(stale))
            except SimulationError as error:
                failed[error.ids] = True
        return failed

    @staticmethod
    def _step(batch: Batch, steps: np.ndarray) -> None:
        for count in np.unique(steps[steps > 0]).tolist():
            with contextlib.suppress(SimulationError):
                batch.step(np.flatnonzero(steps == count), count)

    @staticmethod
    def _forward(batch: Batch, steps: np.ndarray) -> None:
        batch.forward(np.flatnonzero(steps))

    @staticmethod
    def _refresh(batch: Batch, steps: np.ndarray) -> None:
        """Nothing is left to do: setting the parameters has refreshed the constants."""

    @contextlib.contextmanager
    def _batch(self, size: int) -> Iterator[Batch]:
        """Lends a batch that no other thread or device is using; sharing one corrupts it."""
        try:
            batch = self._idle_batches[size].pop()
        except IndexError:
            threads = min(available_cores(), max(1, size // EPISODES_PER_THREAD))
            batch = Batch(self._batch_model, size, threads)
            for name in self.outputs:
                batch.bind(name)
        try:
            yield batch
        finally:
            self._idle_batches[size].append(batch)
