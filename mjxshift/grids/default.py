"""The grid for a user who gives none: `nominal`, then shifts that act on the task at hand."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import mujoco
import numpy as np

from shifts import Context, ShiftError, build_stack
from shifts.model.geom_pairs import colliding_pairs

_FACTORS = (0.7, 0.85, 1.15, 1.3)
_PHYSICAL = {
    "gravity": ("gravity", None),
    "mass": ("body_density", "all"),
    "gear": ("actuator_gear", "all"),
    "damping": ("dof_damping", "all"),
    "friction": ("geom_friction", "all"),
}
_LOOKS = {
    "light": ("light_diffuse", (0.25, 0.5, 1.5, 2.0)),
    "field_of_view": ("cam_fovy", _FACTORS),
}
_SIGNALS = {
    "sensor_noise": ("observation", "gauss", "sigma", (0.01, 0.03, 0.1)),
    "action_noise": ("action", "gauss", "sigma", (0.05, 0.1, 0.3)),
    "action_delay": ("latency", "fixed", "steps", (1, 2)),
}


def default_grid(context: Context) -> dict[str, Any]:
    """A shift that the task refuses, or that draws a warning, is left out."""
    conditions: list[dict[str, Any]] = [{"name": "nominal"}]
    for axis, severity, shift in _candidates(context):
        doubts: list[str] = []
        try:
            build_stack([shift], context, doubts.append)
        except ShiftError:
            continue
        if not doubts:
            labels = {"axis": axis, "severity": severity}
            conditions.append({"name": f"{axis}_{severity}", **labels, "shifts": [shift]})
    return {"name": "default", "grid": conditions}


def _candidates(context: Context) -> Iterator[tuple[str, float, dict[str, Any]]]:
    model = context.mj_model
    physical = dict(_PHYSICAL) if model is not None else {n: (n, None) for n in context.parameters}
    if model is not None and not _has_friction(model):
        del physical["friction"]
    if model is not None and not _feels_gravity(model):
        del physical["gravity"]
    for axis, (param, index) in physical.items():
        entity = {"param": param} if index is None else {"param": param, "index": index}
        for factor in _FACTORS:
            yield axis, factor, _shift("dynamics", "scale", **entity, factor=factor)
    if _sees_colours(context.observation_space):
        for degrees in (15, 30, 60):
            yield "hue", degrees, _shift("appearance", "hue", geom_prefix="", degrees=degrees)
        for axis, (param, factors) in _LOOKS.items():
            for factor in factors:
                edit = {"param": param, "index": "all", "factor": factor}
                yield axis, factor, _shift("appearance", "scale", **edit)
    for axis, (target, mode, key, severities) in _SIGNALS.items():
        if target != "action" or isinstance(context.action_space, gymnasium.spaces.Box):
            for severity in severities:
                yield axis, severity, _shift(target, mode, **{key: severity})


def _shift(target: str, mode: str, **params: Any) -> dict[str, Any]:
    return {"target": target, "mode": mode, "params": params}


def _sees_colours(space: gymnasium.Space) -> bool:
    return isinstance(space, gymnasium.spaces.Dict) and any(n.endswith("rgb") for n in space)


def _has_friction(model: mujoco.MjModel) -> bool:
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT):
        return False
    return any(model.geom_condim[list(pair)].max() > 1 for pair in colliding_pairs(model))


def _feels_gravity(model: mujoco.MjModel) -> bool:
    """An arm or a ball that moves in a horizontal plane does not."""
    data = mujoco.MjData(model)
    mujoco.mj_integratePos(model, data.qpos, np.random.default_rng(0).normal(size=model.nv), 0.3)
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
        stage(model, data)
    weight = np.zeros(model.nv)
    mujoco.mj_rne(model, data, 0, weight)
    return bool(np.abs(weight).max(initial=0) > 1e-9)
