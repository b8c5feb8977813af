"""The error for a user's mistake. It loads nothing heavy, so the command line starts fast."""

import contextlib
import traceback
from collections.abc import Iterator


class UsageError(ValueError):
    """Something asked for cannot be done as given. The message names the cause and the remedy."""


def described(error: BaseException) -> str:
    """Returns an error of the user's own code in one line, with the place that raised it."""
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        return text
    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"{text} ({last.filename}, line {last.lineno})"


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C during a callback of a compiled program comes back as the text of another error."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if "\nKeyboardInterrupt" not in str(error):
            raise
        raise KeyboardInterrupt from None
