"""Reads the words among a task's arguments as the task means them."""

import inspect
from collections.abc import Mapping
from typing import Any

from mjxshift.errors import UsageError
from mjxshift.switch_words import TRUTHS, for_parameter, takes_text, takes_truth


def typed_arguments(
    given: Mapping[str, Any], parameters: Mapping[str, inspect.Parameter]
) -> dict[str, Any]:
    """`parameters` are those of the task's maker. A hosted one would take any text for true."""
    typed = {}
    for name, value in given.items():
        parameter = parameters.get(name)
        value = for_parameter(value, parameter)
        if isinstance(value, str) and takes_truth(parameter) and not takes_text(parameter):
            if value.lower() in ("true", "false"):
                raise UsageError(f"{name!r} must be true or false, not {value!r} in quotes.")
            # A stored result holds the word as plain text.
            value = TRUTHS.get(value, value)
        typed[name] = value
    return typed
