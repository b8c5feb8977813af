"""Writes docs/shift-reference.md from the registries: `python -m shifts.reference`."""

import inspect
import json
from collections.abc import Iterator

from shifts.model.parameters import PARAMETERS, Parameter
from shifts.registry import MODES, Builder

_TARGETS = "dynamics transition observation action actuator reward cost latency".split()  # noqa: SIM905
_DESCRIBED = {
    "timestep": "`opt.timestep`; the control period follows",
    "contact_friction": "the sliding friction of the geom's contacts, wherever the model sets it",
    "actuator_strength": "the actuator's whole force, and its limits",
    "torque_limit": "every limit on the actuator's force, as a torque after the gear",
    "servo_kp": "the servo's stiffness; it keeps its target",
    "servo_kd": "the servo's own damping or, if it has none, its joint's",
    "joint_zero": "how much more the joint reads than is true: `qpos0`, with its stops and spring",
    "contact_softness": "the time constant of the geom's contacts, wherever the model sets it",
    "terrain_height": "`hfield_size[i, 2]`; free bodies start as much higher as their ground",
    "freejoint_pos": "a free or mocap body's position in `qpos` or `mocap_pos`, at the reset",
}
_HEADER = """# Shift reference

Every target, mode and physical parameter. [Shifts](shifts.md) explains how they combine. Below, s
is the value of the shift's schedule, or 1 without one, and a param in **bold** is required.

`python -m shifts.reference > docs/shift-reference.md` writes this page from the registry.
"""


def page() -> str:
    return "\n".join([_HEADER, *_modes(), *_parameters()])


def _modes() -> Iterator[str]:
    for target in dict.fromkeys([*_TARGETS, *MODES]):
        yield f"## `{target}`\n\n| Mode | Params and defaults | Effect |\n|---|---|---|"
        for mode, builder in MODES[target].items():
            effect = " ".join((builder.__doc__ or "").split()).replace(" * ", " \\* ")
            yield f"| `{mode}` | {_params(builder)} | {effect} |"
        yield ""


def _params(builder: Builder) -> str:
    def describe(param: inspect.Parameter) -> str:
        if param.default is param.empty:
            return f"**`{param.name}`**"
        if param.default is None:
            return f"`{param.name}`"
        return f"`{param.name}: {json.dumps(param.default).strip(chr(34))}`"

    return ", ".join(map(describe, list(inspect.signature(builder).parameters.values())[1:]))


def _parameters() -> Iterator[str]:
    yield "## Physical parameters\n"
    yield "The values of `param` for a MuJoCo task; `mjxshift list TASK` shows any task's.\n"
    yield "| `param` | Writes | `index` names | Without `index` |\n|---|---|---|---|"
    for name, parameter in PARAMETERS.items():
        default = "an error" if parameter.default_index is None else parameter.default_index
        indexed = (
            f"{parameter.entity} | {default}" if parameter.entity else "nothing | the one value"
        )
        yield f"| `{name}` | {_written(name, parameter)} | {indexed} |"


def _written(name: str, parameter: Parameter) -> str:
    if name in _DESCRIBED:
        return _DESCRIBED[name]
    column = "" if parameter.column is None else f", {parameter.column}"
    others = "".join(f" and `{field}[i]`" for field in parameter.also_scales)
    return f"`{parameter.field}[i{column}]`{others}"


if __name__ == "__main__":
    print(page())
