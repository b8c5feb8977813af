"""The parts of the manual's reference that are read from the code when the site is built."""

import dataclasses
import inspect
import math
from collections.abc import Iterator
from typing import Any

import griffe
import typer.main

from mjxshift.cli import application
from mjxshift.learning.algorithms.registry import ALGORITHMS
from mjxshift.references import import_reference


def define_env(env: Any) -> None:
    env.macro(lambda: "\n".join(commands()), "commands")
    env.macro(lambda: "\n".join(hyperparameters()), "hyperparameters")


def commands() -> Iterator[str]:
    """Yields the lines of a section for each command, with what its `--help` says."""
    for name, command in typer.main.get_command(application()).commands.items():
        if command.hidden:
            continue
        yield f"## mjxshift {name}\n\n{inspect.cleandoc(command.help)}\n"
        yield "| Argument | Meaning | Default |\n|---|---|---|"
        for param in command.params:
            if param.hidden:
                continue
            is_option = param.param_type_name == "option"
            words = " / ".join([*param.opts, *param.secondary_opts]) if is_option else ""
            typed = f"{words} {param.metavar or ''}".strip() or param.name.upper()
            yield _row(f"`{typed}`", param.help or "", _default(param))
        yield ""


def _default(param: Any) -> str:
    if param.required:
        return "Required"
    if isinstance(param.show_default, str):
        return param.show_default
    return "" if param.default in (None, (), []) or param.default is False else f"`{param.default}`"


def hyperparameters() -> Iterator[str]:
    """Yields the lines of a section for each algorithm: its class's docstring, and its settings.

    A setting that an algorithm inherits unchanged from another of the table stands there alone.
    """
    learners = {name: import_reference(reference) for name, reference in ALGORITHMS.items()}
    names = {learner: name for name, learner in learners.items()}
    for name, learner in learners.items():
        base = next((base for base in learner.__mro__[1:] if base in names), None)
        yield f"## `{name}`\n\n{_text(learner.settings_type)}\n"
        inherited = _settings(base.settings_type) if base else {}
        if base:
            yield f"It also takes the hyperparameters of [`{names[base]}`](#{names[base]}).\n"
        own = _settings(learner.settings_type).items()
        if rows := [row for setting, row in own if inherited.get(setting) != row]:
            yield "\n".join(
                ["| Name | Default | Range | Meaning |", "|---|---|---|---|", *rows, ""]
            )


def _settings(settings_type: type) -> dict[str, str]:
    """Returns a row for each setting. The nearest `Attributes:` that names it gives its meaning."""
    meanings = {
        name.strip(): attribute.description
        for base in reversed(settings_type.__mro__[:-1])
        for section in _sections(base, "attributes")
        for attribute in section
        for name in attribute.name.split(",")
    }
    return {
        field.name: _row(
            f"`{field.name}`", f"`{field.default}`", _range(field), meanings.get(field.name, "")
        )
        for field in dataclasses.fields(settings_type)
    }


def _range(field: dataclasses.Field) -> str:
    if "range" not in field.metadata:
        return ""
    low, high = field.metadata["range"]
    return f"{low:g} or more" if high == math.inf else f"{low:g} to {high:g}"


def _text(kind: type) -> str:
    return "\n\n".join(_sections(kind, "text"))


def _sections(kind: type, wanted: str) -> list[Any]:
    parsed = griffe.Docstring(kind.__doc__ or "").parse("google", warnings=False)
    return [section.value for section in parsed if section.kind.value == wanted]


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
