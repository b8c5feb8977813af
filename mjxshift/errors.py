"""Errors as users meet them. It loads nothing heavy, so the command line starts fast."""

import collections
import contextlib
import traceback
from collections.abc import Iterator

from mjxshift_errors import UsageError, located, unknown_name

__all__ = [
    "UsageError",
    "carried",
    "described",
    "how_to_install",
    "interruptible",
    "located",
    "unknown_name",
]

# Each device of a batch may fail on its own, and a user's own `jit` never collects its errors.
_CARRIED: collections.deque[UsageError] = collections.deque(maxlen=8)


def described(error: BaseException) -> str:
    """Returns an error of the user's own code in one line, with the place that raised it."""
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        return text
    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"{text} ({last.filename}, line {last.lineno})"


def how_to_install(extra: str) -> str:
    return (
        f'In a clone, run pip install ".[{extra}]". Otherwise repeat the command that installed '
        f"mjxshift, with [{extra}] after its name or its wheel's."
    )


def carried(error: UsageError) -> UsageError:
    """Keeps an error that a callback is about to raise, so that `interruptible` can find it."""
    _CARRIED.append(error)
    return error


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Turns Ctrl-C or a `carried` error in a callback back into itself: XLA passes on only text."""
    try:
        yield
    except UsageError:
        raise
    except (RuntimeError, ValueError) as error:
        if "\nKeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        own = next((one for one in reversed(_CARRIED) if str(one) in str(error)), None)
        if own is None:
            raise
        _CARRIED.remove(own)
        raise own from own.__cause__
