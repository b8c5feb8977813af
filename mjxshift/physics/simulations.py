"""A batch of C MuJoCo simulations, fed and read with NumPy arrays."""

import contextlib
import copy
import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from mjxshift.machine import available_cores
from mjxshift.physics.pytrees import KINEMATIC_FIELDS, POSE_FIELDS
from shifts.model.fields import get_field

# A thread pays for itself once it has this many bodies to step, over all its simulations.
BODIES_PER_THREAD = 256

_WARNING, _STAGE = mujoco.mjtWarning, mujoco.mjtStage
_BLOW_UPS = [
    int(w) for w in (_WARNING.mjWARN_BADQPOS, _WARNING.mjWARN_BADQVEL, _WARNING.mjWARN_BADQACC)
]
_OVERFLOWS = [int(_WARNING.mjWARN_CONTACTFULL), int(_WARNING.mjWARN_CNSTRFULL)]

# `mj_step` computes these only for a sensor, and under RK4 at another stage than Gymnasium does.
_ON_REQUEST = {
    "cfrc_ext": mujoco.mj_rnePostConstraint,
    "subtree_linvel": mujoco.mj_subtreeVel,
    "subtree_angmom": mujoco.mj_subtreeVel,
}
_READ_ON_REQUEST = ("body_mass", "body_inertia", "body_subtreemass", "eq_data", "site_pos")


