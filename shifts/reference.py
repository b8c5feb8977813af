"""Writes docs/shift-reference.md from the registries: `python -m shifts.reference`."""

import importlib
import inspect
import json
import re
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
# The page shows these modules' docstrings, less their first lines, under these headings.
_TOPICS = {
    "Choosing what an edit changes": "model.entities",
    "Edits that do not act": "doubts",
    "Parts of an observation": "modes.parts",
    "Schedules": "schedules",
}
_PARAMETER_TOPICS = {
    "`contact_friction`": "model.contact_friction",
    "`contact_softness`": "model.contact_softness",
    "`terrain_height`": "model.terrain",
    "`actuator_strength`": "model.actuator_strength",
    "`torque_limit`, `servo_kp` and `servo_kd`": "model.servos",
    "`joint_zero`": "model.joint_zero",
}
_INTRODUCED = ("dynamics", "observation", "action", "actuator", "latency", "appearance")
_HEADER = """# Shift reference

<!-- Written from docstrings by: python -m shifts.reference -->

This page lists every target, mode and physical parameter. [The guide](shifts.md) shows how to use
them. Below, s is the strength that the shift's [schedule](#schedules) gives, or 1 without one.
N(mean, deviation) is a normal distribution, and U(low, high) a uniform one. A param is shown with
its default, or in **bold** if it is required.
"""


def page() -> str:
    return "\n".join([_HEADER, *_modes(), *_parameters(), *_topics("##", _TOPICS)]).rstrip()


def _modes() -> Iterator[str]:
    links: dict[str, str] = {}
    for target in dict.fromkeys([*_TARGETS, *MODES]):
        yield f"## `{target}`\n"
        if target in _INTRODUCED:
            yield _details(f"modes.{target}")
        for mode, builder in MODES[target].items():
            anchor, effect = f"{target}-{mode}", _text(builder)
            yield f"### `{mode}` {{#{anchor}}}\n\nParams: {_params(builder)}\n"
            is_long_repeat = effect in links and effect.count("\n\n") > 1
            yield f"It works as {links[effect]} does.\n" if is_long_repeat else effect
            links.setdefault(effect, f"[`{target}`/`{mode}`](#{anchor})")


def _topics(level: str, modules: dict[str, str]) -> Iterator[str]:
    for heading, module in modules.items():
        yield f"{level} {heading}\n\n{_details(module)}"


def _details(module: str) -> str:
    return _text(importlib.import_module(f"shifts.{module}")).partition("\n\n")[2]


def _text(documented: object) -> str:
    return re.sub(r"(?<=\s)\*(?=\s)", r"\\*", inspect.getdoc(documented) or "") + "\n"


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
    yield "These are the values of `param` for a MuJoCo task."
    yield "`mjxshift list TASK` shows those of any task, with their nominal values.\n"
    yield "| `param` | Writes | `index` names | Without `index` |\n|---|---|---|---|"
    for name, parameter in PARAMETERS.items():
        default = "an error" if parameter.default_index is None else parameter.default_index
        indexed = (
            f"{parameter.entity} | {default}" if parameter.entity else "nothing | the one value"
        )
        yield f"| `{name}` | {_written(name, parameter)} | {indexed} |"
    yield "\n" + _details("model.parameters")
    yield from _topics("###", _PARAMETER_TOPICS)


def _written(name: str, parameter: Parameter) -> str:
    if name in _DESCRIBED:
        return _DESCRIBED[name]
    column = "" if parameter.column is None else f", {parameter.column}"
    others = "".join(f" and `{field}[i]`" for field in parameter.also_scales)
    return f"`{parameter.field}[i{column}]`{others}"


if __name__ == "__main__":
    print(page())
