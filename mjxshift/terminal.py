"""Text on its way to a terminal, which would obey a control character in a name."""

import re
import sys

# C0 and C1 controls, line separators, the marks that reverse a line, and a path's stray bytes.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spells out each control character, as Python's `repr` does."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def say(*lines: str, error: bool = False) -> None:
    """Prints lines that may hold names; with `error`, to standard error."""
    for line in lines:
        print(printable(line), file=sys.stderr if error else sys.stdout, flush=True)
