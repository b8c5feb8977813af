"""The JSON Schema of grid files, for editors: `python -m mjxshift.grids.schema`."""

import inspect
import json
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from mjxshift.grids.conditions import SPLITS
from mjxshift.grids.read import FREE_KEYS
from mjxshift.grids.sweeps import Sweep
from shifts.arguments import union_members
from shifts.model.parameters import PARAMETERS
from shifts.registry import MODES
from shifts.schedules import Schedule

Schema = dict[str, Any]

_JSON_TYPES = {
    float: ["number"],
    int: ["integer"],
    bool: ["boolean"],
    str: ["string"],
    np.ndarray: ["number", "array"],
    types.NoneType: ["null"],
}
_SWEPT = {"$ref": "#/definitions/swept"}


def grid_schema() -> Schema:
    """It knows the built-in modes; `mjxshift evaluate` also checks a grid against its task."""
    free: Schema = {key: {} for key in FREE_KEYS}
    condition: Schema = {
        "name": {"type": ["string", "number"]},
        "shifts": {"type": ["array", "string", "null"], "items": {"$ref": "#/definitions/shift"}},
        "env_id": {"type": "string", "description": "Another task, in place of the run's."},
        "env_kwargs": {"type": "object", "description": "Arguments over the task's own."},
        "samples": {"type": "integer", "minimum": 1, "description": "Draws for `sample` sweeps."},
        "axis": {"description": "The group within which conditions are averaged."},
        "severity": {"description": "The condition's place along its axis."},
        "split": {"enum": list(SPLITS), "description": "Its side in a comparison's splits."},
        **{key: {} for key in ("quartile", "channel", "sweep", "point")},
    }
    conditions: Schema = _closed(condition | free, ["name"]) | {"patternProperties": {"^x-": {}}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "mjxshift grid",
        "type": "object",
        "required": ["grid"],
        "properties": {
            "name": {"type": "string"},
            "episodes": {"type": "integer", "minimum": 1, "default": 20},
            "seed": {"type": "integer", "minimum": 0, "default": 10000},
            "grid": {"type": "array", "minItems": 1, "items": conditions},
        },
        "definitions": {
            "swept": {"anyOf": [{"type": "array"}, _arguments(Sweep, sweepable=False)]},
            "shift": _shift(),
        },
    }


def _shift() -> Schema:
    fields = {
        "target": {"enum": sorted(MODES)},
        "mode": {"type": "string"},
        "params": {"type": ["object", "null"]},
        "schedule": _arguments(Schedule) | {"type": ["object", "null"]},
        "seed": {"type": ["integer", "null"]},
    }
    cases = []
    for target, modes in sorted(MODES.items()):
        cases.append(_when({"target": target}, {"mode": {"enum": sorted(modes)}}))
        for mode, builder in sorted(modes.items()):
            params: Schema = _arguments(builder, skip=1) | {"type": ["object", "null"]}
            if target == "dynamics" and "param" in params["properties"]:
                params["properties"]["param"]["examples"] = list(PARAMETERS)
            cases.append(_when({"target": target, "mode": mode}, {"params": params}))
    return _closed(fields, ["target", "mode"]) | {"allOf": cases}


def _when(values: dict[str, str], properties: Schema) -> Schema:
    matches = {key: {"const": value} for key, value in values.items()}
    return {
        "if": {"properties": matches, "required": list(values)},
        "then": {"properties": properties},
    }


def _arguments(function: Callable[..., Any], skip: int = 0, sweepable: bool = True) -> Schema:
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())[skip:]
    properties = {p.name: _value(p.annotation, sweepable) for p in parameters}
    return _closed(properties, [p.name for p in parameters if p.default is p.empty])


def _value(annotation: Any, sweepable: bool) -> Schema:
    options: list[Schema] = []
    for option in union_members(annotation):
        if typing.get_origin(option) is typing.Literal:
            options.append({"enum": list(typing.get_args(option))})
        elif option in _JSON_TYPES:
            options.append({"type": _JSON_TYPES[option]})
        else:
            return {}
    return {"anyOf": options + [_SWEPT] * sweepable}


def _closed(properties: Schema, required: list[str]) -> Schema:
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": required} if required else {})


def schema_text() -> str:
    """A line for each mode keeps the file short and its changes readable."""
    return json.dumps(grid_schema()).replace(' {"if":', '\n{"if":')


if __name__ == "__main__":
    print(schema_text())
