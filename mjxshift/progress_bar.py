"""A bar on standard error, if that is a terminal."""

from typing import Any

from mjxshift.terminal import printable


def progress_bar(standing: str) -> Any:
    """Returns Rich's `Progress`. `standing` is the format of the text after the bar."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, Task, TextColumn, TimeRemainingColumn
    from rich.text import Text

    class Title(TextColumn):
        def render(self, task: Task) -> Text:
            return Text(printable(task.description))

    console = Console(stderr=True)
    columns = Title(""), BarColumn(), TextColumn(standing), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
