"""Without a grid, an evaluation runs `nominal` and the axes below.

A shift is left out if the task refuses it, or if it would not do what its name says on this model.

| Axis | What is shifted | Severities |
|---|---|---|
| `gravity` | `gravity` | 0.7, 0.85, 1.15 and 1.3 times nominal |
| `mass` | `body_density` of all bodies | The same factors |
| `damping` | `dof_damping` of all joints | The same factors |
| `gear` | `actuator_gear`, if all actuators are plain motors | The same factors |
| `strength` | `actuator_strength`, if they are not | The same factors |
| `friction` | `geom_friction` if it sets all contacts, or `contact_friction` | The same factors |
| `sensor_noise` | Gaussian noise on the observation | A sigma of 0.01, 0.03 and 0.1 |
| `action_noise` | Gaussian noise on a continuous action | A sigma of 0.05, 0.1 and 0.3 |
| `action_delay` | The action is late (`latency`, `fixed`) | 1 and 2 steps |

A task without a MuJoCo model has an axis for each of its parameters in place of the physical ones.
A task that observes `rgb` also has the axes `hue`, `light` and `field_of_view`. A task with
`is_robot` has a robot's axes in place of this table.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import gymnasium

from mjxshift.grids.robot import Candidate, robot_axes, shift_of
from shifts import Context, ShiftError, build_stack

_FACTORS = (0.7, 0.85, 1.15, 1.3)
# Each row gives one axis: the first of its (axis, param, index) that means what it is called.
_PHYSICAL: list[list[tuple[str, str, str | None]]] = [
    [("gravity", "gravity", None), ("gravity", "gravity", "all")],
    [("mass", "body_density", "all")],
    [("gear", "actuator_gear", "all"), ("strength", "actuator_strength", "all")],
    [("damping", "dof_damping", "all")],
    [("friction", "geom_friction", "all"), ("friction", "contact_friction", "all")],
]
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
    if context.is_robot and context.mj_model is not None:
        candidates = _sound([*robot_axes(context), *_looks(context)], context)
    else:
        candidates = [*_physical(context), *_sound([*_looks(context), *_signals(context)], context)]
    for axis, severity, shift in candidates:
        labels = {"axis": axis, "severity": severity}
        conditions.append({"name": f"{axis}_{severity}", **labels, "shifts": [shift]})
    return {"name": "default", "grid": conditions}


def _is_sound(shift: dict[str, Any], context: Context) -> bool:
    doubts: list[str] = []
    try:
        build_stack([shift], context, doubts.append)
    except ShiftError:
        return False
    return not doubts


def _sound(candidates: Iterable[Candidate], context: Context) -> list[Candidate]:
    return [candidate for candidate in candidates if _is_sound(candidate[-1], context)]


def _physical(context: Context) -> Iterator[Candidate]:
    has_model = context.mj_model is not None
    for choices in _PHYSICAL if has_model else [[(n, n, None)] for n in context.parameters]:
        for axis, param, index in choices:
            entity = {"param": param} if index is None else {"param": param, "index": index}
            scaled = [
                (axis, f, shift_of("dynamics", "scale", **entity, factor=f)) for f in _FACTORS
            ]
            sound = _sound(scaled, context)
            if sound == scaled:
                break
        yield from sound


def _looks(context: Context) -> Iterator[Candidate]:
    if _sees_colours(context.observation_space):
        for degrees in (15, 30, 60):
            yield "hue", degrees, shift_of("appearance", "hue", geom_prefix="", degrees=degrees)
        for axis, (param, factors) in _LOOKS.items():
            for factor in factors:
                edit = {"param": param, "index": "all", "factor": factor}
                yield axis, factor, shift_of("appearance", "scale", **edit)


def _signals(context: Context) -> Iterator[Candidate]:
    for axis, (target, mode, key, severities) in _SIGNALS.items():
        if target != "action" or isinstance(context.action_space, gymnasium.spaces.Box):
            for severity in severities:
                yield axis, severity, shift_of(target, mode, **{key: severity})


def _sees_colours(space: gymnasium.Space) -> bool:
    return isinstance(space, gymnasium.spaces.Dict) and any(n.endswith("rgb") for n in space)
