"""The command line. Each module here that defines `command` is one command."""

import atexit
import gc
import importlib
import inspect
import io
import os
import pkgutil
import sys
import threading
import warnings
from typing import Any

import typer

from mjxshift.errors import UsageError, interruptible
from mjxshift.terminal import say

_START_SECONDS = 3.0


def application() -> typer.Typer:
    app = typer.Typer(
        help="How an RL policy holds up when the world shifts.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(module, "command"):
            # `import` cannot be a module's name.
            name = found.name.rstrip("_").replace("_", "-")
            # Typer keeps a docstring's line breaks, which suit no narrower terminal.
            paragraphs = (inspect.getdoc(module.command) or "").split("\n\n")
            text = "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)
            app.command(name, help=text)(interruptible()(module.command))
    return app


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends in one message and the exit status 2."""
    # `module:callable` may name a file in the current folder. It goes last, to shadow nothing.
    sys.path.append(os.getcwd())
    # A name that the terminal cannot show must not cost the user a finished run's table.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:
        _spare_the_collector()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            application()(arguments, prog_name="mjxshift")
        except UsageError as error:
            say(*f"Error: {error}".split("\n"), error=True)
            raise SystemExit(2) from None


def _spare_the_collector() -> None:
    """Imports and traces make a million objects that stay.

    Looking through them for garbage would take a tenth of a short command, and half a second more
    at its exit. So collecting begins only after the start, and leaves those objects out.
    """

    def begin() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    timer = threading.Timer(_START_SECONDS, begin)
    timer.daemon = True
    timer.start()
    if sys.platform != "win32":
        # A child that a user's code forks has no timer.
        os.register_at_fork(after_in_child=begin)
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(*f"Warning: {message}".split("\n"), error=True)
