"""Physical shifts for an environment that keeps an `MjModel` and an `MjData`."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import gymnasium
import jax
import mujoco
import numpy as np

from mjxshift.hosted.simulator import Actuate, Fields, Simulator
from mjxshift.physics.engine import off_centre_bodies
from mjxshift.physics.mujoco_engine import write_model_field
from mjxshift.physics.pytrees import put
from shifts import Context, ShiftError, Writes
from shifts.model.constants import SET_CONST_INPUTS
from shifts.model.fields import get_field
from shifts.model.parameters import PARAMETERS

_BLOW_UPS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}"))
    for name in ("QPOS", "QVEL", "QACC", "CTRL")
]
# Without `mj_setConst`, MuJoCo ignores some edits, such as the place of a tracking camera. A gear
# needs none, and RobustRLlib runs none after it.
_DERIVED_FROM = SET_CONST_INPUTS.union(mujoco.MjModel._setconst_inputs) - {"actuator_gear"}
# Gymnasium's `MujocoEnv.do_simulation` ends in this method, which sets `ctrl` and steps.
_STEPPER = "_step_mujoco_simulation"


class MujocoSimulator(Simulator):
    """Reaches the simulation through `env.model` and `env.data`."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.parameters = PARAMETERS | self.parameters
        # A maze of Gymnasium-Robotics leaves the stepping to an environment inside it.
        owners = (getattr(env, "point_env", None), getattr(env, "ant_env", None), env)
        counters = [(o, n) for o in owners for n in ("frame_skip", "n_substeps") if hasattr(o, n)]
        self._counter = counters[0] if counters else None
        self.can_stretch = self._counter is not None
        self._stepper = next((owner for owner in owners if _steps_as_gymnasium(owner)), None)
        self.can_actuate = self._stepper is not None
        self._spare: tuple[mujoco.MjModel, mujoco.MjData] | None = None

    @functools.cached_property
    def nominal(self) -> mujoco.MjModel:
        return copy.copy(self.env.model)

    def context(self, outer: gymnasium.Env) -> Context:
        return dataclasses.replace(
            super().context(outer),
            mj_model=self.nominal,
            frame_skip=1 if self._counter is None else int(getattr(*self._counter)),
            has_goal=hasattr(self.env, "maze"),
        )

    def period(self) -> float | None:
        if self._counter is None:
            return super().period()
        return super().period() or self.env.model.opt.timestep * getattr(*self._counter)

    def pytrees(self) -> tuple[Any, Any]:
        pytrees = put(self.nominal)
        model = pytrees.model
        if self.constants:
            fields = {"__annotations__": dict.fromkeys(self.constants, jax.Array)}
            model = type("Model", (type(model),), fields)(**(vars(model) | self.constants))
        return model, pytrees.data

    def read(self, path: str) -> np.ndarray:
        if path in self.constants:
            return super().read(path)
        return np.array(get_field(self.env.model, path), float)

    def read_data(self, path: str) -> np.ndarray:
        return np.array(getattr(self.env.data, path))

    def prepare(self, writes: Writes) -> None:
        if bodies := off_centre_bodies(self.nominal, writes).tolist():
            self.env.model.body_simple[bodies] = 0

    def write(self, model: Fields, data: Fields) -> None:
        frames = {"body_ipos", "body_iquat"}.intersection(model)
        self.prepare(Writes({path: model[path] != self.read(path) for path in frames}))
        super().write({path: model[path] for path in model if path in self.constants}, {})
        for path in model.keys() - self.constants.keys():
            write_model_field(self.env.model, path, model[path])
        for path, value in data.items():
            write_model_field(self.env.data, path, value)
        if _DERIVED_FROM.intersection(model):
            # It overwrites the data that it is given with the reference pose.
            mujoco.mj_setConst(self.env.model, self._scratch)
        if SET_CONST_INPUTS.intersection(model) or {"qpos", "qvel"}.intersection(data):
            self.settle()

    @property
    def _scratch(self) -> mujoco.MjData:
        # Some environments compile a new model at each reset.
        if self._spare is None or self._spare[0] is not self.env.model:
            self._spare = self.env.model, mujoco.MjData(self.env.model)
        return self._spare[1]

    def begin(self) -> None:
        self.env.data.warning.number[_BLOW_UPS] = 0

    def settle(self) -> None:
        mujoco.mj_forward(self.env.model, self.env.data)

    def goal(self) -> np.ndarray | None:
        return np.array(self.env.goal[:2], float) if hasattr(self.env, "maze") else None

    def has_blown_up(self) -> bool:
        """MuJoCo quietly restarts a simulation that blows up; only its counters tell."""
        return bool(self.env.data.warning.number[_BLOW_UPS].any())

    @contextlib.contextmanager
    def stepping(self, substeps: int | None) -> Iterator[None]:
        if substeps is None or self._counter is None:
            yield
            return
        usual = getattr(*self._counter)
        setattr(*self._counter, substeps)
        try:
            yield
        finally:
            setattr(*self._counter, usual)

    @contextlib.contextmanager
    def actuating(self, actuate: Actuate) -> Iterator[None]:
        owner, name = self._stepper, type(self.env).__name__
        if _STEPPER in vars(owner):
            raise ShiftError(
                f"Something else already stands between {name} and its physics. Give all its "
                "actuator shifts in one list."
            )
        model, data, bare = self.env.model, self.env.data, getattr(owner, _STEPPER)
        start, seconds = data.time, 0.0

        def step(ctrl: Any, n_frames: int) -> None:
            nonlocal seconds
            data.ctrl[:] = ctrl
            sent = data.ctrl.copy()
            while n_frames > 0:
                fields, delivered, steps = actuate(n_frames)
                usual = {path: self.read(path) for path in fields}
                try:
                    _write_fields(model, fields)
                    bare(delivered, steps)
                finally:
                    _write_fields(model, usual)
                    data.ctrl[:] = sent
                n_frames, seconds = n_frames - steps, seconds + steps * model.opt.timestep

        setattr(owner, _STEPPER, step)
        try:
            yield
        finally:
            delattr(owner, _STEPPER)
        if data.time - start > seconds + model.opt.timestep / 2:
            raise ShiftError(
                f"{name} steps its physics by another route than `do_simulation`, where no "
                "actuator shift reaches it. Use that method, or shift the 'action' or 'latency'."
            )


def _steps_as_gymnasium(env: Any) -> bool:
    method = getattr(type(env), _STEPPER, None)
    return getattr(method, "__module__", None) == "gymnasium.envs.mujoco.mujoco_env"


def _write_fields(model: mujoco.MjModel, fields: Fields) -> None:
    for path, value in fields.items():
        write_model_field(model, path, value)
