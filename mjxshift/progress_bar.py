"""A bar on standard error, if that is a terminal."""

from typing import Any


def progress_bar(standing: str) -> Any:
    """Returns Rich's `Progress`. `standing` is the format of the text after the bar."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    title, console = TextColumn("{task.description}", markup=False), Console(stderr=True)
    columns = title, BarColumn(), TextColumn(standing), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