class Simulations:
    """`size` simulations that remember nothing between calls but their model parameters.

    Arrays have one row per simulation, or any leading axes that flatten to that. Only one thread
    may use an instance at a time.

    Attributes:
        failed: which simulations MuJoCo has rejected or blown up since `load`.
    """

    def __init__(self, mj_model: mujoco.MjModel, size: int, outputs: Collection[str]) -> None:
        self._model, self._size = mj_model, size
        self._requested = {
            name: np.zeros((size, *getattr(self._scratch[1], name).shape))
            for name in outputs
            if name in _ON_REQUEST
        }
        self._stage = _last_stage(mj_model, outputs)
        self._ignores_contacts = KINEMATIC_FIELDS.issuperset(outputs)
        threads = min(available_cores(), size, max(1, size * mj_model.nbody // BODIES_PER_THREAD))
        self._batch = Batch(mj_model, size, threads, persistent=bool(self._requested))
        for name in set(outputs) - set(self._requested):
            self._batch.bind(name)
        self._warnings = self._batch.warning.reshape(size, -1, 2)[..., 1]
        self._loaded: dict[str, bytes] = {}
        self.failed = np.zeros(size, bool)

    def load(self, parameters: Mapping[str, Any], inputs: Mapping[str, Any]) -> None:
        """Gives each simulation its fields of the model, and derives the constants; then data."""
        self.failed[:] = False
        self._warnings[:] = 0
        self._load_parameters(parameters)
        for name, values in inputs.items():
            field = self._batch.bind(name)
            field[...] = np.asarray(values).reshape(field.shape)
            self.failed |= self._any(~(np.abs(field) < mujoco.mjMAXVAL))

    def _load_parameters(self, parameters: Mapping[str, Any]) -> None:
        stale = np.zeros(self._size, bool)
        for name, values in parameters.items():
            # Most calls bring the parameters of the last one.
            raw = np.asarray(values).tobytes()
            if self._loaded.get(name) == raw:
                continue
            self._loaded[name] = raw
            field, nominal = self._batch.expand(name), np.asarray(get_field(self._model, name))
            values = with_digits(nominal, np.asarray(values).reshape(field.shape))
            if name in mujoco.MjModel._setconst_inputs:
                stale |= self._any(field != values)
            field[...] = values
        if stale.any():
            self._guarded(self._batch.set_const, stale)
            # Whatever MuJoCo rejected must be looked at again by the next call.
            for name in parameters if self.failed.any() else ():
                del self._loaded[name]
                if self._batch.expand(name).dtype.kind == "f":
                    self._batch.expand(name)[self.failed] = np.nan

    def step(self, steps: np.ndarray) -> None:
        for count in np.unique(steps[steps > 0]).tolist():
            self._guarded(functools.partial(self._batch.step, nstep=count), steps == count)
        self._finish(steps > 0)

    def forward(self, forces: bool = True) -> None:
        everyone = np.ones(self._size, bool)
        stage = self._stage if forces else min(self._stage, int(_STAGE.mjSTAGE_VEL))
        with self._constraints_off() if self._ignores_contacts else contextlib.nullcontext():
            self._guarded(functools.partial(self._batch.forward, stage=stage), everyone)
        self._finish(everyone)

    def data(self, name: str) -> np.ndarray:
        return self._requested[name] if name in self._requested else self._batch.bind(name)

    def constant(self, name: str) -> np.ndarray:
        values = self._batch.expanded(name)
        return getattr(self._model, name)[None] if values is None else values

    def overflows(self) -> np.ndarray:
        """Counts the times since `load` that MuJoCo ran out of memory and dropped constraints."""
        return self._warnings[:, _OVERFLOWS].sum(1)

    @contextlib.contextmanager
    def _constraints_off(self) -> Iterator[None]:
        """Collisions are most of a forward pass, and no pose or velocity depends on them."""
        flags = self._batch.expand("opt.disableflags")
        flags |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
        try:
            yield
        finally:
            flags[...] = self._model.opt.disableflags

    def _guarded(self, call: Any, chosen: np.ndarray) -> None:
        with contextlib.suppress(SimulationError):
            call(chosen & ~self.failed)
        # MuJoCo quietly restarts a simulation that blows up; only its counters tell.
        self.failed |= chosen & ((self._batch.status != 0) | self._warnings[:, _BLOW_UPS].any(1))

    def _finish(self, chosen: np.ndarray) -> None:
        if not self._requested:
            return
        model, data = self._scratch
        functions = {_ON_REQUEST[name] for name in self._requested}
        expanded = {name: self._batch.expanded(name) for name in _READ_ON_REQUEST}
        inward = [(getattr(model, n), rows) for n, rows in expanded.items() if rows is not None]
        outward = [(rows, getattr(data, name)) for name, rows in self._requested.items()]
        for simulation in np.flatnonzero(chosen & ~self.failed).tolist():
            self._batch.get_data(simulation, data)
            for field, rows in inward:
                field[...] = rows[simulation]
            for function in functions:
                function(model, data)
            for rows, field in outward:
                rows[simulation] = field

    @functools.cached_property
    def _scratch(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        return copy.copy(self._model), mujoco.MjData(self._model)

    def _any(self, flags: np.ndarray) -> np.ndarray:
        return np.asarray(flags.reshape(self._size, -1).any(1))


class LoneSimulation(Simulations):
    """One simulation on a model of its own, in which even what a batch shares may change."""

    def __init__(self, mj_model: mujoco.MjModel, size: int, outputs: Collection[str]) -> None:
        super().__init__(mj_model, size, outputs)
        self._nominal, self._model = mj_model, self._scratch[0]
        # Switching them off takes a field for each simulation, which such a batch cannot have.
        self._ignores_contacts = False

    def _load_parameters(self, parameters: Mapping[str, Any]) -> None:
        for path, values in parameters.items():
            owner, nominal = self._model, np.asarray(get_field(self._nominal, path))
            owner = owner.opt if path.startswith("opt.") else owner
            values = with_digits(nominal, values)
            setattr(owner, path.removeprefix("opt."), values[()])
        try:
            mujoco.mj_setConst(*self._scratch)
        except mujoco.FatalError:
            self.failed[:] = True
        self._batch.set_models(self._model)


def with_digits(old: Any, new: Any) -> np.ndarray:
    """Returns `new`, in which an element that is unchanged keeps the digits that JAX dropped."""
    old, new = np.asarray(old), np.asarray(new)
    new = new.reshape(old.shape) if new.size == old.size else new
    return np.where(new == old.astype(new.dtype), old, new)


def _last_stage(mj_model: mujoco.MjModel, outputs: Collection[str]) -> int:
    """A forward pass can stop before the constraint solver unless an output needs forces."""
    if POSE_FIELDS.issuperset(outputs):
        return int(_STAGE.mjSTAGE_POS)
    early = set(KINEMATIC_FIELDS)
    if (mj_model.sensor_needstage < int(_STAGE.mjSTAGE_ACC)).all():
        early.add("sensordata")
    return int(_STAGE.mjSTAGE_VEL if early.issuperset(outputs) else _STAGE.mjSTAGE_ACC)
