"""Errors as users meet them. It loads nothing heavy, so the command line starts fast."""

import contextlib
import traceback
from collections.abc import Iterator

from mjxshift_errors import UsageError, located, unknown_name

__all__ = ["UsageError", "described", "interruptible", "located", "unknown_name"]


def described(error: BaseException) -> str:
    """Returns an error of the user's own code in one line, with the place that raised it."""
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        return text
    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"{text} ({last.filename}, line {last.lineno})"


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Turns Ctrl-C during a callback back into itself: XLA passes on only an error's text."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if "\nKeyboardInterrupt" not in str(error):
            raise
        raise KeyboardInterrupt from None
