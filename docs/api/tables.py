"""The parts of the manual's reference that are read from the code when the site is built."""

import dataclasses
import inspect
import math
import re
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import griffe
import typer.main
from markdown.extensions.toc import slugify

from mjxshift.cli import application
from mjxshift.learning.algorithms.black_box_search import SearchSettings
from mjxshift.learning.algorithms.off_policy import OffPolicySettings
from mjxshift.learning.algorithms.registry import ALGORITHMS
from mjxshift.learning.learner import Settings
from mjxshift.learning.methods.adversary import AdversarySettings
from mjxshift.learning.networks.settings import NetworkSettings, OwnNetworkSettings
from mjxshift.learning.offline.learner import OfflineSettings
from mjxshift.references import import_reference

# The settings that several algorithms share, with the titles of their sections.
SHARED: dict[type, str] = {
    Settings: "All algorithms",
    NetworkSettings: "Networks",
    OwnNetworkSettings: "Other networks and memory",
    OffPolicySettings: "Replay memory",
    SearchSettings: "Black-box search",
    AdversarySettings: "Adversaries",
    OfflineSettings: "Offline learning",
}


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
    """Yields the lines of a section for each algorithm, and then for each class in `SHARED`.

    A setting stands only in the most general section that has it with that default and meaning.
    """
    learners = {name: import_reference(reference) for name, reference in ALGORITHMS.items()}
    # `SHARED` comes last, since an algorithm may have one of those classes as its own.
    titles = {learner.settings_type: f"`{name}`" for name, learner in learners.items()} | SHARED
    for name, learner in sorted(learners.items(), key=lambda item: item[0] != "ppo"):
        kind = learner.settings_type
        yield f"## `{name}`\n\n{_text(learner if kind in SHARED else kind)}\n"
        base = next((base for base in learner.__mro__[1:] if base in learners.values()), None)
        if not base or "defaults" in vars(learner):
            yield f"{_defaults_text(learner)}\n"
        lineage = [one for one in learners.values() if issubclass(learner, one)]
        bases = [one for one in kind.__mro__ if one in titles and titles[one] != f"`{name}`"]
        links = ", ".join(f"[{titles[one]}](#{slugify(titles[one], '-')})" for one in bases)
        yield f"It shares further hyperparameters, which are in these sections: {links}.\n"
        yield from _table(kind, bases, lineage)
    for kind, title in SHARED.items():
        yield f"## {title}\n\n{_text(kind)}\n"
        users = [one for one in learners.values() if issubclass(one.settings_type, kind)]
        yield from _table(kind, [one for one in kind.__mro__[1:] if one in titles], users)


def _table(kind: type, bases: list[type], learners: list[Any]) -> Iterator[str]:
    """Yields a table of the settings that the sections of `bases` do not show.

    A default that none of the `learners` keeps is left out. One that the docstring of a learner's
    `defaults` names is marked, since it depends on the task.
    """
    varying = set(re.findall(r"`(\w+)[=`]", " ".join(map(_defaults_text, learners))))
    inherited = {name: cells for base in bases[::-1] for name, cells in _settings(base).items()}
    kept = [_settings(learner.settings_type) for learner in learners]
    rows = [
        _row(f"`{name}`", cells[0] + (" (varies)" if name in varying else ""), *cells[1:])
        for name, cells in _settings(kind).items()
        if cells != inherited.get(name) and any(cells == one.get(name) for one in kept)
    ]
    if rows:
        yield "\n".join(["| Name | Default | Values | Meaning |", "|---|---|---|---|", *rows, ""])


def _defaults_text(learner: Any) -> str:
    return inspect.cleandoc(learner.defaults.__doc__ or "")


def _settings(kind: type) -> dict[str, tuple[str, str, str]]:
    """Returns each setting's default, values and meaning, which is in the nearest `Attributes:`."""
    meanings = {
        name.strip(): attribute.description
        for base in reversed(kind.__mro__[:-1])
        for section in _sections(base, "attributes")
        for attribute in section
        for name in attribute.name.split(",")
    }
    fields = dataclasses.fields(kind)
    if lacking := [field.name for field in fields if field.name not in meanings]:
        raise ValueError(f"The docstring of {kind.__name__} lacks the attributes {lacking}.")
    return {one.name: (f"`{one.default}`", _values(one), meanings[one.name]) for one in fields}


def _values(field: dataclasses.Field) -> str:
    low, high = field.metadata.get("range", (-math.inf, math.inf))
    if low == -math.inf:
        literals = [t for t in (field.type, *get_args(field.type)) if get_origin(t) is Literal]
        return ", ".join(f"`{choice}`" for literal in literals for choice in get_args(literal))
    if high == math.inf:
        return f"{low:g} or more"
    return f"{low:g} to {high:,}" if isinstance(high, int) else f"{low:g} to {high:.3g}"


def _text(kind: type) -> str:
    return "\n\n".join(_sections(kind, "text"))


def _sections(kind: type, wanted: str) -> list[Any]:
    parsed = griffe.Docstring(kind.__doc__ or "").parse("google", warnings=False)
    return [section.value for section in parsed if section.kind.value == wanted]


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", " or ") for cell in cells) + " |"
