"""`yes`, `no`, `on` and `off`, which are truth values in the YAML 1.1 that RobustRLlib reads.

They are ordinary words too, so what takes the value decides: a name or a text stays as typed.
"""

import inspect
import re
from collections.abc import Mapping
from typing import Any

TRUTHS = {
    spelling: word in ("yes", "on")
    for word in ("yes", "no", "on", "off")
    for spelling in (word, word.title(), word.upper())
}


class SwitchWord(str):
    """One of those words, written without quotes."""


def as_truths(value: Any, is_text: bool = False) -> Any:
    """Returns `value` with each `SwitchWord` as a bool or, with `is_text`, as plain text.

    `is_text` describes a value or a list's items, and not the entries of a mapping.
    """
    if isinstance(value, SwitchWord):
        return str(value) if is_text else TRUTHS[value]
    if not holds_switch_words(value):
        return value
    if isinstance(value, dict):
        return {as_truths(key, True): as_truths(part) for key, part in value.items()}
    return [as_truths(part, is_text) for part in value]


def holds_switch_words(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(holds_switch_words, (*value, *value.values())))
    if isinstance(value, list):
        return any(map(holds_switch_words, value))
    return isinstance(value, SwitchWord)


def takes_truth(parameter: inspect.Parameter | None) -> bool:
    if parameter is None:
        return False
    return isinstance(parameter.default, bool) or _is_annotated(parameter, "bool")


def takes_text(parameter: inspect.Parameter | None) -> bool:
    if parameter is None:
        return False
    return isinstance(parameter.default, str) or _is_annotated(parameter, "str|Literal")


def for_parameter(value: Any, parameter: inspect.Parameter | None) -> Any:
    """A word is a truth value unless the parameter is known to take text, and no truth value."""
    return as_truths(value, takes_text(parameter) and not takes_truth(parameter))


def for_mode(params: Mapping[Any, Any], builder: Any) -> dict[Any, Any]:
    """Reads the words in a shift's `params`, which a grid may sweep."""
    parameters = {} if builder is None else inspect.signature(builder).parameters

    def read(name: Any, value: Any) -> Any:
        if isinstance(value, dict) and {"values", "range", "sample"} & set(value):
            return {
                key: read(name, part) if key == "values" else as_truths(part, key == "name")
                for key, part in value.items()
            }
        if takes_truth(parameters.get(name)):
            return as_truths(value)
        # Anything else is a number or the name of something, such as an `index`.
        return as_truths(value, is_text=True)

    return {as_truths(name, True): read(name, value) for name, value in params.items()}


def _is_annotated(parameter: inspect.Parameter, kinds: str) -> bool:
    """The annotation may be text itself, in a module that postpones their evaluation."""
    return bool(re.search(rf"\b({kinds})\b", str(parameter.annotation)))
