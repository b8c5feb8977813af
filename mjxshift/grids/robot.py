"""A robot's default grid holds what differs between a simulation and its hardware.

An arm or a hand has no floating base, so three of its axes differ from a legged robot's. `payload`
makes the loose objects 2, 4 and 8 times as dense, `push` strikes the first of those objects, and
`com_cm` moves each link's centre of mass by up to 0.5, 1 and 2 cm.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import mujoco
import numpy as np

from shifts import Context, ShiftError
from shifts.model.mobility import driven_joints
from shifts.model.roles import FREE, floating_base

Candidate = tuple[str, float, dict[str, Any]]
"""An axis, a severity and a shift."""

_FACTORS = {
    "friction": ("contact_friction", (0.1, 0.25, 0.5, 1.5)),
    "strength": ("actuator_strength", (0.4, 0.6, 0.8, 1.2)),
    "kp": ("servo_kp", (0.5, 0.75, 1.25, 1.5)),
    "kd": ("servo_kd", (0.5, 2.0, 4.0)),
}
_PUSH_SECONDS, _SECONDS_BETWEEN_PUSHES = 0.1, 4.0


def shift_of(target: str, mode: str, **params: Any) -> dict[str, Any]:
    return {"target": target, "mode": mode, "params": params}


def robot_axes(context: Context) -> Iterator[Candidate]:
    """Some may not suit the model, such as the gains of a robot without servos."""
    assert context.mj_model is not None
    base = None
    with contextlib.suppress(ShiftError):
        base = floating_base(context.mj_model)
    yield from _mounted(context) if base is None else _floating(context, base)
    for axis, (param, factors) in _FACTORS.items():
        for factor in factors:
            yield axis, factor, shift_of("dynamics", "scale", param=param, factor=factor)
    for milliseconds in (10, 20, 40):
        yield "delay_ms", milliseconds, shift_of("actuator", "delay", seconds=milliseconds / 1000)
    yield from _sensor_errors(context)


def _floating(context: Context, base: int) -> Iterator[Candidate]:
    mass = float(context.nominal("body_subtreemass")[base])
    for share in (0.1, 0.25, 0.5, 1.0):
        load = float(f"{share * mass:.2g}")
        edit = {"param": "body_mass", "index": "base", "offset": load}
        yield "payload_kg", load, shift_of("dynamics", "translate", **edit)
    for centimetres in (2, 5, 10):
        yield "com_cm", centimetres, _offsets("body_com", "base", centimetres / 100)
    yield from _pushes(context, "base", mass)


def _mounted(context: Context) -> Iterator[Candidate]:
    """An arm's or a hand's payload is the loose objects that it handles."""
    model: mujoco.MjModel = context.mj_model
    driven = np.unique(model.body_treeid[model.jnt_bodyid[driven_joints(model).any(0)]])
    is_link = np.isin(model.body_treeid, driven)
    loose = [int(body) for body in model.jnt_bodyid[model.jnt_type == FREE] if not is_link[body]]
    for factor in (2.0, 4.0, 8.0) if loose else ():
        edit = {"param": "body_density", "index": loose, "factor": factor}
        yield "payload", factor, shift_of("dynamics", "scale", **edit)
    # MuJoCo gives a simple body no room for another centre of mass.
    links = np.flatnonzero(is_link & (model.body_mass > 0) & (model.body_simple == 0)).tolist()
    for centimetres in (0.5, 1, 2):
        yield "com_cm", centimetres, _offsets("body_com", links, centimetres / 100)
    if loose:
        mass = float(model.body_subtreemass[loose[0]])
        yield from _pushes(context, loose[0], mass)


def _pushes(context: Context, body: str | int, mass: float) -> Iterator[Candidate]:
    """Each has the impulse that would change the speed of the free body by so many m/s."""
    assert context.dt is not None and context.horizon is not None
    duration = max(1, round(_PUSH_SECONDS / context.dt))
    interval = min(round(_SECONDS_BETWEEN_PUSHES / context.dt), context.horizon)
    for speed in (0.5, 1.0, 2.0):
        force = float(f"{mass * speed / (duration * context.dt):.3g}")
        timing = {"interval": interval, "duration": duration}
        yield "push", speed, shift_of("dynamics", "push", body=body, force=force, **timing)


def _sensor_errors(context: Context) -> Iterator[Candidate]:
    for degrees in (2, 5, 10):
        yield "imu_tilt_deg", degrees, shift_of("dynamics", "sensor_tilt", degrees=degrees)
    for reach in (0.02, 0.05, 0.1):
        yield "joint_zero", reach, _offsets("joint_zero", _hinges(context.mj_model), reach)
    space = context.observation_space
    is_split = isinstance(space, gymnasium.spaces.Dict) and "privileged_state" in space.spaces
    # A critic's entry has no sensor behind it.
    read = {"keys": [key for key in space if key != "privileged_state"]} if is_split else {}
    for sigma in (0.03, 0.1, 0.3):
        yield "sensor_noise", sigma, shift_of("observation", "gauss", sigma=sigma, **read)
    for sigma in (0.03, 0.1):
        yield "sensor_bias", sigma, shift_of("observation", "bias", sigma=sigma, **read)
    for steps in (1, 2):
        yield "sensor_delay", steps, shift_of("latency", "observation", steps=steps, **read)


def _hinges(model: mujoco.MjModel) -> str | list[int]:
    """The offsets are radians, which as metres would tear a gripper's slide apart."""
    driven = driven_joints(model).any(0) & (model.jnt_type != FREE)
    hinges = driven & (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
    return "actuated" if np.array_equal(hinges, driven) else np.flatnonzero(hinges).tolist()


def _offsets(param: str, index: Any, reach: float) -> dict[str, Any]:
    bounds = {"low": -reach, "high": reach, "operation": "add", "independent": True}
    return shift_of("dynamics", "uniform", param=param, index=index, **bounds)
