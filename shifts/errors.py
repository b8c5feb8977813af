"""What a mistake in a shift list raises, and the wording shared by such messages."""

import difflib
from collections.abc import Iterable

_MAX_LISTED = 40


class ShiftError(ValueError):
    """A shift is malformed, or the task cannot take it."""


class NeedsActor(ShiftError):
    """An attack has no differentiable policy to attack, and nothing else is wrong."""


class ShiftWarning(UserWarning):
    """A shift is valid but probably does not do what its author expects."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Returns a message that names the mistake, the nearest valid name and the choices."""
    choices = [str(choice) for choice in known]
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {by_lower_case[nearest[0]]!r}?"
    if not choices:
        return f"{message} There are none to choose from."
    more = f" and {len(choices) - _MAX_LISTED} more" if len(choices) > _MAX_LISTED else ""
    return f"{message} Choose from: {', '.join(choices[:_MAX_LISTED])}{more}."
