"""The one base of the errors that `mjxshift`, `shifts` and `primitives` raise, and their wording.

It stands alone so that the last two need not import the first, and it loads nothing heavy.
"""

import contextlib
import difflib
from collections.abc import Iterable, Iterator

_MAX_LISTED = 40


class UsageError(ValueError):
    """Something asked for cannot be done as given. The message names the cause and the remedy.

    It is the base of every error for a user's mistake, `ShiftError` and `PrimitiveError` included.
    A command prints its message without a traceback, and exits with status 2.
    """


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Puts `place`, if there is one, before the message of a `UsageError`, which keeps its type."""
    try:
        yield
    except UsageError as error:
        if place:
            error.args = (f"{place}: {error}",)
        raise


def suggestion(name: object, known: Iterable[object]) -> str:
    """Returns a sentence, after a space, that offers the nearest of `known`; else nothing."""
    by_lower_case = {str(choice).lower(): str(choice) for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    # A table may say `gear` for `actuator_gear`.
    nearest = nearest or [one for one in by_lower_case if str(name).lower() in one.split("_")]
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def unknown_name(kind: str, name: object, known: Iterable[str], remedy: str = "") -> str:
    """Returns a message with the mistake, the nearest valid name, and `remedy` or the choices."""
    choices = [str(choice) for choice in known]
    more = f" and {len(choices) - _MAX_LISTED} more" if len(choices) > _MAX_LISTED else ""
    listed = f"Choose from: {', '.join(choices[:_MAX_LISTED])}{more}."
    remedy = remedy or (listed if choices else "There are none to choose from.")
    return f"Unknown {kind} {name!r}.{suggestion(name, choices)} {remedy}"
